// Summing the lanes of several vectors at once, for *.simd.cc files.
#pragma once

#include "native/products/finish.h"

namespace mxlite::native {
namespace {

template <int kDistance, int kFlip>
constexpr int Interleaved(int lane) {
  return (lane ^ kFlip) + (lane & kDistance ? kLanes : 0);
}

// Lane `i` of the result is the sum of all the lanes of `sums[i]`.
template <int kCount, int kDistance = 1>
MXLITE_INLINE Floats SumEach(const Floats* sums) {
  if constexpr (kDistance == kLanes) {
    return sums[0];
  } else {
    Floats merged[(kCount + 1) / 2];
    MXLITE_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const Floats a = sums[i], b = sums[i + 1 < kCount ? i + 1 : i];
      merged[i / 2] = Shuffle<Interleaved<kDistance, 0>>(a, b) +
                      Shuffle<Interleaved<kDistance, kDistance>>(a, b);
    }
    return SumEach<(kCount + 1) / 2, 2 * kDistance>(merged);
  }
}

}  // namespace
}  // namespace mxlite::native

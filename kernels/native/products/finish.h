// Applies an epilogue, for *.simd.cc files. It happens in registers, before the store.
#pragma once

#include "native/math.h"
#include "native/products/tiles.h"

#define MXLITE_UNROLL _Pragma("GCC unroll 36")

namespace mxlite::native {
namespace {

// The last columns of a row may end within a vector.
MXLITE_INLINE Floats LoadUpTo(const float* from, int64_t count) {
  return __builtin_expect(count >= kLanes, 1) ? Load(from) : LoadFirst(from, count);
}

MXLITE_INLINE void StoreUpTo(float* to, Floats values, int64_t count) {
  __builtin_expect(count >= kLanes, 1) ? Store(to, values) : StoreFirst(to, values, count);
}

// Finishes a tile of sums whose columns start at `channel`. `residual(row, vector)` loads one.
template <int kRows, int kVectors, class Residual>
MXLITE_INLINE void Finish(Floats (&sums)[kRows][kVectors], const Epilogue& epilogue,
                          int64_t channel, bool has_residual, const Residual& residual) {
  const auto each = [&](const auto& change) __attribute__((always_inline)) {
    MXLITE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      MXLITE_UNROLL
      for (int row = 0; row < kRows; ++row) change(sums[row][vector], row, vector);
    }
  };
  const auto scale = [&](const auto& apply) __attribute__((always_inline)) {
    each([&](Floats& sum, int, int vector) {
      const int64_t at = channel + vector * kLanes;
      sum = apply(sum + Load(epilogue.before + at), Load(epilogue.scale + at)) +
            Load(epilogue.after + at);
    });
  };
  if (epilogue.divides) [[unlikely]] {
    scale([](Floats sum, Floats divisor) { return sum / divisor; });
  } else {
    scale([](Floats sum, Floats factor) { return sum * factor; });
  }
  if (has_residual) each([&](Floats& sum, int row, int vector) { sum += residual(row, vector); });
  if (epilogue.clips) {
    const Floats low = Splat(epilogue.low), high = Splat(epilogue.high);
    each([&](Floats& sum, int, int) { sum = AtMost(AtLeast(sum, low), high); });
  }
}

}  // namespace
}  // namespace mxlite::native

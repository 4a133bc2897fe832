// The inner loops of random samples. mxlite/_ops/random/counting.py defines their values.
#pragma once

#include <cstdint>

#include "mxlite/dtype.h"
#include "native/isa.h"

namespace mxlite::native {

// A block of samples depends only on the key and on its own number.
inline constexpr int64_t kSampleBlockBytes = 512;

// All that one run is told.
struct Draw {
  uint32_t key[2];
  double parameters[2];
  double least, greatest;  // Uniform samples are held to these, lest rounding take them outside.
};

// Writes the blocks from number `first` on, `count` of them.
using SampleLoop = void (*)(void* out, const Draw& draw, int64_t first, int64_t count);

struct SampleLoops {
  // Null when there is no such loop.
  SampleLoop (*find)(const char* distribution, DType dtype);
};

MXLITE_DECLARE_SIMD_TABLE(SampleLoops);

}  // namespace mxlite::native

// The vectorised float32 loops behind Pooling and its gradient.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

enum class Pool {
  kMax,
  kSum,
  kAverage,             // Of the data in the window.
  kAverageWithPadding,  // Counts padding too, but not what hangs over it.
};

// `padding` lies on both sides. Every window holds some data.
struct PoolAxis {
  int64_t extent, outputs, kernel, stride, padding;
};

// Of an array of shape (outer, depth, height, width, channels). Dense data has one channel.
struct Pooling {
  Pool pool;
  int64_t outer, channels;
  PoolAxis depth, height, width;
};

struct PoolLoops {
  // How many floats `rows` needs in `spare`.
  int64_t (*spare_floats)(const Pooling& pooling);
  // Computes output rows `begin` to `end`, counted over outer, depth and height.
  void (*rows)(const Pooling& pooling, int64_t begin, int64_t end, const float* from, float* to,
               float* spare);
  // Overwrites some `channels` of one image of `to` with their gradient, given that of the output.
  // Only a maximum reads `data`. Here a window may be empty.
  void (*spread)(const Pooling& pooling, int64_t channels, const float* gradient, const float* data,
                 float* to);
};

MXLITE_DECLARE_SIMD_TABLE(PoolLoops);

}  // namespace mxlite::native

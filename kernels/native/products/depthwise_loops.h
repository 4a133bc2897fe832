// The inner loop of depthwise convolution: one line of the output.
#pragma once

#include "native/products/tiles.h"

namespace mxlite::native {

// A line of the image that the window covers, and the weights of the taps that slide along it.
struct WindowLine {
  const float* pixels;
  const float* weights;
  int32_t member;  // Which channel of its group each filter reads.
};

struct DepthwiseLine {
  const WindowLine* lines;
  int64_t line_count;
  int64_t channels;
  int32_t group_size;  // Of channels, and of filters. It divides the lanes.
  int64_t tap_stride;  // Between the weights of two taps: the channels, rounded up to vectors.
  // Along the line.
  int64_t input, output, kernel, stride, dilation, padding;
  float* out;
  const float* residual;  // Or null.
  Epilogue epilogue;
  bool prefetches;  // Whether the image and the output are likely to be far away.
};

struct DepthwiseLoops {
  void (*convolve)(const DepthwiseLine& line);
};

MXLITE_DECLARE_SIMD_TABLE(DepthwiseLoops);

}  // namespace mxlite::native

// The transforms of Winograd's minimal filtering, F(2x2, 3x3) and F(4x4, 3x3).
//
// A tile of outputs needs a patch of inputs two wider. Transformed, the patch and the filter have a
// value at each of as many points, and convolving them is one multiplication a point. Each array
// here has a plane for every point, `plane_stride` floats apart.
#pragma once

#include "native/products/tiles.h"

namespace mxlite::native {

inline constexpr int kMaxPatchSide = 6;

struct WinogradTransforms {
  // From 9 taps that are `width` floats apart, a multiple of the lanes.
  void (*filter)(float* planes, int64_t plane_stride, const float* taps, int64_t width);
  // `patch` points at each pixel's channels, of which there is at least a vector.
  void (*input)(float* planes, int64_t plane_stride, const float* const* patch, int64_t channels);
  // Writes `count` channels from `first_channel` on, at least a vector of them, to each of the
  // tile's `pixels`. `residuals` may be null. False if a sum is not finite.
  bool (*output)(float* const* pixels, const float* const* residuals, const float* planes,
                 int64_t plane_stride, int64_t first_channel, int64_t count,
                 const Epilogue& epilogue);

  // The transpose of `output`, for `count` channels from `first_channel` on. It fills whole
  // vectors.
  void (*output_gradient)(float* planes, int64_t plane_stride, const float* const* pixels,
                          int64_t first_channel, int64_t count);
  // The transpose of `filter`, to taps that are `tap_stride` apart. False if a sum is not finite.
  bool (*filter_gradient)(float* taps, int64_t tap_stride, const float* planes,
                          int64_t plane_stride, int64_t width);
};

// The products of F(4x4, 3x3) for one vector of filters, straight from their taps. Those take a
// quarter of the memory, which is what a layer with few tiles waits for.
struct TapProduct {
  // The taps of a chunk stay in the first-level cache.
  static constexpr int64_t kChunk = 32, kTileFloats = kMaxPatchSide * kMaxPatchSide * kChunk;

  const float* taps;  // A vector for each tap of each channel. The next filters' follow.
  int64_t channels, tiles;
  const float* inputs;  // By chunk of channels, then by tile, point and channel.
  int64_t chunk_stride;
  float* sums;  // Planes with a row of `sum_row` for each tile.
  int64_t sum_stride, sum_row;
};

struct WinogradLoops {
  WinogradTransforms tile2, tile4;
  void (*multiply_taps)(const TapProduct& product);
};

MXLITE_DECLARE_SIMD_TABLE(WinogradLoops);

}  // namespace mxlite::native

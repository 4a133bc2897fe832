// What Winograd's convolution shares with the gradient of its filters.
#pragma once

#include "native/products/kernels.h"
#include "native/products/winograd_guard.h"
#include "native/products/winograd_loops.h"

namespace mxlite::native {

inline const WinogradTransforms& TransformsFor(int tile) {
  const WinogradLoops& loops = ActiveTable<WinogradLoops>();
  return tile == 2 ? loops.tile2 : loops.tile4;
}

// An odd number of cache lines, or the planes would compete for one set of the cache.
inline int64_t PlaneStride(int64_t floats) { return (DivideUp(floats, 16) | 1) * 16; }

// The square tiles that cover a convolution's output.
class Tiling {
 public:
  Tiling(const ConvolutionShape& shape, int tile)
      : shape_(shape),
        tile_(tile),
        down_(DivideUp(shape.output[1], tile)),
        across_(DivideUp(shape.output[2], tile)) {}

  int64_t count() const { return shape_.batch * down_ * across_; }

  // The outputs of a tile that lie within the image.
  struct Place {
    int64_t sample;
    Range rows, columns;
  };
  Place PlaceOf(int64_t tile) const {
    const int64_t line = tile / across_, top = line % down_ * tile_, left = tile % across_ * tile_;
    return {line / down_,
            {top, std::min(top + tile_, shape_.output[1])},
            {left, std::min(left + tile_, shape_.output[2])}};
  }

  // These call `visit(index, offset)` for each pixel that a tile reads or writes. The offset counts
  // pixels, and is negative outside the image.
  void ForEachInput(const Place& place, const auto& visit) const {
    ForEachPixel(place, tile_ + 2, shape_.input, shape_.padding, visit);
  }
  void ForEachOutput(const Place& place, const auto& visit) const {
    ForEachPixel(place, tile_, shape_.output, {}, visit);
  }

  static int64_t Offset(int64_t sample, int64_t y, int64_t x,
                        const ConvolutionShape::Axes& extents) {
    const bool is_inside = y >= 0 && y < extents[1] && x >= 0 && x < extents[2];
    return is_inside ? (sample * extents[1] + y) * extents[2] + x : -1;
  }

 private:
  static void ForEachPixel(const Place& place, int side, const ConvolutionShape::Axes& extents,
                           const ConvolutionShape::Axes& margin, const auto& visit) {
    const int64_t top = place.rows.begin - margin[1], left = place.columns.begin - margin[2];
    int index = 0;
    for (int64_t y = top; y < top + side; ++y) {
      for (int64_t x = left; x < left + side; ++x)
        visit(index++, Offset(place.sample, y, x, extents));
    }
  }

  ConvolutionShape shape_;
  int tile_;
  int64_t down_, across_;
};

}  // namespace mxlite::native

// A convolution's image as a product reads it: with its padding in place, and in words.
#pragma once

#include "mxlite/parallel.h"
#include "native/products/kernels.h"
#include "native/products/product.h"

namespace mxlite::native {

class Staging {
 public:
  Staging(const ConvolutionShape& shape, bool bfloat16)
      : shape_(shape), bfloat16_(bfloat16), pixel_words_(shape.channels / (bfloat16 ? 2 : 1)) {
    for (int axis = 0; axis < 3; ++axis)
      extents_[axis] = shape.input[axis] + 2 * shape.padding[axis];
  }

  bool is_needed() const {
    return bfloat16_ || shape_.is_channels_first || extents_ != shape_.input;
  }
  int64_t words() const { return shape_.batch * extents_[0] * Stride(0); }

  // Where the window of each output pixel starts.
  Pieces Corners() const {
    Pieces rows{{shape_.batch, extents_[0] * Stride(0)}};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t extent = shape_.output[axis], stride = shape_.stride[axis] * Stride(axis);
      if (rows.back().first == 1 || rows.back().second == extent * stride) {
        rows.back() = {rows.back().first * extent, stride};
      } else if (extent > 1) {
        rows.emplace_back(extent, stride);
      }
    }
    return rows;
  }

  // Where each tap lies within a window.
  Pieces Taps() const {
    Pieces taps;
    for (int axis = 0; axis < 3; ++axis) {
      taps.emplace_back(shape_.kernel[axis], shape_.dilation[axis] * Stride(axis));
    }
    return taps;
  }

  ProductShape Windows(bool has_prologue = false) const {
    const int64_t group_words = pixel_words_ / shape_.groups,
                  filters = shape_.filters / shape_.groups;
    const Pieces taps = Taps();
    std::vector<Segment> segments{{0, 0}};
    for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
      const int64_t offset = OffsetOf(taps, tap);
      if (offset != segments.back().offset + segments.back().length)
        segments.push_back({offset, 0});
      segments.back().length += group_words;
    }
    const int64_t groups = shape_.groups;
    return {.rows = Corners(),
            .segments = segments,
            .columns = filters,
            .out_stride = shape_.filters,
            .left_batch = {{groups, group_words}},
            .right_batch = {{groups, RoundUp(filters, loops_.lanes) * shape_.taps() * group_words}},
            .out_batch = {{groups, filters}},
            .is_layer = true,
            .is_bfloat16 = bfloat16_,
            .may_make_bands = has_prologue && !is_needed() && groups == 1 && shape_.taps() == 1 &&
                              shape_.stride == ConvolutionShape::Axes{1, 1, 1}};
  }

  // A `prologue` makes the image's values, for float32 that is channels-last.
  void Fill(float* staged, const float* image, int threads,
            const Attached::Bound* prologue = nullptr) const {
    const int64_t lines = shape_.batch * extents_[0] * extents_[1];
    const int64_t margin = shape_.padding[2] * pixel_words_,
                  filled = shape_.input[2] * pixel_words_;
    ParallelRanges(lines, threads, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t line = begin; line < end; ++line) {
        float* to = staged + line * Stride(1);
        const int64_t y = line % extents_[1] - shape_.padding[1], plane = line / extents_[1];
        const int64_t z = plane % extents_[0] - shape_.padding[0], sample = plane / extents_[0];
        if (y < 0 || y >= shape_.input[1] || z < 0 || z >= shape_.input[0]) {
          std::fill_n(to, Stride(1), 0.0f);
          continue;
        }
        const int64_t source = (sample * shape_.input[0] + z) * shape_.input[1] + y;
        const float* from = image + source * shape_.input[2] * shape_.channels;
        std::fill_n(to, margin, 0.0f);
        if (prologue) {
          const int64_t first = source * shape_.input[2];
          prologue->OnRows(to + margin, {first, first + shape_.input[2]}, shape_.channels, thread);
        } else if (shape_.is_channels_first) {
          const int64_t pixels = shape_.input[0] * shape_.input[1] * shape_.input[2];
          from = image + sample * shape_.channels * pixels +
                 (z * shape_.input[1] + y) * shape_.input[2];
          copy_(to + margin, from,
                {shape_.input[2], shape_.channels, shape_.channels, 1, 1, pixels});
        } else if (bfloat16_) {
          loops_.pair_bfloat16(to + margin, from, from + 1, 2, filled);
        } else {
          std::copy_n(from, filled, to + margin);
        }
        std::fill_n(to + margin + filled, margin, 0.0f);
      }
    });
  }

 private:
  int64_t Stride(int axis) const {
    return axis == 2 ? pixel_words_ : extents_[axis + 1] * Stride(axis + 1);
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  ConvolutionShape shape_;
  bool bfloat16_;
  int64_t pixel_words_;
  ConvolutionShape::Axes extents_;
};

}  // namespace mxlite::native

// A convolution's image as a product reads it: with its padding in place, and in words.
#pragma once

#include <cstring>

#include "mxlite/parallel.h"
#include "native/products/kernels.h"
#include "native/products/product.h"

namespace mxlite::native {

class Staging {
 public:
  explicit Staging(const ConvolutionShape& shape, Precision precision = Precision::kFloat32)
      : shape_(shape),
        microkernel_(FindMicrokernel(precision)),
        pixel_words_(shape.groups *
                     DivideUp(shape.channels / shape.groups, microkernel_.per_word)) {
    for (int axis = 0; axis < 3; ++axis)
      extents_[axis] = shape.input[axis] + 2 * shape.padding[axis];
  }

  // For an image that is in words already.
  bool is_needed() const { return shape_.is_channels_first || extents_ != shape_.input; }
  // Each group's channels take whole words.
  int64_t pixel_words() const { return pixel_words_; }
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
            .microkernel = &microkernel_,
            .may_make_bands = has_prologue && !is_needed() && groups == 1 && shape_.taps() == 1 &&
                              shape_.stride == ConvolutionShape::Axes{1, 1, 1}};
  }

  // Has `write(to, line, span, thread)` write spans of the image's lines, which are counted through
  // the whole batch, and pads with the word `padding(sample)`. Threads may share a line, as a
  // signal has only one.
  void FillWith(float* staged, int threads, const auto& padding, const auto& write) const {
    const int64_t width = extents_[2], margin = shape_.padding[2];
    ParallelRanges(words() / pixel_words_, threads, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t line = begin / width; line * width < end; ++line) {
        float* to = staged + line * Stride(1);
        const int64_t y = line % extents_[1] - shape_.padding[1], plane = line / extents_[1];
        const int64_t z = plane % extents_[0] - shape_.padding[0], sample = plane / extents_[0];
        const auto pad = [&, word = padding(sample)](int64_t from, int64_t until) {
          float* first = to + from * pixel_words_;
          for (int64_t at = 0, count = (until - from) * pixel_words_; at < count; ++at)
            std::memcpy(first + at, &word, sizeof(float));
        };
        const int64_t left = std::max<int64_t>(begin - line * width, 0);
        const int64_t right = std::min(end - line * width, width);
        const int64_t first = std::max(left, margin), last = std::min(right, width - margin);
        if (y < 0 || y >= shape_.input[1] || z < 0 || z >= shape_.input[0] || first >= last) {
          pad(left, right);
          continue;
        }
        pad(left, first);
        write(to + first * pixel_words_, (sample * shape_.input[0] + z) * shape_.input[1] + y,
              Range{first - margin, last - margin}, thread);
        pad(last, right);
      }
    });
  }

  // For float32. A `prologue` makes the values of a channels-last image.
  void Fill(float* staged, const float* image, int threads,
            const Attached::Bound* prologue = nullptr) const {
    const int64_t width = shape_.input[2], channels = shape_.channels;
    const int64_t lines = shape_.input[0] * shape_.input[1];
    const auto write = [&](float* to, int64_t line, Range span, int thread) {
      const int64_t pixel = line * width + span.begin;
      if (prologue) {
        prologue->OnRows(to, {pixel, pixel + span.size()}, channels, thread);
      } else if (shape_.is_channels_first) {
        copy_(to, image + (line / lines * channels * lines + line % lines) * width + span.begin,
              {span.size(), channels, channels, 1, 1, lines * width});
      } else {
        std::copy_n(image + pixel * channels, span.size() * channels, to);
      }
    };
    FillWith(staged, threads, [](int64_t) { return 0.0f; }, write);
  }

 private:
  int64_t Stride(int axis) const {
    return axis == 2 ? pixel_words_ : extents_[axis + 1] * Stride(axis + 1);
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  ConvolutionShape shape_;
  const Microkernel& microkernel_;
  int64_t pixel_words_;
  ConvolutionShape::Axes extents_;
};

}  // namespace mxlite::native

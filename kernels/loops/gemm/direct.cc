// Convolution as one matrix product, whose left rows are windows that it reads from the image.
#include <cstring>

#include "loops/gemm/filters.h"
#include "loops/gemm/product.h"
#include "mxlite/parallel.h"

namespace mxlite::loops {
namespace {

// Orders each panel's rows by tap and then by channel, as a window's values lie.
class DirectPacking final : public FilterPacking {
 public:
  DirectPacking(const ConvolutionShape& shape, bool bfloat16, int threads)
      : FilterPacking(shape, threads), per_word_(bfloat16 ? 2 : 1) {}

  int64_t group_words() const { return padded_filters_ * channels_ * taps_ / per_word_; }

 private:
  void Write(const Panel& panel, float* packed) const override {
    const int64_t width = panel.width;
    float* to =
        packed + panel.group * group_words() + panel.first_filter * channels_ * taps_ / per_word_;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t channel = 0; channel < channels_; channel += per_word_, to += width) {
        const float* from = panel.values + (channel * taps_ + tap) * width;
        if (per_word_ == 2) {
          loops_.pair_bfloat16(to, from, from + taps_ * width, 1, width);
        } else {
          std::memcpy(to, from, width * sizeof(float));
        }
      }
    }
  }

  int64_t per_word_;
};

// The image as the product reads it: with its padding in place, and in words.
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

  ProductShape Windows() const {
    const int64_t group_words = pixel_words_ / shape_.groups,
                  filters = shape_.filters / shape_.groups;
    Pieces rows{{shape_.batch, extents_[0] * Stride(0)}};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t extent = shape_.output[axis], stride = shape_.stride[axis] * Stride(axis);
      if (rows.back().first == 1 || rows.back().second == extent * stride) {
        rows.back() = {rows.back().first * extent, stride};
      } else if (extent > 1) {
        rows.emplace_back(extent, stride);
      }
    }
    Pieces taps;
    for (int axis = 0; axis < 3; ++axis) {
      taps.emplace_back(shape_.kernel[axis], shape_.dilation[axis] * Stride(axis));
    }
    std::vector<Segment> segments{{0, 0}};
    for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
      const int64_t offset = OffsetOf(taps, tap);
      if (offset != segments.back().offset + segments.back().length)
        segments.push_back({offset, 0});
      segments.back().length += group_words;
    }
    const int64_t groups = shape_.groups;
    return {.rows = rows,
            .segments = segments,
            .columns = filters,
            .out_stride = shape_.filters,
            .left_batch = {{groups, group_words}},
            .right_batch = {{groups, RoundUp(filters, loops_.lanes) * shape_.taps() * group_words}},
            .out_batch = {{groups, filters}},
            .is_bfloat16 = bfloat16_};
  }

  void Fill(float* staged, const float* image, int threads) const {
    const int64_t lines = shape_.batch * extents_[0] * extents_[1];
    const int64_t margin = shape_.padding[2] * pixel_words_,
                  filled = shape_.input[2] * pixel_words_;
    ParallelRanges(lines, threads, [&](int64_t begin, int64_t end, int) {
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
        if (shape_.is_channels_first) {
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

class DirectPlan final : public Plan {
 public:
  DirectPlan(const ConvolutionShape& shape, const EpilogueRecipe& epilogue, bool bfloat16,
             int threads)
      : staging_(shape, bfloat16),
        product_(staging_.Windows(), threads),
        epilogue_(epilogue),
        filters_(shape.filters) {
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(filters_));
    staged_ = scratch.Reserve(staging_.is_needed() ? staging_.words() : 0);
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Epilogue epilogue = epilogue_.Prepare(filters_, inputs, context.arguments, scratch);
    const auto* image = static_cast<const float*>(inputs[0]);
    if (staging_.is_needed()) {
      staging_.Fill(scratch + staged_, image, product_.threads());
      image = scratch + staged_;
    }
    product_.Run({image, static_cast<const float*>(inputs[1]), static_cast<float*>(outputs[0]),
                  &epilogue, epilogue_.Residual(inputs), nullptr});
  }

 private:
  Staging staging_;
  Product product_;
  EpilogueRecipe epilogue_;
  int64_t filters_, staged_;
};

}  // namespace

LayerPlans DirectConvolution(const ConvolutionShape& shape, const EpilogueRecipe& epilogue,
                             bool bfloat16, int threads) {
  const auto packing = Make<DirectPacking>(shape, bfloat16, threads);
  return {Make<DirectPlan>(shape, epilogue, bfloat16, threads), packing,
          shape.groups * packing->group_words() * static_cast<int64_t>(sizeof(float))};
}

}  // namespace mxlite::loops

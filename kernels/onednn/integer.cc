// The rounding before an int8 primitive, and the scaling after it.
#include "onednn/integer.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "onednn/guards.h"
#include "onednn/replay.h"
#include "onednn/scan.h"

namespace mxlite::onednn {
namespace {

// Some of oneDNN's kernels pass their sums through float32.
constexpr int32_t kLargestExactSum = 1 << 24;

// The least and the greatest of zero and some values. NaN takes the place of one of them.
struct Range {
  float low, high;
};

// A code stands for (code - zero) * scale.
struct Grid {
  float scale;
  int32_t zero;
};

MXLITE_CLONED Range RangeOf(const float* values, int64_t count) {
  int32_t as_signed = 0;
  uint32_t as_unsigned = 0;
#pragma omp simd reduction(max : as_signed, as_unsigned)
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t bits = __builtin_bit_cast(uint32_t, values[i]);
    as_signed = static_cast<int32_t>(bits) > as_signed ? static_cast<int32_t>(bits) : as_signed;
    as_unsigned = bits > as_unsigned ? bits : as_unsigned;
  }
  return {as_unsigned >> 31 ? std::bit_cast<float>(as_unsigned) : 0,
          std::bit_cast<float>(as_signed)};
}

Grid GridOver(Range range) {
  const float half_range = range.high / 2 - range.low / 2;
  if (!std::isfinite(half_range)) throw Distrusted();
  const float scale = std::max(half_range / 127.5f, FLT_MIN);
  return {scale, static_cast<int32_t>(std::rint(-range.low * (1 / scale)))};
}

MXLITE_CLONED void RoundTo(Grid grid, uint8_t* codes, const float* values, int64_t count) {
  const float factor = 1 / grid.scale;
  const int32_t zero = grid.zero;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const int32_t code = static_cast<int32_t>(std::rint(values[i] * factor)) + zero;
    codes[i] = static_cast<uint8_t>(code < 255 ? code : 255);
  }
}

// Packed weights hold the scale of each filter, then the sum of its codes, then oneDNN's layout.
int64_t HeaderBytes(int64_t filters) { return WholeLines(filters * 8); }

// Turns one pixel's sums into its values, where they lie. Returns whether they were all exact.
MXLITE_CLONED bool ScaleSums(Grid grid, float* out, const float* scales, const float* bias,
                             int64_t filters) {
  const auto* totals = reinterpret_cast<const int32_t*>(scales + filters);
  const float scale = grid.scale;
  const int32_t zero = grid.zero;
  int rounded = 0;
#pragma omp simd reduction(| : rounded)
  for (int64_t i = 0; i < filters; ++i) {
    const int32_t sum = __builtin_bit_cast(int32_t, out[i]);
    rounded |= std::abs(sum) < kLargestExactSum ? 0 : -1;
    out[i] = static_cast<float>(sum - zero * totals[i]) * scales[i] * scale;
  }
  if (bias) {
#pragma omp simd
    for (int64_t i = 0; i < filters; ++i) out[i] += bias[i];
  }
  return rounded == 0;
}

class RoundFilters final : public Kernel {
 public:
  RoundFilters(int64_t filters, int64_t depth, Ref<Kernel> reorder)
      : filters_(filters), depth_(depth), reorder_(reorder) {
    scratch_bytes = WholeLines(filters * depth) + reorder->scratch_bytes;
    releases_gil = reorder->releases_gil;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* const scales = static_cast<float*>(outputs[0]);
    auto* const totals = reinterpret_cast<int32_t*>(scales + filters_);
    auto* const codes = reinterpret_cast<int8_t*>(context.scratch);
    InParallel(filters_, depth_, [&](int64_t filter, int64_t end) {
      for (; filter < end; ++filter) {
        const float* weights = static_cast<const float*>(inputs[0]) + filter * depth_;
        const auto [low, high] = RangeOf(weights, depth_);
        const bool is_finite = std::isfinite(low) && std::isfinite(high);
        const float peak = std::max({-low, high, 1e-35f});  // So that 127 over it is finite.
        scales[filter] = is_finite ? peak / 127 : NAN;
        totals[filter] = 0;
        for (int64_t i = 0; i < depth_; ++i) {
          const auto code =
              static_cast<int8_t>(is_finite ? std::rint(weights[i] * (127 / peak)) : 0);
          totals[filter] += codes[filter * depth_ + i] = code;
        }
      }
    });
    const void* const from = codes;
    void* const to = static_cast<std::byte*>(outputs[0]) + HeaderBytes(filters_);
    Context rest = context;
    rest.scratch += WholeLines(filters_ * depth_);
    reorder_->Run({&from, 1}, {&to, 1}, rest);
  }

 private:
  int64_t filters_, depth_;
  Ref<Kernel> reorder_;
};

// The data is samples of lines. A matrix's row is a sample of one pixel.
class Int8Kernel final : public Primitive {
 public:
  // `sums` reads codes of the shape `padded`, in which the data begins at `corner`.
  Int8Kernel(Ref<Primitive> sums, const Layer& layer, const Dims& padded, const Dims& corner)
      : sums_(sums),
        has_bias_(layer.has_bias),
        samples_(padded[0]),
        filters_(layer.out.shape[1]),
        pixels_(Product(layer.out.shape) / samples_ / filters_),
        sample_bytes_(Product(padded) / samples_),
        line_(padded[1]) {
    // Each spatial axis but the last multiplies the lines.
    int64_t stride = padded[1];
    for (size_t axis = padded.size(); axis-- > 2; stride *= padded[axis]) {
      const bool is_last = axis + 1 == padded.size();
      if (is_last) line_ *= layer.data.shape[axis];
      std::vector<int64_t> starts;
      for (int64_t at = 0; at < (is_last ? 1 : layer.data.shape[axis]); ++at) {
        for (int64_t start : starts_) starts.push_back(start + (corner[axis - 2] + at) * stride);
      }
      starts_ = starts;
    }
    grids_ = WholeLines(samples_ * sample_bytes_);
    ranges_ = grids_ + WholeLines(samples_ * sizeof(Grid));
    beyond_ = ranges_ + WholeLines(samples_ * starts_.size() * sizeof(Range));
    scratch_bytes = beyond_ + sums->scratch_bytes;
    releases_gil = sums->releases_gil;
    implementation = sums->implementation;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* const grids = reinterpret_cast<Grid*>(context.scratch + grids_);
    Round(static_cast<const float*>(inputs[0]), grids, context.scratch);
    const void* const operands[] = {
        context.scratch, static_cast<const std::byte*>(inputs[1]) + HeaderBytes(filters_)};
    Context rest = context;
    rest.scratch += beyond_;
    sums_->Run(operands, outputs, rest);

    auto* const out = static_cast<float*>(outputs[0]);
    const auto* scales = static_cast<const float*>(inputs[1]);
    const auto* bias = has_bias_ ? static_cast<const float*>(inputs[2]) : nullptr;
    const auto finds_rounded = [&](int64_t pixel, int64_t end) {
      while (pixel < end &&
             ScaleSums(grids[pixel / pixels_], out + pixel * filters_, scales, bias, filters_))
        ++pixel;
      return pixel < end;
    };
    if (AnyInParallel(samples_ * pixels_, filters_, finds_rounded)) throw Distrusted();
  }

  Packing PackWeights(const Spec& weights) const override {
    Spec codes = weights;
    codes.dtype = DType::kInt8;
    const auto [reorder, bytes, format] = sums_->PackWeights(codes);
    return {Make<RoundFilters>(filters_, Product(weights.shape) / filters_, reorder),
            HeaderBytes(filters_) + bytes, format};
  }

 private:
  void Round(const float* data, Grid* grids, std::byte* scratch) const {
    auto* const codes = reinterpret_cast<uint8_t*>(scratch);
    auto* const ranges = reinterpret_cast<Range*>(scratch + ranges_);
    const int64_t lines = std::ssize(starts_);
    InParallel(samples_ * lines, line_, [&](int64_t at, int64_t end) {
      for (; at < end; ++at) ranges[at] = RangeOf(data + at * line_, line_);
    });
    for (int64_t sample = 0; sample < samples_; ++sample) {
      grids[sample] = GridOver(RangeOf(&ranges[sample * lines].low, 2 * lines));
      if (lines * line_ < sample_bytes_) {
        std::memset(codes + sample * sample_bytes_, grids[sample].zero, sample_bytes_);
      }
    }
    InParallel(samples_ * lines, line_, [&](int64_t at, int64_t end) {
      for (; at < end; ++at) {
        uint8_t* const line = codes + at / lines * sample_bytes_ + starts_[at % lines];
        RoundTo(grids[at / lines], line, data + at * line_, line_);
      }
    });
  }

  Ref<Primitive> sums_;
  bool has_bias_;
  int64_t samples_, filters_, pixels_, sample_bytes_, line_;
  std::vector<int64_t> starts_ = {0};  // Of each line, among a sample's codes.
  int64_t grids_, ranges_, beyond_;    // In the scratch memory, which begins with the codes.
};

dnnl::memory::desc DescribeCodes(const Dims& shape) {
  using enum dnnl::memory::format_tag;
  const auto channels_last = std::array{nc, nwc, nhwc, ndhwc}[shape.size() - 2];
  const dnnl::memory::dims dims = DescribeDense(shape).get_dims();
  return {dims, dnnl::memory::data_type::u8, channels_last};
}

}  // namespace

bool HasExactInt8() {
  return HasIsa(dnnl::cpu_isa::avx512_core_vnni) || HasIsa(dnnl::cpu_isa::avx2_vnni);
}

Ref<Primitive> Int8MatmulLayer(const Layer& layer) {
  using enum dnnl::memory::data_type;
  const Ref<Primitive> sums =
      Create<dnnl::matmul>({DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}, DescribeCodes(layer.data.shape),
                           DescribeAnyLayout(layer.weights, s8), Describe(layer.out, s32));
  return Make<Int8Kernel>(sums, layer, layer.data.shape, Dims{});
}

Ref<Primitive> Int8Convolution(const Layer& layer, const Window& window) {
  using enum dnnl::memory::data_type;
  // The padding is written out, as its code is each sample's own.
  Dims padded = layer.data.shape;
  for (size_t axis = 2; axis < padded.size(); ++axis) {
    padded[axis] += window.pad_before[axis - 2] + window.pad_after[axis - 2];
  }
  const dnnl::memory::dims none(padded.size() - 2);
  const Ref<Primitive> sums = Create<dnnl::convolution_forward>(
      {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS}, dnnl::prop_kind::forward_inference,
      dnnl::algorithm::convolution_direct, DescribeCodes(padded),
      DescribeAnyLayout(layer.weights, s8), Describe(layer.out, s32), WindowDims(window.stride),
      WindowDims(window.dilation, -1), none, none);
  return Make<Int8Kernel>(sums, layer, padded, window.pad_before);
}

}  // namespace mxlite::onednn

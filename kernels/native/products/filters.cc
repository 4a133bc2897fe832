// Transposes dense weights into panels.
#include "native/products/filters.h"

#include <cstring>

#include "mxlite/parallel.h"

namespace mxlite::native {
namespace {

// In weights: about 20 microseconds.
constexpr int64_t kThreadGrain = 32 << 10;
constexpr int kWidestPanel = 64, kMostPerWord = 4;

ConvolutionShape AsOneGroup(ConvolutionShape shape) {
  shape.channels /= std::exchange(shape.groups, 1);
  return shape;
}

}  // namespace

FilterPacking::FilterPacking(const ConvolutionShape& shape, int threads, const Encoding& encoding)
    : channels_(shape.channels / shape.groups),
      taps_(shape.taps()),
      filters_(shape.filters / shape.groups),
      padded_filters_(packer_.Padded(filters_)),
      groups_(shape.groups),
      panels_(DivideUp(filters_, loops_.panel_columns)),
      encoding_(encoding),
      scales_(shape.filters, encoding.precision),
      is_transposed_(shape.is_transposed) {
  const int64_t size = groups_ * padded_filters_ * channels_ * taps_;
  threads_ = ThreadsFor(size, kThreadGrain,
                        static_cast<int>(std::min<int64_t>(threads, groups_ * panels_)));
  scratch_bytes = threads_ * channels_ * taps_ * loops_.panel_columns * sizeof(float);
  releases_gil = size > kThreadGrain;
}

void FilterPacking::Run(Inputs inputs, Outputs outputs, const Context& context) const {
  const int64_t depth = channels_ * taps_, columns = loops_.panel_columns;
  ParallelRanges(groups_ * panels_, threads_, [&](int64_t begin, int64_t end, int thread) {
    float* values = reinterpret_cast<float*>(context.scratch) + thread * depth * columns;
    for (int64_t index = begin; index < end; ++index) {
      const int64_t group = index / panels_, first = index % panels_ * columns;
      const int64_t count = std::min(columns, filters_ - first);
      const float* weights = static_cast<const float*>(inputs[0]) + group * filters_ * depth;
      if (encoding_.matrix) {
        const auto& [batch, matrix, offset] = *encoding_.matrix;
        packer_.Pack(values, weights + offset + first * matrix.column_stride,
                     {depth, count, matrix.row_stride, matrix.column_stride});
      } else if (is_transposed_) {
        ReadTransposed(values, weights + first * taps_, count);
      } else {
        packer_.Pack(values, weights + first * depth, {depth, count, 1, depth});
      }
      const Panel panel{values, group, first, count, packer_.Padded(count)};
      auto* packed = static_cast<float*>(outputs[0]);
      if (scales_.words()) Round(values, panel, packed + group * filters_ + first);
      Write(panel, packed + scales_.words());
    }
  });
}

void FilterPacking::Round(float* values, const Panel& panel, float* scales) const {
  float own_scales[kWidestPanel];
  int32_t sums[kWidestPanel];
  codes_.round_columns(values, channels_ * taps_, panel.width, encoding_.is_integer, own_scales,
                       sums);
  std::copy_n(own_scales, panel.count, scales);
  std::memcpy(scales + scales_.first_sum(), sums, panel.count * sizeof *sums);
}

void FilterPacking::Unpack(const std::byte* packed, std::byte* dense) const noexcept {
  const int64_t depth = channels_ * taps_, lanes = loops_.lanes;
  for (int64_t index = 0; index < groups_ * panels_; ++index) {
    const int64_t group = index / panels_, first = index % panels_ * loops_.panel_columns;
    const int64_t count = std::min(loops_.panel_columns, filters_ - first);
    const Panel panel{nullptr, group, first, count, packer_.Padded(count)};
    for (int64_t lane = 0; lane < count; lane += lanes) {
      auto* to = reinterpret_cast<uint32_t*>(dense) + (group * filters_ + first + lane) * depth;
      for (int64_t channel = 0; channel < channels_; ++channel) {
        for (int64_t tap = 0; tap < taps_; ++tap, ++to) {
          const auto* from =
              reinterpret_cast<const uint32_t*>(packed) + PlaceOf(panel, lane, channel, tap);
          for (int64_t at = 0; at < std::min(lanes, count - lane); ++at) to[at * depth] = from[at];
        }
      }
    }
  }
}

void FilterPacking::ReadTransposed(float* values, const float* weights, int64_t count) const {
  const PlaneLoop copy = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  const int64_t width = packer_.Padded(count);
  if (count < width) std::fill_n(values, channels_ * taps_ * width, 0.0f);
  for (int64_t channel = 0; channel < channels_; ++channel) {
    float* last_tap = values + ((channel + 1) * taps_ - 1) * width;
    copy(last_tap, weights + channel * filters_ * taps_, {taps_, count, -width, 1, 1, taps_});
  }
}

int64_t DirectPacking::PlaceOf(const Panel& panel, int64_t lane, int64_t channel,
                               int64_t tap) const {
  return panel.group * group_words() + panel.first_filter * channels_ * taps_ +
         (tap * channels_ + channel) * panel.width + lane;
}

void DirectPacking::Write(const Panel& panel, float* packed) const {
  static constexpr float kZeros[kWidestPanel] = {};
  const int64_t width = panel.width;
  float* to = packed + panel.group * group_words() + panel.first_filter * depth_;
  for (int64_t tap = 0; tap < taps_; ++tap) {
    for (int64_t channel = 0; channel < channels_; to += width) {
      const float* terms[kMostPerWord];
      for (int64_t term = 0; term < microkernel_.per_word; ++term, ++channel)
        terms[term] = channel < channels_ ? panel.values + (channel * taps_ + tap) * width : kZeros;
      microkernel_.pack(to, terms, width);
    }
  }
}

DepthwisePacking::DepthwisePacking(const ConvolutionShape& shape, int threads,
                                   const Encoding& encoding)
    : FilterPacking(AsOneGroup(shape), threads, encoding) {}

void DepthwisePacking::Write(const Panel& panel, float* packed) const {
  for (int64_t row = 0; row < channels_ * taps_; ++row) {
    std::copy_n(panel.values + row * panel.width, panel.width,
                packed + row * padded_filters_ + panel.first_filter);
  }
}

}  // namespace mxlite::native

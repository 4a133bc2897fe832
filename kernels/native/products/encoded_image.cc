// Finds the grids of an image, and writes its words.
#include "native/products/encoded_image.h"

#include <bit>
#include <cfloat>
#include <cmath>
#include <numeric>

namespace mxlite::native {
namespace {

// Rows are measured a few at a time, which then stay in the first-level cache to be rounded.
constexpr int64_t kMostRows = 16, kMostFloats = 4 << 10;
constexpr int64_t kGridFloats = sizeof(Grid) / sizeof(float);
constexpr Grid kNotFinite{NAN, 0};

Extremes Joined(Extremes a, Extremes b) {
  return {std::max(a.as_signed, b.as_signed), std::max(a.as_unsigned, b.as_unsigned)};
}

// Zero is exactly one of its values.
Grid Spanning(Extremes extremes) {
  const float high = std::bit_cast<float>(extremes.as_signed);
  const float low = extremes.as_unsigned >> 31 ? std::bit_cast<float>(extremes.as_unsigned) : 0;
  const float half_range = high / 2 - low / 2;
  if (!(half_range <= FLT_MAX)) return kNotFinite;
  const float scale = std::max(half_range / 127.5f, FLT_MIN);
  // The very product that the microkernel rounds. `volatile` keeps it from a fused multiply-add.
  const volatile float steps = -low * (1 / scale);
  constexpr float kRounder = 0x1.8p23f;
  return {scale, static_cast<int32_t>(steps + kRounder - kRounder)};
}

ConvolutionShape OnlyWindows(ConvolutionShape shape) {
  shape.input = shape.output;
  shape.stride = {1, 1, 1};
  return shape;
}

}  // namespace

EncodedImage::EncodedImage(const ConvolutionShape& shape, Precision precision, Coding coding,
                           int threads)
    : microkernel_(FindMicrokernel(precision)),
      shape_(shape),
      coding_(coding),
      measures_(precision == Precision::kInt8 && !coding.has_codes()),
      is_in_place_(coding.dtype == DType::kUInt8 && microkernel_.per_word == 4 &&
                   shape.channels / shape.groups % 4 == 0 && !Staging(shape).is_needed()),
      by_rows_(!is_in_place_ && shape.taps() == 1 && shape.groups == 1 &&
               !Staging(shape).is_needed()),
      staging_(by_rows_ ? OnlyWindows(shape) : shape, precision),
      pixels_(Staging(shape).Corners()),
      parts_(DivideUp(threads, shape.batch)) {
  ScratchLayout scratch;
  // Winograd's tiles read a little past the end.
  const int64_t beyond = shape.taps() == 9 ? (shape.output[2] + 3) * staging_.pixel_words() : 0;
  scratch.Reserve(is_in_place_ ? 0 : staging_.words() + beyond);
  window_grids_ = scratch.Reserve(kGridFloats * (measures_ ? shape.pixels() : 1));
  const int64_t samples = measures_ && !by_rows_ ? shape.batch : 0;
  sample_grids_ = samples ? scratch.Reserve(kGridFloats * samples) : window_grids_;
  extremes_ = scratch.Reserve(samples * parts_ * sizeof(Extremes) / sizeof(float));
  scratch_floats_ = scratch.size();
}

const float* EncodedImage::Encode(const void* image, const Scalar* arguments, float* scratch,
                                  int threads, Codes& codes) const {
  const Arrays arrays{image,
                      scratch,
                      reinterpret_cast<Grid*>(scratch + window_grids_),
                      reinterpret_cast<Grid*>(scratch + sample_grids_),
                      reinterpret_cast<Extremes*>(scratch + extremes_),
                      threads};
  *arrays.window_grids = coding_.has_codes() ? coding_.GridIn(arguments) : Grid{};
  codes.grids = arrays.window_grids, codes.grid_step = measures_;
  if (is_in_place_) return static_cast<const float*>(image);
  by_rows_ ? EncodeRows(arrays) : EncodeLines(arrays);
  return arrays.words;
}

void EncodedImage::Write(const Arrays& arrays, int64_t first, Runs runs, const Grid* grids,
                         int64_t grid_step) const {
  const bool is_one_run = grid_step == 0 && runs.from_stride == runs.length &&
                          runs.to_stride * microkernel_.per_word == runs.length;
  if (is_one_run) runs.length *= std::exchange(runs.count, 1);
  runs.from = static_cast<const std::byte*>(arrays.image) + first * SizeOf(coding_.dtype);
  coding_.has_codes() ? microkernel_.recode(runs, coding_.flip())
                      : microkernel_.encode(runs, grids, grid_step);
}

void EncodedImage::EncodeRows(const Arrays& arrays) const {
  const int64_t channels = shape_.channels, words = staging_.pixel_words();
  const int64_t most = std::clamp<int64_t>(kMostFloats / channels, 1, kMostRows);
  const int64_t extent = pixels_.back().first, stride = pixels_.back().second;
  ParallelRanges(shape_.pixels(), arrays.threads, [&](int64_t row, int64_t end, int) {
    for (int64_t count; row < end; row += count) {
      count = std::min({most, end - row, extent - row % extent});
      const int64_t first = OffsetOf(pixels_, row);
      Grid* grids = arrays.window_grids + row * measures_;
      if (measures_) {
        Extremes extremes[kMostRows];
        loops_.measure(extremes, static_cast<const float*>(arrays.image) + first, stride, count,
                       channels);
        std::transform(extremes, extremes + count, grids, Spanning);
      }
      Write(arrays, first, {arrays.words + row * words, words, nullptr, stride, count, channels},
            grids, measures_);
    }
  });
}

void EncodedImage::EncodeLines(const Arrays& arrays) const {
  if (measures_) MeasureSamples(arrays);
  const auto grid = [&](int64_t sample) { return arrays.sample_grids + sample * measures_; };
  const uint32_t each_term = microkernel_.per_word == 4 ? 0x01010101 : 0x00010001;
  const int64_t groups = shape_.groups, length = shape_.channels / groups, width = shape_.input[2];
  const int64_t lines = shape_.input[0] * shape_.input[1];
  staging_.FillWith(
      arrays.words, arrays.threads, [&](int64_t sample) { return grid(sample)->zero * each_term; },
      [&](float* to, int64_t line, Range span, int) {
        const int64_t sample = line / lines;
        if (shape_.is_channels_first) {
          Write(arrays, (sample * length * lines + line % lines) * width + span.begin,
                {to, staging_.pixel_words(), nullptr, 1, span.size(), length, lines * width},
                grid(sample), 0);
        } else {
          Write(
              arrays, (line * width + span.begin) * shape_.channels,
              {to, staging_.pixel_words() / groups, nullptr, length, span.size() * groups, length},
              grid(sample), 0);
        }
      });
}

void EncodedImage::MeasureSamples(const Arrays& arrays) const {
  const int64_t size = shape_.input[0] * shape_.input[1] * shape_.input[2] * shape_.channels;
  const int64_t windows = shape_.pixels() / shape_.batch;
  const auto* image = static_cast<const float*>(arrays.image);
  ParallelRanges(shape_.batch * parts_, arrays.threads, [&](int64_t index, int64_t end, int) {
    for (; index < end; ++index) {
      const Range part = Range{0, size}.Part(index % parts_, parts_);
      loops_.measure(arrays.extremes + index, image + index / parts_ * size + part.begin, 0, 1,
                     part.size());
    }
  });
  for (int64_t sample = 0; sample < shape_.batch; ++sample) {
    const Extremes* parts = arrays.extremes + sample * parts_;
    Grid& grid = arrays.sample_grids[sample] =
        Spanning(std::accumulate(parts, parts + parts_, Extremes{}, Joined));
    Grid* window_grids = arrays.window_grids + sample * windows;
    if (std::isnan(grid.scale)) {
      grid = SpareNonFinite(image + sample * size, window_grids);
    } else {
      std::fill_n(window_grids, windows, grid);
    }
  }
}

// Returns the grid of a sample's finite values, and gives it to the windows that hold no others.
Grid EncodedImage::SpareNonFinite(const float* sample, Grid* window_grids) const {
  const ConvolutionShape::Axes &in = shape_.input, &out = shape_.output, &kernel = shape_.kernel;
  const int64_t channels = shape_.channels, pixels = in[0] * in[1] * in[2];
  Extremes extremes;
  std::for_each_n(sample, pixels * channels, [&](float value) {
    if (std::isfinite(value))
      extremes = Joined(extremes, {std::bit_cast<int32_t>(value), std::bit_cast<uint32_t>(value)});
  });
  const Grid grid = Spanning(extremes);
  const auto along = [](const ConvolutionShape::Axes& extents, int64_t index) {
    return ConvolutionShape::Axes{index / extents[2] / extents[1], index / extents[2] % extents[1],
                                  index % extents[2]};
  };
  for (int64_t window = 0; window < out[0] * out[1] * out[2]; ++window) {
    window_grids[window] = grid;
    for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
      int64_t pixel = 0;
      bool is_inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t at = along(out, window)[axis] * shape_.stride[axis] - shape_.padding[axis] +
                           along(kernel, tap)[axis] * shape_.dilation[axis];
        is_inside &= at >= 0 && at < in[axis];
        pixel = pixel * in[axis] + at;
      }
      for (int64_t channel = 0; is_inside && channel < channels; ++channel) {
        const int64_t at =
            shape_.is_channels_first ? channel * pixels + pixel : pixel * channels + channel;
        if (!std::isfinite(sample[at])) window_grids[window] = kNotFinite;
      }
    }
  }
  return grid;
}

}  // namespace mxlite::native

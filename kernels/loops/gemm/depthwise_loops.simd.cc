// Depthwise convolution is bound by loads, so neighbouring pixels share each load of a weight.
#include "loops/gemm/depthwise_loops.h"

#include "loops/gemm/finish.h"

namespace mxlite::loops {
namespace {

// The taps of a line that fall inside the image, for all of the pixels in hand.
struct Taps {
  int64_t begin, end;
};

// With kRagged the one vector holds the last few channels.
template <int kPixels, int kVectors, bool kRagged = false>
MXLITE_INLINE void ConvolveTile(const DepthwiseLine& line, int64_t x, int64_t channel, Taps taps) {
  const int64_t channels = line.channels, step = line.stride * channels;
  const auto load = [&](const float* from) {
    return kRagged ? LoadFirst(from, channels - channel) : Load(from);
  };
  Floats sums[kPixels][kVectors] = {};
  const int64_t first = (x * line.stride - line.padding + taps.begin * line.dilation) * channels;
  for (int64_t index = 0; index < line.line_count; ++index) {
    const float* pixels = line.lines[index].pixels + first + channel;
    const float* weights = line.lines[index].weights + taps.begin * line.tap_stride + channel;
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const Floats weight = Load(weights + vector * kLanes);
        MXLITE_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          sums[pixel][vector] += weight * load(pixels + pixel * step + vector * kLanes);
        }
      }
      pixels += line.dilation * channels;
      weights += line.tap_stride;
    }
  }
  const auto offset = [&](int pixel, int vector) {
    return (x + pixel) * channels + channel + vector * kLanes;
  };
  Finish(sums, line.epilogue, channel, line.residual,
         [&](int pixel, int vector) { return load(line.residual + offset(pixel, vector)); });
  MXLITE_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    MXLITE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      float* to = line.out + offset(pixel, vector);
      kRagged ? StoreFirst(to, sums[pixel][vector], channels - channel)
              : Store(to, sums[pixel][vector]);
    }
  }
}

template <int kPixels, int kVectors>
void ConvolvePixels(const DepthwiseLine& given, int64_t x, Taps taps) {
  const DepthwiseLine line = given;  // A copy, which the stores cannot alias.
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= line.channels; channel += kVectors * kLanes) {
    ConvolveTile<kPixels, kVectors>(line, x, channel, taps);
  }
  for (; channel + kLanes <= line.channels; channel += kLanes) {
    ConvolveTile<kPixels, 1>(line, x, channel, taps);
  }
  if (channel < line.channels) ConvolveTile<kPixels, 1, true>(line, x, channel, taps);
}

void Convolve(const DepthwiseLine& line) {
  const int64_t span = (line.kernel - 1) * line.dilation;
  const auto is_inside = [&](int64_t x, int64_t pixels) {
    const int64_t left = x * line.stride - line.padding;
    return left >= 0 && x + pixels <= line.output &&
           left + (pixels - 1) * line.stride + span < line.input;
  };
  for (int64_t x = 0; x < line.output;) {
    if (is_inside(x, 6)) {
      ConvolvePixels<6, 2>(line, x, {0, line.kernel});
      x += 6;
    } else if (is_inside(x, 2)) {
      ConvolvePixels<2, 4>(line, x, {0, line.kernel});
      x += 2;
    } else {
      const int64_t left = x * line.stride - line.padding;
      Taps taps{0, line.kernel};
      while (taps.begin < taps.end && left + taps.begin * line.dilation < 0) ++taps.begin;
      while (taps.begin < taps.end && left + (taps.end - 1) * line.dilation >= line.input)
        --taps.end;
      ConvolvePixels<1, 8>(line, x++, taps);
    }
  }
  for (int64_t x = 0; NeedsActivateRow(line.epilogue) && x < line.output; ++x) {
    ActivateRow(line.out + x * line.channels, line.channels, line.epilogue, 0);
  }
}

}  // namespace

template <>
const DepthwiseLoops& TableFor<DepthwiseLoops, kIsa>() {
  static constexpr DepthwiseLoops kLoops{Convolve};
  return kLoops;
}

}  // namespace mxlite::loops

// Depthwise convolution is bound by loads, so neighbouring pixels share each load of a weight.
#include "native/products/depthwise_loops.h"

#include "native/products/finish.h"

namespace mxlite::native {
namespace {

// Or GCC would load the values again for each use.
MXLITE_INLINE void KeepInRegister([[maybe_unused]] Floats& values) {
#if defined(__AVX512F__) || (defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32)
  asm("" : "+v"(values));
#endif
}

// Gives each filter's lane the one channel of its group that a line of the window stands for.
template <bool kGrouped>
struct Spread {
  MXLITE_INLINE Spread(const DepthwiseLine& line, int64_t index)
      : sources((LaneNumbers() & -line.group_size) + line.lines[index].member) {}

  MXLITE_INLINE Floats operator()(Floats values) const {
    if constexpr (!kGrouped) return values;
#if defined(__clang__)
    Floats spread;
    for (int lane = 0; lane < kLanes; ++lane) spread[lane] = values[sources[lane]];
    return spread;
#else
    return __builtin_shuffle(values, sources);
#endif
  }

  Ints sources;
};

// The taps of a line that fall inside the image, for all of the pixels in hand.
struct Taps {
  int64_t begin, end;
};

// With kRagged the one vector holds the last few channels.
template <bool kGrouped, int kPixels, int kVectors, bool kRagged = false>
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
    const Spread<kGrouped> spread(line, index);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const Floats weight = Load(weights + vector * kLanes);
        MXLITE_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          sums[pixel][vector] += weight * spread(load(pixels + pixel * step + vector * kLanes));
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

template <bool kGrouped, int kPixels, int kVectors>
void ConvolvePixels(const DepthwiseLine& given, int64_t x, Taps taps) {
  const DepthwiseLine line = given;  // A copy, which the stores cannot alias.
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= line.channels; channel += kVectors * kLanes) {
    ConvolveTile<kGrouped, kPixels, kVectors>(line, x, channel, taps);
  }
  for (; channel + kLanes <= line.channels; channel += kLanes) {
    ConvolveTile<kGrouped, kPixels, 1>(line, x, channel, taps);
  }
  if (channel < line.channels) ConvolveTile<kGrouped, kPixels, 1, true>(line, x, channel, taps);
}

// The run is contiguous, but the order in which it is read defeats the hardware's prefetcher.
template <int kStride, int kRun>
MXLITE_INLINE void FetchNextRun(const DepthwiseLine& line, int64_t x, int64_t channel) {
  const int64_t ahead = x * line.channels + (channel + line.channels) * kRun;
  for (int64_t index = line.line_count > kStride ? line.line_count - kStride : 0;
       index < line.line_count; ++index) {
    const float* pixels = line.lines[index].pixels + ahead * kStride;
    for (int at = 0; at < kRun * kStride * kLanes; at += 16) __builtin_prefetch(pixels + at, 0, 2);
  }
  for (int at = 0; at < kRun * kLanes; at += 16) __builtin_prefetch(line.out + ahead + at, 0, 2);
}

// Adjacent taps, the usual case: each load of a pixel serves all the outputs that it is part of.
// Only half a window at either end of a run can be padding.
template <bool kGrouped, int kTaps, int kStride, int kRun>
void ConvolveRun(const DepthwiseLine& given, int64_t x) {
  constexpr int kPixels = (kRun - 1) * kStride + kTaps, kMargin = kTaps / 2;
  const DepthwiseLine line = given;
  const int64_t channels = line.channels, left = x * kStride - line.padding;
  const int64_t first = -left, end = line.input - left, origin = x * channels;
  for (int64_t next = 0; next < line.channels; next += kLanes) {
    // The last vector overlaps its neighbour.
    const int64_t channel = next + kLanes <= line.channels ? next : line.channels - kLanes;
    Floats sums[kRun][1] = {};
    for (int64_t index = 0; index < line.line_count; ++index) {
      const float* pixel = line.lines[index].pixels + left * channels + channel;
      const float* taps = line.lines[index].weights + channel;
      const Spread<kGrouped> spread(line, index);
      Floats weights[kTaps];
      MXLITE_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) weights[tap] = Load(taps + tap * line.tap_stride);
      MXLITE_UNROLL
      for (int at = 0; at < kPixels; ++at, pixel += channels) {
        asm("" : "+r"(pixel));  // Or GCC would keep every pixel's offset on the stack.
        if ((at < kMargin && at < first) || (at >= kPixels - kMargin && at >= end)) continue;
        Floats values = spread(Load(pixel));
        KeepInRegister(values);
        MXLITE_UNROLL
        for (int tap = 0; tap < kTaps; ++tap) {
          const int out = (at - tap) / kStride;
          if (at >= tap && (at - tap) % kStride == 0 && out < kRun) {
            sums[out][0] += weights[tap] * values;
          }
        }
      }
    }
    if (line.prefetches) FetchNextRun<kStride, kRun>(line, x, next);
    Finish(sums, line.epilogue, channel, line.residual,
           [&](int at, int) { return Load(line.residual + origin + at * channels + channel); });
    float* out = line.out + origin + channel;
    MXLITE_UNROLL
    for (int at = 0; at < kRun; ++at, out += channels) {
      asm("" : "+r"(out));
      Store(out, sums[at][0]);
    }
  }
}

constexpr int kShortRun = 4, kUsualRun = 7, kLongRun = kVectorBytes == 64 ? 14 : 7;

// The last run may overlap its neighbour.
template <bool kGrouped, int kTaps, int kStride>
void ConvolveRuns(const DepthwiseLine& line) {
  int64_t x = 0;
  for (; x + kLongRun <= line.output; x += kLongRun)
    ConvolveRun<kGrouped, kTaps, kStride, kLongRun>(line, x);
  while (x < line.output) {
    const bool is_short = line.output - x <= kShortRun || line.output < kUsualRun;
    const int64_t run = is_short ? kShortRun : kUsualRun;
    if (x + run > line.output) x = line.output - run;
    (is_short ? ConvolveRun<kGrouped, kTaps, kStride, kShortRun>
              : ConvolveRun<kGrouped, kTaps, kStride, kUsualRun>)(line, x);
    x += run;
  }
}

template <bool kGrouped>
void ConvolveAnyLine(const DepthwiseLine& line) {
  const int64_t span = (line.kernel - 1) * line.dilation;
  const auto is_inside = [&](int64_t x, int64_t pixels) {
    const int64_t left = x * line.stride - line.padding;
    return left >= 0 && x + pixels <= line.output &&
           left + (pixels - 1) * line.stride + span < line.input;
  };
  for (int64_t x = 0; x < line.output;) {
    if (is_inside(x, 6)) {
      ConvolvePixels<kGrouped, 6, 2>(line, x, {0, line.kernel});
      x += 6;
    } else if (is_inside(x, 2)) {
      ConvolvePixels<kGrouped, 2, 4>(line, x, {0, line.kernel});
      x += 2;
    } else {
      const int64_t left = x * line.stride - line.padding;
      Taps taps{0, line.kernel};
      while (taps.begin < taps.end && left + taps.begin * line.dilation < 0) ++taps.begin;
      while (taps.begin < taps.end && left + (taps.end - 1) * line.dilation >= line.input)
        --taps.end;
      ConvolvePixels<kGrouped, 1, 8>(line, x++, taps);
    }
  }
}

void Convolve(const DepthwiseLine& line) {
  const bool has_runs = line.dilation == 1 && line.padding <= line.kernel / 2 && line.stride <= 2 &&
                        line.output >= kShortRun && line.channels >= kLanes;
  const auto runs = [&]<bool kGrouped, int kTaps>() {
    (line.stride == 1 ? ConvolveRuns<kGrouped, kTaps, 1> : ConvolveRuns<kGrouped, kTaps, 2>)(line);
  };
  if (line.group_size > 1)
    return has_runs && line.kernel == 3 ? runs.operator()<true, 3>() : ConvolveAnyLine<true>(line);
  if (has_runs && line.kernel == 3) return runs.operator()<false, 3>();
  if (has_runs && line.kernel == 5) return runs.operator()<false, 5>();
  if (has_runs && line.kernel == 7 && line.stride == 1) return ConvolveRuns<false, 7, 1>(line);
  ConvolveAnyLine<false>(line);
}

}  // namespace

template <>
const DepthwiseLoops& TableFor<DepthwiseLoops, kIsa>() {
  static constexpr DepthwiseLoops kLoops{Convolve};
  return kLoops;
}

}  // namespace mxlite::native

// The surveys of filters and pixels that decide whether Winograd's method is safe.
#include "native/products/winograd_guard.h"

#include "native/math.h"

namespace mxlite::native {
namespace {

MXLITE_INLINE int64_t LanesLeft(int64_t count) { return count < kLanes ? count : kLanes; }

MXLITE_INLINE Floats LoadUpTo(const float* from, int64_t lanes) {
  return lanes == kLanes ? Load(from) : LoadFirst(from, lanes);
}

MXLITE_INLINE bool HoldsInAny(Ints holds, int64_t lanes) {
  for (int lane = 0; lane < lanes; ++lane) {
    if (holds[lane]) return true;
  }
  return false;
}

// The worth of the lowest bit that is set. For a power of two it is at least half of that.
MXLITE_INLINE Floats Grain(Floats x) {
  const Ints bits = BitsOf(Abs(x));
  return FromBits(bits) - FromBits(bits & (bits - 1));
}

bool LooksDesigned(const float* values, int64_t rows, int64_t stride, int64_t columns) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    const int64_t lanes = LanesLeft(columns - at);
    Floats low = Splat(kInfinity), high = -low, grain = low;
    for (int64_t row = 0; row < rows; ++row) {
      const Floats x = LoadUpTo(values + row * stride + at, lanes);
      low = AtMost(low, x), high = AtLeast(high, x), grain = AtMost(grain, Grain(x));
    }
    // Learned weights have finer bits than this, even if they were once stored in bfloat16.
    const Floats coarse = AtMost(AtLeast(high, -low) * 0x1p-10f, Splat(0.5f));
    if (HoldsInAny((grain == 0) | (grain >= coarse) | (low > 0) | (high < 0), lanes)) return true;
  }
  return false;
}

bool HasOutliers(const float* values, int64_t rows, int64_t stride, int64_t columns) {
  for (int64_t at = 0; at < columns; at += kLanes) {
    const int64_t lanes = LanesLeft(columns - at);
    const auto magnitude = [&](int64_t row) {
      return Abs(LoadUpTo(values + row * stride + at, lanes));
    };
    Floats peak{};
    for (int64_t row = 0; row < rows; ++row) peak = AtLeast(peak, magnitude(row));
    Ints dwarfed{};
    for (int64_t row = 0; row < rows; ++row) dwarfed -= magnitude(row) < peak * 0x1p-12f;
    if (HoldsInAny(dwarfed > static_cast<int32_t>(1 + rows / 16), lanes)) return true;
  }
  return false;
}

void SquarePixels(float* squares, const float* const* pixels, int count, int64_t channels) {
  constexpr int kTogether = 4;  // Patches hold a multiple of it.
  for (int first = 0; first < count; first += kTogether) {
    Floats sums[kTogether] = {};
    for (int64_t at = 0; at < channels; at += kLanes) {
      for (int pixel = 0; pixel < kTogether; ++pixel) {
        const Floats x = LoadUpTo(pixels[first + pixel] + at, LanesLeft(channels - at));
        sums[pixel] += x * x;
      }
    }
    for (int pixel = 0; pixel < kTogether; ++pixel) squares[first + pixel] = SumLanes(sums[pixel]);
  }
}

void SquareChannels(float* totals, const float* pixels, int64_t count, int64_t channels) {
  for (int64_t at = 0; at < channels; at += kLanes) {
    const int64_t lanes = LanesLeft(channels - at);
    Floats sum{};
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      const Floats x = LoadUpTo(pixels + pixel * channels + at, lanes);
      sum += x * x;
    }
    sum += LoadUpTo(totals + at, lanes);
    lanes == kLanes ? Store(totals + at, sum) : StoreFirst(totals + at, sum, lanes);
  }
}

}  // namespace

template <>
const GuardLoops& TableFor<GuardLoops, kIsa>() {
  static constexpr GuardLoops kLoops{LooksDesigned, HasOutliers, SquarePixels, SquareChannels};
  return kLoops;
}

}  // namespace mxlite::native

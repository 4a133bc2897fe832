// Weighted sums of rows.
#include "native/layers/resample_loops.h"

#include "native/vector.h"

namespace mxlite::native {
namespace {

// Sums move from float32 to float64 after this many terms.
constexpr int64_t kBlock = 64;

// `read(row)` gives a float or a vector of them.
MXLITE_INLINE auto ShortSum(const float* weights, int64_t begin, int64_t end, const auto& read) {
  decltype(read(0)) sum{};
  for (int64_t row = begin; row < end; ++row) sum += read(row) * weights[row];
  return sum;
}

MXLITE_INLINE Floats Sum(const Taps& taps, const auto& read) {
  if (taps.count == 2) return read(0) * taps.weights[0] + read(1) * taps.weights[1];
  if (taps.count <= kBlock) return ShortSum(taps.weights, 0, taps.count, read);
  using Doubles = Vector<double, 2 * kVectorBytes>;
  Doubles total{};
  for (int64_t row = 0; row < taps.count; row += kBlock) {
    const int64_t end = row + kBlock < taps.count ? row + kBlock : taps.count;
    total += __builtin_convertvector(ShortSum(taps.weights, row, end, read), Doubles);
  }
  return __builtin_convertvector(total, Floats);
}

[[gnu::flatten]] void CombineRows(const Taps* all, int64_t outputs, int64_t width,
                                  const float* from, float* to) {
  for (int64_t output = 0; output < outputs; ++output, to += width) {
    const Taps taps = all[output];
    const float* rows = from + taps.first * width;
    if (width == 1 && taps.count == 2) {
      *to = rows[0] * taps.weights[0] + rows[1] * taps.weights[1];
    } else if (width == 1 && taps.count <= kBlock) {
      *to = ShortSum(taps.weights, 0, taps.count, [&](int64_t row) { return rows[row]; });
    } else if (width < kLanes) {
      const auto read = [&](int64_t row) { return LoadFirst(rows + row * width, width); };
      StoreFirst(to, Sum(taps, read), width);
    } else {
      const auto write = [&](int64_t at) {
        Store(to + at, Sum(taps, [&](int64_t row) { return Load(rows + row * width + at); }));
      };
      // The last vector may overlap the one before it.
      for (int64_t at = 0; at < width - kLanes; at += kLanes) write(at);
      write(width - kLanes);
    }
  }
}

}  // namespace

template <>
const ResampleLoops& TableFor<ResampleLoops, kIsa>() {
  static constexpr ResampleLoops kLoops{CombineRows};
  return kLoops;
}

}  // namespace mxlite::native

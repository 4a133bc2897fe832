// BatchNorm's two passes, the gradients of softmax and LayerNorm, and Dropout.
#include "native/layers/normalize_training_loops.h"

#include "native/layers/normalize_wide.h"
#include "native/math.h"

namespace mxlite::native {
namespace {

// Sums move from float32 to float64 after this many terms: along a row, and down the columns.
constexpr int64_t kRowBlock = 64 * kLanes;
constexpr int64_t kColumnBlock = 16;

MXLITE_INLINE int64_t Smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// The place of a whole vector in a row.
struct Whole {
  MXLITE_INLINE Floats Read(const float* row) const { return Load(row + at); }
  MXLITE_INLINE void Write(float* row, Floats values) const { Store(row + at, values); }
  MXLITE_INLINE Floats Within(Floats values) const { return values; }
  int64_t at;
};

// The place of a row's last few elements. The other lanes read as zero.
struct Rest {
  MXLITE_INLINE Floats Read(const float* row) const { return LoadFirst(row + at, count); }
  MXLITE_INLINE void Write(float* row, Floats values) const { StoreFirst(row + at, values, count); }
  MXLITE_INLINE Floats Within(Floats values) const {
    return FromBits(BitsOf(values) & FirstLanes(count));
  }
  int64_t at, count;
};

MXLITE_INLINE void ForEachPlace(int64_t begin, int64_t end, const auto& visit) {
  for (; begin + kLanes <= end; begin += kLanes) visit(Whole{begin});
  if (begin < end) visit(Rest{begin, end - begin});
}

// Calls `add(place, sums)` along a row, and adds each of the `kCount` sums to its total.
template <int kCount>
MXLITE_INLINE void SumAlong(int64_t length, double (&totals)[kCount], const auto& add) {
  for (int64_t at = 0; at < length;) {
    const int64_t end = Smaller(at + kRowBlock, length);
    // Two sets hide the latency of adding.
    Floats sums[kCount] = {}, others[kCount] = {};
    for (; at + 2 * kLanes <= end; at += 2 * kLanes) {
      add(Whole{at}, sums), add(Whole{at + kLanes}, others);
    }
    ForEachPlace(at, end, [&](auto place) { add(place, sums); });
    for (int i = 0; i < kCount; ++i) totals[i] += SumLanes(sums[i] + others[i]);
    at = end;
  }
}

MXLITE_INLINE void AddTo(double* totals, Floats terms) {
  alignas(64) float lanes[kLanes];
  Store(lanes, terms);
  for (int lane = 0; lane < kLanes; ++lane) totals[lane] += lanes[lane];
}

template <bool kHasGrad>
[[gnu::flatten]] void AddSums(const Patch patch, const float* pivots, const ColumnSums to) {
  const auto add = [&](auto place, int64_t start, Floats pivot, Floats* sums) {
    const Floats offset = place.Within(place.Read(patch.data + start) - pivot);
    const Floats grad = kHasGrad ? place.Read(patch.grad + start) : offset;
    sums[0] += offset, sums[1] += grad, sums[2] += grad * offset;
  };
  if (patch.is_one_channel) {
    double totals[3] = {};
    const Floats pivot = Splat(*pivots);
    SumAlong(patch.width, totals, [&](auto place, Floats* sums) { add(place, 0, pivot, sums); });
    *to.offsets += totals[0], *to.grads += totals[1], *to.products += totals[2];
    return;
  }
  for (int64_t first = 0; first < patch.rows; first += kColumnBlock) {
    const int64_t last = Smaller(first + kColumnBlock, patch.rows);
    ForEachPlace(0, patch.width, [&](auto place) {
      const Floats pivot = Load(pivots + place.at);
      // The walk down a block's columns defeats the processor's own prefetching.
      const int64_t ahead = last * patch.width + place.at * kColumnBlock;
      Floats sums[3] = {};
      for (int64_t row = first; row < last; ++row) {
        __builtin_prefetch(patch.data + ahead + (row - first) * kLanes);
        if (kHasGrad) __builtin_prefetch(patch.grad + ahead + (row - first) * kLanes);
        add(place, row * patch.width, pivot, sums);
      }
      AddTo(to.offsets + place.at, sums[0]);
      if (kHasGrad) AddTo(to.grads + place.at, sums[1]);
      AddTo(to.products + place.at, sums[2]);
    });
  }
}

template <bool kHasGrad>
[[gnu::flatten]] void MapColumns(const Patch patch, const ColumnMap map, float* to) {
  const auto run = [&](const auto& coefficient) {
    for (int64_t start = 0; start < patch.rows * patch.width; start += patch.width) {
      ForEachPlace(0, patch.width, [&](auto place) {
        const Floats offset = place.Read(patch.data + start) - coefficient(map.pivots, place.at);
        Floats y =
            offset * coefficient(map.slopes, place.at) + coefficient(map.intercepts, place.at);
        if (kHasGrad) y += place.Read(patch.grad + start) * coefficient(map.gains, place.at);
        place.Write(to + start, y);
      });
    }
  };
  if (patch.is_one_channel) return run([](const float* values, int64_t) { return Splat(*values); });
  run([](const float* values, int64_t at) { return Load(values + at); });
}

template <bool kLogarithm>
[[gnu::flatten]] void SoftmaxBackward(const Lines& lines, const float* result, float scale) {
  const int64_t extent = lines.extent, inner = lines.inner;
  const float* grad = lines.from;
  float* to = lines.to;
  const auto term = [&](auto place, int64_t start) {
    return kLogarithm ? place.Read(grad + start)
                      : place.Read(grad + start) * place.Read(result + start);
  };
  const auto finish = [&](auto place, int64_t start, Floats total) {
    const Floats g = place.Read(grad + start), y = place.Read(result + start);
    place.Write(to + start, (kLogarithm ? g - ExpOfNegative(y) * total : y * (g - total)) * scale);
  };
  if (inner == 1) {
    for (int64_t start = lines.begin * extent; start < lines.end * extent; start += extent) {
      double sum[1] = {};
      SumAlong(extent, sum, [&](auto place, Floats* sums) { *sums += term(place, start); });
      const Floats total = Splat(static_cast<float>(*sum));
      ForEachPlace(0, extent, [&](auto place) { finish(place, start, total); });
    }
    return;
  }
  for (int64_t first = lines.begin - lines.begin % inner; first < lines.end; first += inner) {
    const int64_t skipped = lines.begin > first ? lines.begin - first : 0;
    ForEachPlace(skipped, Smaller(inner, lines.end - first), [&](auto place) {
      Floats total{};
      for (int64_t row = 0; row < extent;) {
        Floats sum{};
        for (const int64_t end = Smaller(row + 4 * kColumnBlock, extent); row < end; ++row) {
          sum += term(place, first * extent + row * inner);
        }
        total += sum;
      }
      for (int64_t row = 0; row < extent; ++row) finish(place, first * extent + row * inner, total);
    });
  }
}

// What a row of LayerNorm's gradient needs. An element's standard score is
// (x - pivot) * scale - shift, and its gradient (grad * gamma - mean - score * slope) * scale.
struct RowTerms {
  float pivot, scale, shift, mean, slope;
  bool is_in_range;  // Otherwise the others are of no use.
};

// The moments are found again, about the rounded mean.
MXLITE_INLINE RowTerms TermsOf(const float* x, const float* grad, const float* gamma, int64_t width,
                               double eps) {
  const double share = 1.0 / width;
  double sum[1] = {}, totals[4] = {};
  SumAlong(width, sum, [&](auto place, Floats* sums) { *sums += place.Read(x); });
  const float pivot = static_cast<float>(*sum * share);
  SumAlong(width, totals, [&](auto place, Floats* sums) {
    const Floats d = place.Within(place.Read(x) - pivot), h = place.Read(grad) * place.Read(gamma);
    sums[0] += d, sums[1] += d * d, sums[2] += h, sums[3] += h * d;
  });
  const double rest = totals[0] * share;
  const double variance = totals[1] * share - rest * rest + eps;
  const double inverse = 1 / __builtin_sqrt(variance);
  const bool has_products = totals[1] != 0 && totals[2] != 0;
  return {pivot,
          static_cast<float>(inverse),
          static_cast<float>(rest * inverse),
          static_cast<float>(totals[2] * share),
          static_cast<float>((totals[3] - rest * totals[2]) * inverse * share),
          IsInRange(variance) && (IsInRange(totals[3]) || (totals[3] == 0 && !has_products))};
}

[[gnu::cold, gnu::noinline]] void RowInFloat64(const float* x, const float* grad,
                                               const float* gamma, int64_t width, double eps,
                                               float* to, const ColumnSums& columns) {
  const Group row{1, 0, width};
  const WideMoments moments = MomentsOf(row, x);
  WideGradient(row, moments, eps, x, grad, gamma, 1, to);
  const double inverse = 1 / __builtin_sqrt(moments.variance + eps);
  for (int64_t i = 0; i < width; ++i) {
    columns.products[i] += (x[i] - moments.mean) * inverse * grad[i];
    columns.grads[i] += grad[i];
  }
}

// A few rows at a time, which are still in the cache and share their additions to the columns.
[[gnu::flatten]] void LayerNormBackward(const Patch& patch, const float* gamma, double eps,
                                        float* to, const ColumnSums& columns) {
  constexpr int64_t kRows = 4;
  const int64_t width = patch.width;
  const float *data = patch.data, *grads = patch.grad;
  for (int64_t first = 0; first < patch.rows; first += kRows) {
    const int64_t count = Smaller(kRows, patch.rows - first);
    RowTerms rows[kRows];
    for (int64_t i = 0, start = first * width; i < count; ++i, start += width) {
      rows[i] = TermsOf(data + start, grads + start, gamma, width, eps);
      if (!rows[i].is_in_range) {
        RowInFloat64(data + start, grads + start, gamma, width, eps, to + start, columns);
      }
    }
    ForEachPlace(0, width, [&](auto place) {
      const Floats gain = place.Read(gamma);
      Floats to_gamma{}, to_beta{};
      for (int64_t i = 0, start = first * width; i < count; ++i, start += width) {
        const auto [pivot, scale, shift, mean, slope, is_in_range] = rows[i];
        if (!is_in_range) continue;
        __builtin_prefetch(data + start + kRows * width + place.at);
        __builtin_prefetch(grads + start + kRows * width + place.at);
        const Floats grad = place.Read(grads + start);
        const Floats score = (place.Read(data + start) - pivot) * scale - shift;
        place.Write(to + start, (grad * gain - mean - score * slope) * scale);
        to_gamma += grad * score, to_beta += grad;
      }
      AddTo(columns.products + place.at, to_gamma), AddTo(columns.grads + place.at, to_beta);
    });
  }
}

using Words = Vector<uint32_t>;

// As in mxlite/_ops/movement/identity.py.
MXLITE_INLINE Words Mixed(Words bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
  return bits ^ bits >> 16;
}

[[gnu::flatten]] void Dropout(const Draws& draws, const float* from, float* to) {
  const uint32_t first = draws.first, high = draws.first >> 32, step = draws.step;
  const uint32_t threshold = draws.threshold;
  const Floats scale = Splat(draws.scale);
  Words low = reinterpret_cast<Words>(LaneNumbers()) * step + first;
  ForEachPlace(0, draws.count, [&](auto place) {
    // A comparison gives -1 where the low half has carried.
    const Words draw = Mixed(Mixed(low) ^ (high - reinterpret_cast<Words>(low < first)));
    place.Write(to, place.Read(from) * (draw >= threshold ? scale : Floats{}));
    low += kLanes * step;
  });
}

}  // namespace

template <>
const NormalizeTrainingLoops& TableFor<NormalizeTrainingLoops, kIsa>() {
  static constexpr NormalizeTrainingLoops kLoops{
      [](const Patch& patch, const float* pivots, const ColumnSums& sums) {
        (patch.grad ? AddSums<true> : AddSums<false>)(patch, pivots, sums);
      },
      [](const Patch& patch, const ColumnMap& map, float* to) {
        (patch.grad ? MapColumns<true> : MapColumns<false>)(patch, map, to);
      },
      SoftmaxBackward<false>,
      SoftmaxBackward<true>,
      LayerNormBackward,
      Dropout};
  return kLoops;
}

}  // namespace mxlite::native

// Softmax, LayerNorm, L2Normalization and BatchNorm.
//
// The first three each have two forms: `Survey` and then `Row` for one contiguous line of at least
// a vector, and `Columns` for whole vectors of lines that lie side by side. ForEachLine brings any
// line to one.
#include "native/layers/normalize_loops.h"

#include "mxlite/rounding.h"
#include "native/layers/normalize_wide.h"
#include "native/math.h"

namespace mxlite::native {
namespace {

// The most lines that `Columns` takes. A softmax of 1000x1000 takes a quarter less time than with
// 256 (one thread, Zen 3).
constexpr int kTileColumns = 1024;
constexpr int kTileVectors = kTileColumns / kLanes;
// Along a row, sums move from float32 to float64 after this many elements.
constexpr int64_t kBlock = 64 * kLanes;

MXLITE_INLINE int64_t Smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// Stores `compute(offset)` over at least one vector. The last vector overlaps the one before it, so
// it is computed first, while an input that is also the output is still whole.
MXLITE_INLINE void Fill(float* to, int64_t length, const auto& compute) {
  const Floats last = compute(length - kLanes);
#pragma GCC unroll 2
  for (int64_t i = 0; i < length - kLanes; i += kLanes) Store(to + i, compute(i));
  Store(to + length - kLanes, last);
}

// Zeroes the lanes of a row's last vector that the vector before it covers too.
MXLITE_INLINE Floats WithoutOverlap(Floats last, int64_t length) {
  return FromBits(BitsOf(last) & ~FirstLanes(-length & (kLanes - 1)));
}

// Kahan's summation, whose error does not grow with the number of terms.
struct CompensatedSum {
  MXLITE_INLINE void Clear() { sum = excess = Floats{}; }
  MXLITE_INLINE void Add(Floats term) {
    const Floats adjusted = term - excess, next = sum + adjusted;
    excess = (next - sum) - adjusted;
    sum = next;
  }
  Floats sum, excess;
};

// Calls `use(i, exp(logit(i)))` for `i` from `begin` to `end`, which differ. A logit is at most 0,
// or NaN. Powers below about 1e-38, which are lost beside the peak's 1, become zero.
//
// Each step starts one power and finishes another, as a whole one is too long a chain for the
// processor to overlap: 6 to 14% faster (a million values, one thread, Zen 3).
MXLITE_INLINE void ForEachPower(int64_t begin, int64_t end, const auto& logit, const auto& use) {
  const auto start = [&](int64_t i) { return ReduceByLn2(AtLeast(logit(i), Splat(-88))); };
  const auto finish = [](ExpReduction x) {
    return ExpNearZero(x.remainder) * PowerOfTwo(x.exponent);
  };
  ExpReduction current = start(begin);
  for (int64_t i = begin + 1; i < end; ++i) {
    const ExpReduction next = start(i);
    use(i - 1, finish(current));
    current = next;
  }
  use(end - 1, finish(current));
}

// The peak may miss a NaN, which reaches the whole line through the sum.
template <bool kLogarithm>
struct Softmax {
  // Where the scale shrinks them, distances from the peak are halved first, so that none overflows.
  explicit Softmax(float scale)
      : sign((scale < 0 ? -1 : 1) * (scale * scale < 1 ? 0.5f : 1)), magnitude(scale / sign) {}

  // Scaling last keeps the peak's own logit at exactly zero, with or without fused multiply-add.
  MXLITE_INLINE Floats Logit(const float* x, Floats peak) const {
    return (Load(x) * sign - peak) * magnitude;
  }

  // Finds the peak.
  MXLITE_INLINE Floats Survey(const float* x, int64_t length) const {
    Floats peak = Load(x + length - kLanes) * sign, other = peak;
    int64_t i = 0;
    for (; i + 2 * kLanes < length; i += 2 * kLanes) {
      peak = AtLeast(peak, Load(x + i) * sign);
      other = AtLeast(other, Load(x + i + kLanes) * sign);
    }
    if (i + kLanes < length) peak = AtLeast(peak, Load(x + i) * sign);
    return Splat(FoldLanes<AtLeast>(AtLeast(peak, other)));
  }

  MXLITE_INLINE void Row(const float* x, float* y, int64_t length, Floats peak) const {
    const int64_t body = length - kLanes;
    const Floats last = ExpOfNegative(Logit(x + body, peak));
    Floats sums = WithoutOverlap(last, length);
    const int64_t vectors = (length - 1) / kLanes;
    double earlier = 0;
    for (int64_t done = 0; done < vectors; done += kBlock / kLanes) {
      if (done > 0) earlier += SumLanes(sums), sums = Floats{};
      ForEachPower(
          done, Smaller(done + kBlock / kLanes, vectors),
          [&](int64_t v) { return Logit(x + v * kLanes, peak); },
          [&](int64_t v, Floats power) {
            if constexpr (!kLogarithm) Store(y + v * kLanes, power);
            sums += power;
          });
    }
    const float sum = static_cast<float>(earlier) + SumLanes(sums);
    if constexpr (kLogarithm) {
      const Floats logarithm = Log(Splat(sum));
      Fill(y, length, [&](int64_t i) { return Logit(x + i, peak) - logarithm; });
    } else {
      const float share = 1 / sum;
      for (int64_t i = 0; i < body; i += kLanes) Store(y + i, Load(y + i) * share);
      Store(y + body, last * share);
    }
  }

  MXLITE_INLINE void Columns(const float* x, float* y, int64_t rows, int64_t stride,
                             int64_t vectors) const {
    Floats peaks[kTileVectors];
    CompensatedSum sums[kTileVectors];
    for (int64_t v = 0; v < vectors; ++v) peaks[v] = Load(x + v * kLanes) * sign, sums[v].Clear();
    for (int64_t row = stride; row < rows * stride; row += stride) {
      for (int64_t v = 0; v < vectors; ++v) {
        peaks[v] = AtLeast(peaks[v], Load(x + row + v * kLanes) * sign);
      }
    }
    for (int64_t row = 0; row < rows * stride; row += stride) {
      ForEachPower(
          0, vectors, [&](int64_t v) { return Logit(x + row + v * kLanes, peaks[v]); },
          [&](int64_t v, Floats power) {
            if constexpr (!kLogarithm) Store(y + row + v * kLanes, power);
            sums[v].Add(power);
          });
    }
    Floats factors[kTileVectors];
    for (int64_t v = 0; v < vectors; ++v) {
      factors[v] = kLogarithm ? Log(sums[v].sum) : 1 / sums[v].sum;
    }
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for (int64_t v = 0; v < vectors; ++v) {
        const int64_t at = row + v * kLanes;
        Store(y + at,
              kLogarithm ? Logit(x + at, peaks[v]) - factors[v] : Load(y + at) * factors[v]);
      }
    }
  }

  float sign, magnitude;
};

// Moments are taken about a pivot near the mean, and what remains of the mean is subtracted apart
// from it. A large mean then neither cancels in the variance nor rounds the result.
struct LayerNorm {
  struct Moments {
    float mean, variance;
  };

  // Whether squares neither overflowed nor underflowed on the way to this variance.
  MXLITE_INLINE static bool IsSafe(float variance) {
    return (variance > 1e-30f) & (variance < kInfinity);
  }

  // For the rare line whose variance is not safe.
  [[gnu::cold]] void InFloat64(const float* x, float* y, int64_t length, int64_t stride) const {
    const auto [mean, variance] = MomentsOf({length, stride, 1}, x);
    const double scale = 1 / __builtin_sqrt(variance + eps);
    for (int64_t i = 0; i < length; ++i) {
      y[i * stride] = static_cast<float>((x[i * stride] - mean) * scale * gamma[i] + beta[i]);
    }
  }

  MXLITE_INLINE Moments MomentsOfRow(const float* x, int64_t length, float pivot) const {
    const int64_t body = length - kLanes;
    Floats sums = WithoutOverlap(Load(x + body) - pivot, length), squares = sums * sums;
    double sum = 0, square = 0;
    int64_t i = 0;
    do {
      const int64_t end = Smaller(i + kBlock, body);
      for (; i + 3 * kLanes < end; i += 4 * kLanes) {
        const Floats a = Load(x + i) - pivot, b = Load(x + i + kLanes) - pivot;
        const Floats c = Load(x + i + 2 * kLanes) - pivot, d = Load(x + i + 3 * kLanes) - pivot;
        sums += (a + b) + (c + d);
        squares += a * a + b * b + c * c + d * d;
      }
      for (; i < end; i += kLanes) {
        const Floats a = Load(x + i) - pivot;
        sums += a, squares += a * a;
      }
      sum += SumLanes(sums), square += SumLanes(squares);
      sums = squares = Floats{};
    } while (i < body);
    const double mean = sum * share;
    return {static_cast<float>(mean), static_cast<float>(square * share - mean * mean)};
  }

  struct Standard {
    float pivot, mean, scale;  // The scale is zero if it is not safe.
  };

  MXLITE_INLINE Standard Survey(const float* x, int64_t length) const {
    float pivot = 0;
    Moments moments = MomentsOfRow(x, length, 0);
    for (int tries = 0; tries < 2 && !(moments.mean * moments.mean <= moments.variance); ++tries) {
      pivot += moments.mean;
      moments = MomentsOfRow(x, length, pivot);
    }
    const float variance = moments.variance + eps;
    return {pivot, moments.mean, IsSafe(variance) ? 1 / __builtin_sqrtf(variance) : 0};
  }

  MXLITE_INLINE void Row(const float* x, float* y, int64_t length, Standard standard) const {
    const float pivot = standard.pivot, scale = standard.scale, shift = standard.mean * scale;
    if (scale == 0) return InFloat64(x, y, length, 1);
    Fill(y, length, [&](int64_t i) {
      return ((Load(x + i) - pivot) * scale - shift) * Load(gamma + i) + Load(beta + i);
    });
  }

  MXLITE_INLINE void Columns(const float* x, float* y, int64_t rows, int64_t stride,
                             int64_t vectors) const {
    const float weight = static_cast<float>(share);
    Floats pivots[kTileVectors], means[kTileVectors];
    CompensatedSum sums[kTileVectors];
    for (int64_t v = 0; v < vectors; ++v) sums[v].Clear();
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for (int64_t v = 0; v < vectors; ++v) sums[v].Add(Load(x + row + v * kLanes));
    }
    for (int64_t v = 0; v < vectors; ++v) {
      pivots[v] = sums[v].sum * weight, means[v] = Floats{}, sums[v].Clear();
    }
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for (int64_t v = 0; v < vectors; ++v) {
        const Floats offset = Load(x + row + v * kLanes) - pivots[v];
        means[v] += offset;
        sums[v].Add(offset * offset);
      }
    }
    alignas(64) float scales[kTileColumns];
    for (int64_t v = 0; v < vectors; ++v) {
      means[v] *= weight;
      Store(scales + v * kLanes, sums[v].sum * weight - means[v] * means[v] + eps);
    }
    int unsafe = 0;
    for (int64_t i = 0; i < vectors * kLanes; ++i) {
      unsafe += !IsSafe(scales[i]);
      scales[i] = 1 / __builtin_sqrtf(scales[i]);
    }
    if (unsafe > 0) {
      for (int64_t i = 0; i < vectors * kLanes; ++i) InFloat64(x + i, y + i, rows, stride);
      return;
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float gain = gamma[row], bias = beta[row];
      for (int64_t v = 0; v < vectors; ++v) {
        const int64_t at = row * stride + v * kLanes;
        Store(y + at,
              (Load(x + at) - pivots[v] - means[v]) * Load(scales + v * kLanes) * gain + bias);
      }
    }
  }

  const float *gamma, *beta;
  float eps;
  double share;  // One over the length of a line.
};

// Divides a line by the root of `eps` plus its sum of squares.
struct L2Norm {
  // For the rare line whose squares are out of range.
  [[gnu::cold]] void InFloat64(const float* x, float* y, int64_t length, int64_t stride) const {
    double squares = 0;
    for (int64_t i = 0; i < length * stride; i += stride) squares += double{x[i]} * x[i];
    const double norm = __builtin_sqrt(squares + eps);
    for (int64_t i = 0; i < length * stride; i += stride) y[i] = static_cast<float>(x[i] / norm);
  }

  // Finds the scale, which is zero if it is not safe.
  MXLITE_INLINE float Survey(const float* x, int64_t length) const {
    const int64_t body = length - kLanes;
    const Floats last = WithoutOverlap(Load(x + body), length);
    Floats squares = last * last, others{};
    double total = eps;
    int64_t i = 0;
    do {
      const int64_t end = Smaller(i + kBlock, body);
      for (; i + kLanes < end; i += 2 * kLanes) {
        const Floats a = Load(x + i), b = Load(x + i + kLanes);
        squares += a * a, others += b * b;
      }
      for (; i < end; i += kLanes) squares += Load(x + i) * Load(x + i);
      total += SumLanes(squares + others);
      squares = others = Floats{};
    } while (i < body);
    const float rounded = static_cast<float>(total);
    return LayerNorm::IsSafe(rounded) ? 1 / __builtin_sqrtf(rounded) : 0;
  }

  MXLITE_INLINE void Row(const float* x, float* y, int64_t length, float scale) const {
    if (scale == 0) return InFloat64(x, y, length, 1);
    Fill(y, length, [&](int64_t i) { return Load(x + i) * scale; });
  }

  MXLITE_INLINE void Columns(const float* x, float* y, int64_t rows, int64_t stride,
                             int64_t vectors) const {
    CompensatedSum sums[kTileVectors];
    for (int64_t v = 0; v < vectors; ++v) sums[v].Clear();
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for (int64_t v = 0; v < vectors; ++v) {
        const Floats values = Load(x + row + v * kLanes);
        sums[v].Add(values * values);
      }
    }
    alignas(64) float scales[kTileColumns];
    for (int64_t v = 0; v < vectors; ++v) {
      Store(scales + v * kLanes, sums[v].sum + static_cast<float>(eps));
    }
    int unsafe = 0;
    for (int64_t i = 0; i < vectors * kLanes; ++i) {
      unsafe += !LayerNorm::IsSafe(scales[i]);
      scales[i] = 1 / __builtin_sqrtf(scales[i]);
    }
    if (unsafe > 0) {
      for (int64_t i = 0; i < vectors * kLanes; ++i) InFloat64(x + i, y + i, rows, stride);
      return;
    }
    for (int64_t row = 0; row < rows * stride; row += stride) {
      for (int64_t i = 0; i < vectors * kLanes; i += kLanes) {
        Store(y + row + i, Load(x + row + i) * Load(scales + i));
      }
    }
  }

  double eps;
};

// The kernel is passed by value, so that the compiler knows that no store changes it.
template <class Kernel>
[[gnu::noinline]] void RunRows(const Kernel kernel, const float* x, float* y, int64_t count,
                               int64_t length) {
  // Surveying a row ahead hides the latency of folding lanes and dividing: 7% of a LayerNorm of
  // 128x384 (one thread, Zen 3).
  auto current = decltype(kernel.Survey(x, length)){}, next = current;
  for (int64_t i = -1; i < count; ++i, current = next) {
    if (i + 1 < count) next = kernel.Survey(x + (i + 1) * length, length);
    if (i >= 0) kernel.Row(x + i * length, y + i * length, length, current);
  }
}

template <class Kernel>
[[gnu::noinline]] void RunColumns(const Kernel kernel, const float* x, float* y, int64_t rows,
                                  int64_t stride, int64_t vectors) {
  kernel.Columns(x, y, rows, stride, vectors);
}

// Lines shorter than a vector are put side by side, this many at a time.
constexpr int kBatch = 64;

template <class Kernel>
void RunShortLines(const Kernel& kernel, const Lines& lines, const int64_t* starts, int count) {
  alignas(64) float tile[kLanes][kBatch];
  const int vectors = DivideUp(count, kLanes);
  for (float* row : tile) Store(row + (vectors - 1) * kLanes, Floats{});
  for (int64_t row = 0; row < lines.extent; ++row) {
    const float* x = lines.from + row * lines.inner;
    for (int i = 0; i < count; ++i) tile[row][i] = x[starts[i]];
  }
  RunColumns(kernel, tile[0], tile[0], lines.extent, kBatch, vectors);
  for (int64_t row = 0; row < lines.extent; ++row) {
    float* y = lines.to + row * lines.inner;
    for (int i = 0; i < count; ++i) y[starts[i]] = tile[row][i];
  }
}

template <class Kernel>
void ForEachLine(const Kernel& kernel, const Lines& lines) {
  const int64_t extent = lines.extent, inner = lines.inner, begin = lines.begin, end = lines.end;
  const float* x = lines.from;
  float *y = lines.to, *spare = lines.spare;
  if (inner == 1 && extent >= kLanes) {
    return RunRows(kernel, x + begin * extent, y + begin * extent, end - begin, extent);
  }
  int64_t starts[kBatch];
  int waiting = 0;
  const auto run_alone = [&](int64_t start) {
    if (extent >= kLanes) {
      for (int64_t i = 0; i < extent; ++i) spare[i] = x[start + i * inner];
      RunRows(kernel, spare, spare, 1, extent);
      for (int64_t i = 0; i < extent; ++i) y[start + i * inner] = spare[i];
    } else {
      starts[waiting++] = start;
      if (waiting == kBatch) RunShortLines(kernel, lines, starts, kBatch), waiting = 0;
    }
  };
  if (inner == 1) {
    for (int64_t line = begin; line < end; ++line) run_alone(line * extent);
  } else {
    for (int64_t first = begin - begin % inner; first < end; first += inner) {
      int64_t start = first * extent + (begin > first ? begin - first : 0);
      const int64_t stop = first * extent + Smaller(inner, end - first);
      while (stop - start >= kLanes) {
        const int64_t vectors = Smaller(stop - start, kTileColumns) / kLanes;
        RunColumns(kernel, x + start, y + start, extent, inner, vectors);
        start += vectors * kLanes;
      }
      while (start < stop) run_alone(start++);
    }
  }
  if (waiting > 0) RunShortLines(kernel, lines, starts, waiting);
}

template <bool kLogarithm>
void SoftmaxLines(const Lines& lines, float scale) {
  ForEachLine(Softmax<kLogarithm>(scale), lines);
}

void LayerNormLines(const Lines& lines, const float* gamma, const float* beta, float eps) {
  ForEachLine(LayerNorm{gamma, beta, eps, 1.0 / lines.extent}, lines);
}

void L2NormLines(const Lines& lines, double eps) { ForEachLine(L2Norm{eps}, lines); }

void BatchNormRuns(Coefficients coefficients, int64_t count, int64_t length, const float* from,
                   float* to) {
  const int64_t period = coefficients.period, step = period == 1 ? length : period;
  for (int64_t run = 0; run < count; ++run) {
    const float* means = coefficients.values + run * 3 * period;
    const float *scales = means + period, *betas = scales + period;
    for (int64_t done = 0; done < length; done += step) {
      const float* x = from + run * length + done;
      float* y = to + run * length + done;
      const int64_t size = Smaller(step, length - done);
      if (size < kLanes) {
        for (int64_t i = 0; i < size; ++i) {
          const int64_t at = period == 1 ? 0 : i;
          y[i] = (x[i] - means[at]) * scales[at] + betas[at];
        }
      } else if (period == 1) {
        const float mean = *means, scale = *scales, beta = *betas;
        Fill(y, size, [&](int64_t i) { return (Load(x + i) - mean) * scale + beta; });
      } else {
        Fill(y, size, [&](int64_t i) {
          return (Load(x + i) - Load(means + i)) * Load(scales + i) + Load(betas + i);
        });
      }
    }
  }
}

}  // namespace

template <>
const NormalizeLoops& TableFor<NormalizeLoops, kIsa>() {
  static constexpr NormalizeLoops kLoops{SoftmaxLines<false>, SoftmaxLines<true>, LayerNormLines,
                                         BatchNormRuns, L2NormLines};
  return kLoops;
}

}  // namespace mxlite::native

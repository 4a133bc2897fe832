// Each transform applies a one-dimensional rule down the columns and then along the rows, to a
// vector of channels at a time.
#include "native/products/winograd_loops.h"

#include "native/products/finish.h"

namespace mxlite::native {
namespace {

// Evaluates at 0, 1, -1 and infinity.
struct Tile2 {
  static constexpr int kTile = 2, kSide = 4;

  MXLITE_INLINE static void Filter(const Floats (&g)[3], Floats (&u)[kSide]) {
    u[0] = g[0];
    u[1] = (g[0] + g[2] + g[1]) * 0.5f;
    u[2] = (g[0] + g[2] - g[1]) * 0.5f;
    u[3] = g[2];
  }
  MXLITE_INLINE static void Input(const Floats (&d)[kSide], Floats (&v)[kSide]) {
    v[0] = d[0] - d[2];
    v[1] = d[2] + d[1];
    v[2] = d[2] - d[1];
    v[3] = d[3] - d[1];
  }
  MXLITE_INLINE static void Output(const Floats (&m)[kSide], Floats (&y)[kTile]) {
    y[0] = m[0] + m[1] + m[2];
    y[1] = m[1] - m[2] + m[3];
  }
  MXLITE_INLINE static void OutputGradient(const Floats (&y)[kTile], Floats (&m)[kSide]) {
    m[0] = y[0];
    m[1] = y[0] + y[1];
    m[2] = y[0] - y[1];
    m[3] = y[1];
  }
  MXLITE_INLINE static void FilterGradient(const Floats (&u)[kSide], Floats (&g)[3]) {
    const Floats even = (u[1] + u[2]) * 0.5f;
    g[0] = u[0] + even;
    g[1] = (u[1] - u[2]) * 0.5f;
    g[2] = u[3] + even;
  }
};

// Evaluates at 0, a, -a, b, -b and infinity. Points that are near reciprocals keep the powers of
// both close to 1, and so lose less to rounding than the textbook's 1 and 2.
struct Tile4 {
  static constexpr int kTile = 4, kSide = 6;
  static constexpr float a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;
  static constexpr float kNearA = 1 / (2 * aa * (aa - bb)), kNearB = 1 / (2 * bb * (bb - aa));

  MXLITE_INLINE static void Filter(const Floats (&g)[3], Floats (&u)[kSide]) {
    const Floats even_a = g[0] + g[2] * aa, even_b = g[0] + g[2] * bb;
    u[0] = g[0] * (1 / (aa * bb));
    u[1] = (even_a + g[1] * a) * kNearA;
    u[2] = (even_a - g[1] * a) * kNearA;
    u[3] = (even_b + g[1] * b) * kNearB;
    u[4] = (even_b - g[1] * b) * kNearB;
    u[5] = g[2];
  }
  MXLITE_INLINE static void Input(const Floats (&d)[kSide], Floats (&v)[kSide]) {
    const Floats even_a = d[4] - d[2] * bb, odd_a = d[3] - d[1] * bb;
    const Floats even_b = d[4] - d[2] * aa, odd_b = d[3] - d[1] * aa;
    v[0] = d[4] - d[2] * (aa + bb) + d[0] * (aa * bb);
    v[1] = even_a + odd_a * a;
    v[2] = even_a - odd_a * a;
    v[3] = even_b + odd_b * b;
    v[4] = even_b - odd_b * b;
    v[5] = d[5] - d[3] * (aa + bb) + d[1] * (aa * bb);
  }
  MXLITE_INLINE static void Output(const Floats (&m)[kSide], Floats (&y)[kTile]) {
    const Floats even_a = m[1] + m[2], odd_a = m[1] - m[2];
    const Floats even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = odd_a * a + odd_b * b;
    y[2] = even_a * aa + even_b * bb;
    y[3] = m[5] + odd_a * (a * aa) + odd_b * (b * bb);
  }
  MXLITE_INLINE static void OutputGradient(const Floats (&y)[kTile], Floats (&m)[kSide]) {
    const Floats even_a = y[0] + y[2] * aa, odd_a = y[1] + y[3] * aa;
    const Floats even_b = y[0] + y[2] * bb, odd_b = y[1] + y[3] * bb;
    m[0] = y[0];
    m[1] = even_a + odd_a * a;
    m[2] = even_a - odd_a * a;
    m[3] = even_b + odd_b * b;
    m[4] = even_b - odd_b * b;
    m[5] = y[3];
  }
  MXLITE_INLINE static void FilterGradient(const Floats (&u)[kSide], Floats (&g)[3]) {
    const Floats even_a = (u[1] + u[2]) * kNearA, even_b = (u[3] + u[4]) * kNearB;
    g[0] = u[0] * (1 / (aa * bb)) + even_a + even_b;
    g[1] = (u[1] - u[2]) * (kNearA * a) + (u[3] - u[4]) * (kNearB * b);
    g[2] = u[5] + even_a * aa + even_b * bb;
  }
};

// Calls `load(row, column)` for a square of kFrom, and `store(row, values)` for one of kTo.
template <int kFrom, int kTo, auto kRule, class LoadAt, class StoreRow>
MXLITE_INLINE void TransformSquare(const LoadAt& load, const StoreRow& store) {
  Floats half[kTo][kFrom];
  MXLITE_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    Floats from[kFrom], to[kTo];
    MXLITE_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = load(row, column);
    kRule(from, to);
    MXLITE_UNROLL
    for (int row = 0; row < kTo; ++row) half[row][column] = to[row];
  }
  MXLITE_UNROLL
  for (int row = 0; row < kTo; ++row) {
    Floats to[kTo];
    kRule(half[row], to);
    store(row, to);
  }
}

template <int kSide>
MXLITE_INLINE auto IntoPlanes(float* planes, int64_t plane_stride) {
  return [=](int, const Floats(&values)[kSide]) mutable __attribute__((always_inline)) {
    MXLITE_UNROLL
    for (int column = 0; column < kSide; ++column, planes += plane_stride) {
      Store(planes, values[column]);
      asm("" : "+r"(planes));  // Or GCC would keep every plane's offset on the stack.
    }
  };
}

// The last vector overlaps its neighbour, which then is computed twice with the same result.
template <class Body>
MXLITE_INLINE void ForEachVector(int64_t count, const Body& body) {
  for (int64_t next = 0; next < count; next += kLanes) {
    body(next + kLanes <= count ? next : count - kLanes);
  }
}

template <class Rule>
void TransformFilter(float* planes, int64_t plane_stride, const float* taps, int64_t width) {
  for (int64_t at = 0; at < width; at += kLanes) {
    auto store = IntoPlanes<Rule::kSide>(planes + at, plane_stride);
    TransformSquare<3, Rule::kSide, Rule::Filter>(
        [&](int row, int column) { return Load(taps + (row * 3 + column) * width + at); },
        [&](int row, const auto& values) { store(row, values); });
  }
}

template <class Rule>
void TransformInput(float* planes, int64_t plane_stride, const float* const* patch,
                    int64_t channels) {
  constexpr int kSide = Rule::kSide;
  ForEachVector(channels, [&](int64_t at) {
    auto store = IntoPlanes<kSide>(planes + at, plane_stride);
    TransformSquare<kSide, kSide, Rule::Input>(
        [&](int row, int column) { return Load(patch[row * kSide + column] + at); },
        [&](int row, const auto& values) { store(row, values); });
  });
}

template <class Rule>
bool TransformOutput(float* const* pixels, const float* const* residuals, const float* planes,
                     int64_t plane_stride, int64_t first_channel, int64_t count,
                     const Epilogue& given) {
  constexpr int kSide = Rule::kSide, kTile = Rule::kTile;
  const Epilogue epilogue = given;  // A copy, which the stores cannot alias.
  Floats poison{};                  // Stays 0 until it meets an infinity or a NaN.
  ForEachVector(count, [&](int64_t at) {
    const int64_t channel = first_channel + at;
    TransformSquare<kSide, kTile, Rule::Output>(
        [&](int row, int column) {
          return Load(planes + (row * kSide + column) * plane_stride + at);
        },
        [&](int row, const Floats(&values)[kTile]) __attribute__((always_inline)) {
          Floats sums[kTile][1], total = values[0];
          for (int column = 0; column < kTile; ++column) sums[column][0] = values[column];
          for (int column = 1; column < kTile; ++column) total += values[column];
          poison += total * 0;
          Finish(sums, epilogue, channel, residuals,
                 [&](int column, int) { return Load(residuals[row * kTile + column] + channel); });
          for (int column = 0; column < kTile; ++column) {
            Store(pixels[row * kTile + column] + channel, sums[column][0]);
          }
        });
  });
  return SumLanes(poison) == 0;
}

template <class Rule>
void TransformOutputGradient(float* planes, int64_t plane_stride, const float* const* pixels,
                             int64_t first_channel, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t lanes = count - at < kLanes ? count - at : kLanes;
    auto store = IntoPlanes<Rule::kSide>(planes + at, plane_stride);
    TransformSquare<Rule::kTile, Rule::kSide, Rule::OutputGradient>(
        [&](int row, int column) {
          return LoadFirst(pixels[row * Rule::kTile + column] + first_channel + at, lanes);
        },
        [&](int row, const auto& values) { store(row, values); });
  }
}

template <class Rule>
bool TransformFilterGradient(float* taps, int64_t tap_stride, const float* planes,
                             int64_t plane_stride, int64_t width) {
  Floats poison{};
  for (int64_t at = 0; at < width; at += kLanes) {
    auto store = IntoPlanes<3>(taps + at, tap_stride);
    TransformSquare<Rule::kSide, 3, Rule::FilterGradient>(
        [&](int row, int column) {
          return Load(planes + (row * Rule::kSide + column) * plane_stride + at);
        },
        [&](int row, const Floats(&values)[3]) {
          poison += (values[0] + values[1] + values[2]) * 0;
          store(row, values);
        });
  }
  return SumLanes(poison) == 0;
}

// One of the values of Tile4::Filter, but for its factor in kFilterScales.
template <int kPoint>
MXLITE_INLINE Floats UnscaledFilter(Floats first, Floats second, Floats third) {
  constexpr float x = kPoint <= 2 ? Tile4::a : Tile4::b;
  if constexpr (kPoint == 0 || kPoint == 5) return kPoint == 0 ? first : third;
  const Floats even = first + third * (x * x);
  return kPoint % 2 ? even + second * x : even - second * x;
}

constexpr float kFilterScales[] = {
    1 / (Tile4::aa * Tile4::bb), Tile4::kNearA, Tile4::kNearA, Tile4::kNearB, Tile4::kNearB, 1};
// Their sums at a row of points take 24 of AVX-512's registers.
constexpr int kGroupTiles = 4;

// Fetches the next channels' taps, a little for each channel of each pass over these.
struct Fetch {
  const char* address;
  int64_t step;
};

template <int kTiles, int kRow>
[[gnu::noinline]] void MultiplyRow(const TapProduct& part, int64_t channels, bool accumulates,
                                   Fetch& fetch) {
  constexpr int kSide = Tile4::kSide;
  Floats sums[kSide][kTiles] = {};
  const float* inputs = part.inputs + kRow * kSide * TapProduct::kChunk;
  const char* ahead = fetch.address;
  const int64_t step = fetch.step;
  for (const float *taps = part.taps, *end = taps + channels * 9 * kLanes; taps != end;
       taps += 9 * kLanes) {
    __builtin_prefetch(ahead, 0, 2), __builtin_prefetch(ahead + kVectorBytes, 0, 2);
    ahead += step;
    Floats half[3];
    MXLITE_UNROLL
    for (int column = 0; column < 3; ++column) {
      const float* tap = taps + column * kLanes;
      half[column] =
          UnscaledFilter<kRow>(Load(tap), Load(tap + 3 * kLanes), Load(tap + 6 * kLanes));
    }
    const auto add = [&]<int kColumn>() __attribute__((always_inline)) {
      const Floats weight = UnscaledFilter<kColumn>(half[0], half[1], half[2]);
      MXLITE_UNROLL
      for (int tile = 0; tile < kTiles; ++tile)
        sums[kColumn][tile] +=
            weight * inputs[tile * TapProduct::kTileFloats + kColumn * TapProduct::kChunk];
    };
    [&]<int... kColumn>(std::integer_sequence<int, kColumn...>) __attribute__((always_inline)) {
      (add.template operator()<kColumn>(), ...);
    }(std::integer_sequence<int, 0, 5, 1, 2, 3, 4>{});
    ++inputs;
  }
  fetch.address = ahead;
  const int64_t sum_stride = part.sum_stride, sum_row = part.sum_row;
  float* plane = part.sums + kRow * kSide * sum_stride;
  MXLITE_UNROLL
  for (int column = 0; column < kSide; ++column, plane += sum_stride) {
    asm("" : "+r"(plane));
    MXLITE_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) {
      float* to = plane + tile * sum_row;
      const Floats sum = sums[column][tile] * (kFilterScales[kRow] * kFilterScales[column]);
      Store(to, accumulates ? sum + Load(to) : sum);
    }
  }
}

template <int kTiles>
void MultiplyGroup(const TapProduct& part, int64_t channels, bool accumulates, Fetch& fetch) {
  [&]<int... kRow>(std::integer_sequence<int, kRow...>) {
    (MultiplyRow<kTiles, kRow>(part, channels, accumulates, fetch), ...);
  }(std::make_integer_sequence<int, Tile4::kSide>{});
}

void MultiplyTaps(const TapProduct& product) {
  static constexpr decltype(&MultiplyGroup<1>) kBySize[] = {MultiplyGroup<1>, MultiplyGroup<2>,
                                                            MultiplyGroup<3>, MultiplyGroup<4>};
  constexpr int64_t kChunk = TapProduct::kChunk;
  const int32_t tiles = static_cast<int32_t>(product.tiles),
                groups = (tiles + kGroupTiles - 1) / kGroupTiles;
  const int64_t step = 9 * kVectorBytes / (Tile4::kSide * groups);
  for (int64_t first = 0; first < product.channels; first += kChunk) {
    const int64_t rest = product.channels - first, channels = rest < kChunk ? rest : kChunk;
    TapProduct part = product;
    part.taps += first * 9 * kLanes, part.inputs += first / kChunk * product.chunk_stride;
    Fetch fetch{reinterpret_cast<const char*>(part.taps) + kChunk * 9 * kVectorBytes, step};
    for (int32_t group = 0; group < groups; ++group) {
      const int32_t size = (tiles + group) / groups;
      kBySize[size - 1](part, channels, first > 0, fetch);
      part.inputs += size * TapProduct::kTileFloats, part.sums += size * product.sum_row;
    }
  }
}

template <class Rule>
constexpr WinogradTransforms kTransforms{TransformFilter<Rule>, TransformInput<Rule>,
                                         TransformOutput<Rule>, TransformOutputGradient<Rule>,
                                         TransformFilterGradient<Rule>};

}  // namespace

template <>
const WinogradLoops& TableFor<WinogradLoops, kIsa>() {
  static constexpr WinogradLoops kLoops{kTransforms<Tile2>, kTransforms<Tile4>, MultiplyTaps};
  return kLoops;
}

}  // namespace mxlite::native

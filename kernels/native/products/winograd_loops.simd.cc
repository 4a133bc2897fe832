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

template <class Rule>
constexpr WinogradTransforms kTransforms{TransformFilter<Rule>, TransformInput<Rule>,
                                         TransformOutput<Rule>, TransformOutputGradient<Rule>,
                                         TransformFilterGradient<Rule>};

}  // namespace

template <>
const WinogradLoops& TableFor<WinogradLoops, kIsa>() {
  static constexpr WinogradLoops kLoops{kTransforms<Tile2>, kTransforms<Tile4>};
  return kLoops;
}

}  // namespace mxlite::native

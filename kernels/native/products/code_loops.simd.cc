// No loop here multiplies and then adds, so all instruction sets round alike.
#include "native/products/code_loops.h"

#include "native/products/code_vectors.h"
#include "native/products/finish.h"

namespace mxlite::native {
namespace {

template <class V>
MXLITE_INLINE V Greatest(V a, V b) {
  return a > b ? a : b;
}

template <class V>
MXLITE_INLINE Floats GreatestBits(Floats a, Floats b) {
  return reinterpret_cast<Floats>(Greatest(reinterpret_cast<V>(a), reinterpret_cast<V>(b)));
}

void Measure(Extremes* extremes, const float* row, int64_t stride, int64_t count, int64_t length) {
  for (; count > 0; --count, row += stride) {
    Floats as_signed{}, as_unsigned{};
    const auto take = [&](Floats values) {
      as_signed = GreatestBits<Ints>(as_signed, values);
      as_unsigned = GreatestBits<Unsigneds>(as_unsigned, values);
    };
    int64_t at = 0;
#pragma GCC unroll 4
    for (; at + kLanes <= length; at += kLanes) take(Load(row + at));
    if (at < length) take(LoadFirst(row + at, length - at));
    *extremes++ = {__builtin_bit_cast(int32_t, FoldLanes<GreatestBits<Ints>>(as_signed)),
                   __builtin_bit_cast(uint32_t, FoldLanes<GreatestBits<Unsigneds>>(as_unsigned))};
  }
}

void RoundColumns(float* panel, int64_t rows, int64_t width, bool is_integer, float* scales,
                  int32_t* sums) {
  for (int64_t column = 0; column < width; column += kLanes) {
    float *const first = panel + column, *const end = panel + rows * width;
    Floats peak = Splat(is_integer ? 127 : 1e-35f);  // So that 127 over it is finite.
    for (float* at = first; !is_integer && at < end; at += width)
      peak = GreatestBits<Ints>(peak, Abs(Load(at)));
    const Floats factor = 127 / peak;
    const Ints is_finite = peak < kInfinity;
    Ints sum{};
    for (float* at = first; at < end; at += width) {
      const Ints codes = Nearest(Load(at) * factor) & is_finite;
      Store(at, ToFloats(codes));
      sum += codes;
    }
    Store(scales + column, FromBits(BitsOf(peak / 127) | ~is_finite));
    StoreAs(sums + column, sum);
  }
}

void Widen(float* to, const uint8_t* codes, int64_t count, uint8_t flip, int32_t zero) {
  for (int64_t at = 0; at < count; at += kLanes)
    StoreUpTo(to + at, ToFloats((LoadCodes(codes + at, count - at) ^ flip) - zero), count - at);
}

void NarrowRow(uint8_t* codes, const float* from, int64_t count, int32_t zero) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const Unsigneds steps = reinterpret_cast<Unsigneds>(Nearest(LoadUpTo(from + at, count - at)));
    StoreCodes(codes + at, reinterpret_cast<Ints>(steps + zero), count - at);
  }
}

template <class V>
MXLITE_INLINE void Spread(V& a, V& b, V& c, V& d) {
  const V sum = b + c;
  a -= c, d = b - d, c -= b, b = sum;
}

void SpreadTile(float* planes, int64_t plane_stride, const float* pixels, int64_t line_stride,
                int64_t words) {
  using Pairs = Vector<uint16_t>;
  for (int64_t at = 0; at < words; at += kLanes) {
    Pairs tile[4][4];
    MXLITE_UNROLL
    for (int y = 0; y < 4; ++y) {
      MXLITE_UNROLL
      for (int x = 0; x < 4; ++x)
        tile[y][x] = reinterpret_cast<Pairs>(
            LoadUpTo(pixels + y * line_stride + x * words + at, words - at));
      Spread(tile[y][0], tile[y][1], tile[y][2], tile[y][3]);
    }
    MXLITE_UNROLL
    for (int x = 0; x < 4; ++x) {
      Spread(tile[0][x], tile[1][x], tile[2][x], tile[3][x]);
      MXLITE_UNROLL
      for (int y = 0; y < 4; ++y)
        StoreUpTo(planes + (4 * y + x) * plane_stride + at, reinterpret_cast<Floats>(tile[y][x]),
                  words - at);
    }
  }
}

// What wraps round on the way comes back, as the results fit.
void GatherTile(float* pixels, int64_t line_stride, int64_t pixel_stride, const float* planes,
                int64_t plane_stride, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    Unsigneds halves[2][4];
    MXLITE_UNROLL
    for (int y = 0; y < 4; ++y) {
      const auto point = [&](int x) {
        return LoadAs<Unsigneds>(planes + (4 * y + x) * plane_stride + at);
      };
      halves[0][y] = point(0) + point(1) + point(2), halves[1][y] = point(1) - point(2) - point(3);
    }
    MXLITE_UNROLL
    for (int x = 0; x < 2; ++x) {
      const auto& [a, b, c, d] = halves[x];
      StoreAs(pixels + x * pixel_stride + at, reinterpret_cast<Ints>(a + b + c) >> 2);
      StoreAs(pixels + x * pixel_stride + at + line_stride, reinterpret_cast<Ints>(b - c - d) >> 2);
    }
  }
}

}  // namespace

template <>
const CodeLoops& TableFor<CodeLoops, kIsa>() {
  static constexpr CodeLoops kLoops{Measure,   RoundColumns, Widen,
                                    NarrowRow, SpreadTile,   GatherTile};
  return kLoops;
}

}  // namespace mxlite::native

// Trigonometric functions and their inverses on vectors, by the rules of native/math.h.
#pragma once

#include <cmath>

#include "native/pointwise/exponentials.h"

namespace mxlite::native {
namespace {

// pi / 2 as sums. Each part in float64 has 33 bits, so its product with a count of quarters is
// exact.
constexpr float kQuarterTurn[] = {0x1.921fb6p+0f, -0x1.777a5cp-25f, -0x1.ee59dap-50f};
constexpr double kDoubleQuarterTurn[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                         0x1.b839a252049c1p-104};

// The largest angle that ReduceByQuarters takes.
template <class T>
constexpr T kLargestReduced = sizeof(T) == 4 ? 0x1p17 : 0x1p20;

// An angle of `remainder + tail` and some quarter turns, where |remainder| is up to about pi / 4.
template <class V>
struct Angle {
  MaskOf<V> quarters;  // Only the low bits count.
  V remainder, tail;
};

MXLITE_INLINE Angle<Doubles> ReduceByQuarters(Doubles a) {
  const Doubles shifted = a * 0.6366197723675814 + kDoubleRounder, whole = shifted - kDoubleRounder;
  const Doubles first = a - whole * kDoubleQuarterTurn[0], step = whole * kDoubleQuarterTurn[1];
  const Doubles second = first - step, rest = first - second - step - whole * kDoubleQuarterTurn[2];
  const Doubles third = second + rest;
  return {AsBits(shifted), third, second - third + rest - whole * kDoubleQuarterTurn[3]};
}

MXLITE_INLINE Angle<Floats> ReduceByQuarters(Floats a) {
  const Floats shifted = a * 0.63661977f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
  Floats remainder = a;
  if constexpr (kHasFma) {
    for (float part : kQuarterTurn) remainder = Fma(whole, Splat(-part), remainder);
  } else {
    const auto reduce = [](Doubles x, Doubles count) {
      return x - count * kDoubleQuarterTurn[0] -
             count * (kDoubleQuarterTurn[1] + kDoubleQuarterTurn[2]);
    };
    remainder = InFloat64(reduce, a, whole);
  }
  return {BitsOf(shifted), remainder, Floats{}};
}

MXLITE_INLINE Floats SinOfRemainder(const Angle<Floats>& angle) {
  const Floats r = angle.remainder, z = r * r;
  return r + r * z * Polynomial(z, -0.16666654f, 0.008332105f, -0.00019507612f);
}

MXLITE_INLINE Floats CosOfRemainder(const Angle<Floats>& angle) {
  return Polynomial(angle.remainder * angle.remainder, 1.0f, -0.5f, 0.041666646f, -0.0013887301f,
                    2.4430665e-05f);
}

MXLITE_INLINE Doubles SinOfRemainder(const Angle<Doubles>& angle) {
  const Doubles r = angle.remainder, z = r * r;
  const Doubles curve =
      Polynomial(z, -0.16666666666666632, 0.008333333333322488, -0.00019841269829855065,
                 2.7557313705646442e-06, -2.5050759973378863e-08, 1.5896890828295252e-10);
  return r + (r * z * curve + angle.tail);
}

MXLITE_INLINE Doubles CosOfRemainder(const Angle<Doubles>& angle) {
  const Doubles r = angle.remainder, z = r * r;
  const Doubles curve =
      Polynomial(z, 0.0416666666666666, -0.001388888888887447, 2.480158728966691e-05,
                 -2.755731439926768e-07, 2.0875728994652056e-09, -1.1359917355532356e-11);
  return 1 + ((z * z * curve - r * angle.tail) - 0.5 * z);
}

template <class V>
MXLITE_INLINE V SinOf(const Angle<V>& angle) {
  const V size = (angle.quarters & 1) != 0 ? CosOfRemainder(angle) : SinOfRemainder(angle);
  return NegatedBy(size, angle.quarters << (8 * sizeof(ElementOf<V>) - 2));
}

template <class V>
MXLITE_INLINE V CosOf(Angle<V> angle) {
  angle.quarters = (angle.quarters & 3) + 1;
  return SinOf(angle);
}

template <double (*Function)(double), class V>
[[gnu::noinline]] V HugeLanesFromLibm(V result, V x) {
  for (int lane = 0; lane < kWidth<ElementOf<V>>; ++lane) {
    if (__builtin_fabs(x[lane]) > kLargestReduced<ElementOf<V>>) result[lane] = Function(x[lane]);
  }
  return result;
}

// Huge angles are rare, and need hundreds of digits of pi, which the C library has.
template <double (*Function)(double), class V>
MXLITE_INLINE V WithHugeAngles(V result, V x) {
  if (!Any(Magnitude(x) > kLargestReduced<ElementOf<V>>)) [[likely]]
    return result;
  return HugeLanesFromLibm<Function>(result, x);
}

template <class V>
MXLITE_INLINE V Sin(V x) {
  return WithHugeAngles<::sin>(NegatedBy(SinOf(ReduceByQuarters(Magnitude(x))), AsBits(x)), x);
}

template <class V>
MXLITE_INLINE V Cos(V x) {
  return WithHugeAngles<::cos>(CosOf(ReduceByQuarters(Magnitude(x))), x);
}

MXLITE_INLINE Floats Tan(Floats x) {
  const Angle<Floats> angle = ReduceByQuarters(Abs(x));
  const Floats r = angle.remainder, z = r * r;
  const Floats near = r + r * z *
                              Polynomial(z, 0.33333108f, 0.13340013f, 0.053314466f, 0.024765288f,
                                         0.002595865f, 0.009688936f);
  return WithHugeAngles<::tan>(NegatedBy((angle.quarters & 1) != 0 ? -1 / near : near, BitsOf(x)),
                               x);
}

// `quarters` * pi / 2 + x
MXLITE_INLINE Floats PlusQuarters(Floats x, float quarters) {
  return quarters * kQuarterTurn[0] + (quarters * kQuarterTurn[1] + x);
}

// asin(a) up to a half. Beyond that it is acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
MXLITE_INLINE Floats ReducedAsin(Floats a) {
  const Floats z = a > 0.5f ? 0.5f - 0.5f * a : a * a, s = a > 0.5f ? SquareRoot(z) : a;
  return s +
         s * z * Polynomial(z, 0.16666754f, 0.07495253f, 0.04547591f, 0.024152815f, 0.042210512f);
}

MXLITE_INLINE Floats Asin(Floats x) {
  const Floats a = Abs(x), angle = ReducedAsin(a);
  return CopySign(a > 0.5f ? PlusQuarters(-2 * angle, 1) : angle, x);
}

MXLITE_INLINE Floats Acos(Floats x) {
  const Floats a = Abs(x), angle = ReducedAsin(a);
  const Floats outer = x < 0 ? PlusQuarters(-2 * angle, 2) : 2 * angle;
  return a > 0.5f ? outer : PlusQuarters(-CopySign(angle, x), 1);
}

// atan(ratio), or atan(1 / ratio) where it `is_steep`, for a ratio from 0 to 1.
MXLITE_INLINE Floats AtanOfRatio(Floats ratio, Ints is_steep) {
  const Floats z = ratio * ratio;
  const Floats angle =
      ratio + ratio * z *
                  Polynomial(z, -0.33333167f, 0.19994147f, -0.14214285f, 0.10679223f, -0.07581154f,
                             0.04356009f, -0.016585084f, 0.002975537f);
  return is_steep ? PlusQuarters(-angle, 1) : angle;
}

MXLITE_INLINE Floats Atan(Floats x) {
  const Floats a = Abs(x);
  return CopySign(AtanOfRatio(a > 1 ? 1 / a : a, a > 1), x);
}

MXLITE_INLINE Floats Atan2(Floats y, Floats x) {
  const Floats rise = Abs(y), run = Abs(x);
  const Ints is_steep = rise > run;
  // Equal sides may be zeros or infinities, which have no quotient.
  const Floats ratio = rise == run ? (run == 0 ? Floats{} : Splat(1))
                                   : (is_steep ? run : rise) / (is_steep ? rise : run);
  const Floats angle = AtanOfRatio(ratio, is_steep);
  return CopySign(BitsOf(x) < 0 ? PlusQuarters(-angle, 2) : angle, y);
}

}  // namespace
}  // namespace mxlite::native

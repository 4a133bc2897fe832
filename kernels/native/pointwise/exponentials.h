// Exponentials, logarithms and hyperbolic functions that native/math.h lacks, and whose rules they
// follow. Those of float64 are within 1.5 ulp, but for Sigmoid, which is within 2.5.
#pragma once

#include "native/math.h"
#include "native/pointwise/lanes.h"

namespace mxlite::native {
namespace {

using Words = Vector<uint64_t>;

// x = 2^exponent * mantissa, where the mantissa lies between sqrt(1/2) and sqrt(2).
template <class V>
struct LogReduction {
  V exponent, mantissa;
};

// For positive finite x.
MXLITE_INLINE LogReduction<Floats> ReduceToMantissa(Floats x) {
  const Ints is_subnormal = x < 0x1p-126f;
  const Ints bits = BitsOf(Abs(is_subnormal ? x * 0x1p23f : x));
  const Ints shift = (bits - BitsOf(Splat(0.70710678f))) >> 23;
  return {__builtin_convertvector(shift + (is_subnormal & -23), Floats),
          FromBits(bits - (shift << 23))};
}

MXLITE_INLINE Floats Log2(Floats x) {
  const auto [exponent, mantissa] = ReduceToMantissa(x);
  return WithLogLimits(exponent + LogOfNormal(mantissa, Ints{}, -Floats{}) * 1.44269504f, x);
}

MXLITE_INLINE Floats Log10(Floats x) {
  constexpr float kHigh = 0x1.344p-2f, kLow = 0x1.3509f8p-18f;  // Their sum is log10(2).
  const auto [exponent, mantissa] = ReduceToMantissa(x);
  const Floats small = LogOfNormal(mantissa, Ints{}, -Floats{}) * 0.434294482f + exponent * kLow;
  return WithLogLimits(exponent * kHigh + small, x);
}

// exp(a) / 2, for a >= 0. It is finite a little beyond exp.
MXLITE_INLINE Floats HalfExp(Floats a) {
  const auto [exponent, remainder] = ReduceByLn2(AtMost(a, Splat(90)));
  return TimesPowerOfTwo(Expm1NearZero(remainder) + 1, exponent - 1);
}

MXLITE_INLINE Floats Sinh(Floats x) {
  const Floats a = Abs(x), square = a * a, half = HalfExp(a);
  const Floats near =
      a + a * square * Polynomial(square, 0.16666718f, 0.008330223f, 0.00020376634f);
  return CopySign(a < 1 ? near : half - 0.25f / half, x);
}

MXLITE_INLINE Floats Cosh(Floats x) {
  const Floats half = HalfExp(Abs(x));
  return half + 0.25f / half;
}

// log(1 + excess), or log(2 * a) where `a` is so large that they agree and `excess` may overflow.
MXLITE_INLINE Floats InverseHyperbolic(Floats a, Floats excess) {
  const Ints is_large = a > 0x1p26f;
  const Floats addend = is_large ? a : excess, sum = addend + 1;
  return WithLogLimits(LogOfNormal(sum, -is_large, (addend - (sum - 1)) / sum), sum);
}

MXLITE_INLINE Floats Asinh(Floats x) {
  const Floats a = Abs(x), square = a * a;
  return CopySign(InverseHyperbolic(a, a + square / (1 + SquareRoot(1 + square))), x);
}

MXLITE_INLINE Floats Acosh(Floats x) {
  const Floats above = x - 1;
  return NanWhere(x < 1, InverseHyperbolic(x, above + SquareRoot(above * above + 2 * above)));
}

MXLITE_INLINE Floats Atanh(Floats x) {
  const Floats a = Abs(x);
  return CopySign(Log1p(2 * a / (1 - a)) * 0.5f, x);
}

// Terms go in pairs, which halves the chain of dependent steps.
template <class... Rest>
MXLITE_INLINE Doubles InPairs(Doubles x, double first, double second, Rest... rest) {
  const Doubles pair = second * x + first;
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return x * x * (rest, ...) + pair;
  } else {
    return InPairs(x, rest...) * (x * x) + pair;
  }
}

// The first coefficient is added last, so that the largest term is rounded only once.
template <class... Rest>
MXLITE_INLINE Doubles Polynomial(Doubles x, double first, Rest... rest) {
  return InPairs(x, rest...) * x + first;
}

// Adding this rounds to an integer, and leaves it in the low bits.
constexpr double kDoubleRounder = 0x1.8p52;
// The high part has 41 bits, so its product with any exponent is exact.
constexpr double kDoubleLn2High = 0x1.62e42fefa4p-1, kDoubleLn2Low = -0x1.8432a1b0e2634p-43;
constexpr double kLog2E = 1.4426950408889634;

MXLITE_INLINE Doubles Nearest(Doubles x) { return x + kDoubleRounder - kDoubleRounder; }

// For whole exponents from -1022 to 1023. That of -1023 gives zero.
MXLITE_INLINE Doubles PowerOfTwo(Doubles exponent) {
  return reinterpret_cast<Doubles>(reinterpret_cast<Words>(exponent + (kDoubleRounder + 1023))
                                   << 52);
}

// exp(x + tail), for a tiny tail. It errs so little before its last rounding that a result which
// float64 can hold is exact.
MXLITE_INLINE Doubles ExpOfSum(Doubles x, Doubles tail) {
  // At the lower limit the exponent is -2046, and so the scale is an exact zero.
  const Doubles bounded = Clamped(x, -1418.2, 710), exponent = Nearest(bounded * kLog2E);
  const Doubles high = bounded - exponent * kDoubleLn2High, low = tail - exponent * kDoubleLn2Low;
  const Doubles r = high + low, lead = 1 + high;
  const Doubles curve = Polynomial(
      r, 0.5000000000000013, 0.1666666666666667, 0.04166666666651129, 0.008333333333325725,
      0.0013888888947976117, 0.00019841269876042482, 2.4801489039297476e-05, 2.7557254095705134e-06,
      2.763157739504057e-07, 2.510567896363866e-08);
  const Doubles near = lead + (r * r * curve + (1 - lead + high + low));
  const Doubles half = Nearest(exponent * 0.5);
  return near * PowerOfTwo(half) * PowerOfTwo(exponent - half);
}

MXLITE_INLINE Doubles Exp(Doubles x) { return ExpOfSum(x, Doubles{}); }

// For positive normal x. It avoids signed shifts and conversions, which AVX2 lacks.
MXLITE_INLINE LogReduction<Doubles> ReduceNormalToMantissa(Doubles x) {
  const auto bits = [](double value) { return __builtin_bit_cast(uint64_t, value); };
  const uint64_t least = bits(0.7071067811865476);
  const Words moved = reinterpret_cast<Words>(x) + (bits(1) - least);
  return {reinterpret_cast<Doubles>(moved >> 52 | bits(0x1p52)) - (0x1p52 + 1023),
          reinterpret_cast<Doubles>((moved & (~uint64_t{0} >> 12)) + least)};
}

MXLITE_INLINE LogReduction<Doubles> ReduceToMantissa(Doubles x) {
  const auto is_subnormal = x < 0x1p-1022;
  const auto [exponent, mantissa] = ReduceNormalToMantissa(is_subnormal ? x * 0x1p52 : x);
  return {is_subnormal ? exponent - 52 : exponent, mantissa};
}

MXLITE_INLINE Doubles Log(Doubles x) {
  const auto [exponent, mantissa] = ReduceToMantissa(x);
  // log(1 + r) = 2 atanh(s) = 2 s + s * series, and 2 s = r - s * r keeps the exact r in the lead.
  const Doubles r = mantissa - 1, s = r / (mantissa + 1), z = s * s;
  const Doubles series =
      z * Polynomial(z, 0.6666666666666734, 0.3999999999941661, 0.2857142874204525,
                     0.22222198602319726, 0.18183563041532474, 0.1531407882611704,
                     0.14795704265260898);
  const Doubles logarithm =
      exponent * kDoubleLn2High + (r + (s * (series - r) + exponent * kDoubleLn2Low));
  const Doubles limit = x == 0 ? Filled<Doubles>(-kInfinity) : NanWhere(x < 0, x);
  return (x > 0) & (x < double{kInfinity}) ? logarithm : limit;
}

MXLITE_INLINE Doubles Tanh(Doubles x) {
  const Doubles a = Magnitude(x), z = a * a;
  const Doubles near =
      a + a * z *
              Polynomial(z, -0.333333333333333, 0.1333333333332661, -0.053968253963764486,
                         0.021869488386138475, -0.008863232607924652, 0.0035920921087884846,
                         -0.0014555434089475428, 0.0005884469780802421, -0.00023338823197028587,
                         8.332634913874368e-05, -1.9500959108873122e-05);
  return NegatedBy(a < 0.55 ? near : 1 - 2 / (Exp(a + a) + 1), AsBits(x));
}

MXLITE_INLINE Doubles Sigmoid(Doubles x) {
  const Doubles small = Exp(-Magnitude(x));
  return (x < 0 ? small : Filled<Doubles>(1)) / (small + 1);
}

}  // namespace
}  // namespace mxlite::native

// Elementary functions on vectors of float32, for *.simd.cc files.
//
// Each follows IEEE 754 for NaN, infinities, signed zero, overflow and subnormals, and is within
// 4 ulp of the float64 result. Only Gelu needs fused multiply-add for that, and reaches 4.4
// without.
//
// Every polynomial minimises the relative error of the final result over its stated interval. It
// was fitted in float64 by Lawson's reweighted least squares on Chebyshev nodes, rounding one
// coefficient at a time to float32, lowest first, and fitting the rest again.
#pragma once

#include "native/vector.h"

namespace mxlite::native {
namespace {

constexpr float kInfinity = __builtin_inff();
constexpr int32_t kSignBit = INT32_MIN;

MXLITE_INLINE Ints BitsOf(Floats x) { return reinterpret_cast<Ints>(x); }
MXLITE_INLINE Floats FromBits(Ints bits) { return reinterpret_cast<Floats>(bits); }

MXLITE_INLINE Floats Abs(Floats x) { return FromBits(BitsOf(x) & ~kSignBit); }

MXLITE_INLINE Floats CopySign(Floats magnitude, Floats sign) {
  return FromBits(BitsOf(Abs(magnitude)) | (BitsOf(sign) & kSignBit));
}

// These two keep a NaN in `x` and ignore one in `limit`. Each is one instruction on x86, which GCC
// 12 does not find by itself when `limit` is a constant.
MXLITE_INLINE Floats AtLeast(Floats x, Floats limit) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return _mm512_maskz_max_ps(0xffff, limit, x);
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return _mm256_max_ps(limit, x);
#else
  return limit > x ? limit : x;
#endif
}

MXLITE_INLINE Floats AtMost(Floats x, Floats limit) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return _mm512_maskz_min_ps(0xffff, limit, x);
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return _mm256_min_ps(limit, x);
#else
  return limit < x ? limit : x;
#endif
}

// NaN if either is: a comparison's all-ones mask is itself a NaN.
MXLITE_INLINE Floats Max(Floats a, Floats b) { return FromBits(BitsOf(AtLeast(a, b)) | (b != b)); }
MXLITE_INLINE Floats Min(Floats a, Floats b) { return FromBits(BitsOf(AtMost(a, b)) | (b != b)); }

template <int kDistance>
constexpr int Partner(int lane) {
  return lane ^ kDistance;
}

// Combines the lanes pairwise, as a tree.
template <Floats (*Combine)(Floats, Floats), int kDistance = kLanes / 2>
MXLITE_INLINE float FoldLanes(Floats x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    const Floats partners = Shuffle<Partner<kDistance>>(x, x);
    return FoldLanes<Combine, kDistance / 2>(Combine(x, partners));
  }
}

MXLITE_INLINE Floats Sum(Floats a, Floats b) { return a + b; }
MXLITE_INLINE float SumLanes(Floats x) { return FoldLanes<Sum>(x); }

// The coefficients come lowest power first.
template <class... Rest>
MXLITE_INLINE Floats Polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return Polynomial(x, rest...) * x + first;
  }
}

// The high part has 9 bits, so its product with any exponent is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

// x = exponent * ln 2 + remainder, where |remainder| <= ln 2 / 2.
struct ExpReduction {
  Ints exponent;
  Floats remainder;
};

MXLITE_INLINE ExpReduction ReduceByLn2(Floats x) {
  // Adding this rounds to an integer, and leaves it in the low bits.
  const Floats rounder = Splat(0x1.8p23f);
  const Floats shifted = x * 1.44269504f + rounder, whole = shifted - rounder;
  return {BitsOf(shifted) - BitsOf(rounder), x - whole * kLn2High - whole * kLn2Low};
}

// For exponents from -126 to 127. That of -127 gives zero.
MXLITE_INLINE Floats PowerOfTwo(Ints exponent) { return FromBits((exponent + 127) << 23); }

// For exponents from -254 to 254. Two steps reach subnormals and infinity with one rounding.
MXLITE_INLINE Floats TimesPowerOfTwo(Floats x, Ints exponent) {
  const Ints half = exponent >> 1;
  return x * PowerOfTwo(half) * PowerOfTwo(exponent - half);
}

// Where the exponent is -254. Anything lower, such as a masked logit, is then multiplied by an
// exact zero, which spares it the slow path that some processors take on underflow.
constexpr float kLowestExpArgument = -176;

// For |r| <= ln 2 / 2.
MXLITE_INLINE Floats ExpNearZero(Floats r) {
  return Polynomial(r, 1.0f, 0.9999997f, 0.49999148f, 0.16667649f, 0.041898157f, 0.00828962f);
}

MXLITE_INLINE Floats Expm1NearZero(Floats r) {
  return r +
         r * r * Polynomial(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, 0.0013870646f);
}

// Exp for x <= 0, as in softmax, or NaN.
MXLITE_INLINE Floats ExpOfNegative(Floats x) {
  const auto [exponent, remainder] = ReduceByLn2(AtLeast(x, Splat(kLowestExpArgument)));
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  // One instruction scales, and skips the lanes that would underflow to zero.
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, Splat(-105), _CMP_NLT_UQ),
                                ExpNearZero(remainder), __builtin_convertvector(exponent, Floats));
#else
  return TimesPowerOfTwo(ExpNearZero(remainder), exponent);
#endif
}

MXLITE_INLINE Floats Exp(Floats x) { return ExpOfNegative(AtMost(x, Splat(89))); }

MXLITE_INLINE Floats Expm1(Floats x) {
  const auto [exponent, remainder] = ReduceByLn2(AtMost(AtLeast(x, Splat(-20)), Splat(89)));
  // Working with half the result keeps the scale finite up to the point of overflow.
  const Floats near = Expm1NearZero(remainder), half_scale = PowerOfTwo(exponent - 1);
  return exponent == 0 ? CopySign(near, x) : (half_scale * near + (half_scale - 0.5f)) * 2;
}

// log(x * 2^exponent) + correction, for positive normal x.
MXLITE_INLINE Floats LogOfNormal(Floats x, Ints exponent, Floats correction) {
  // 1 + r lies between sqrt(1/2) and sqrt(2).
  const Ints bits = BitsOf(Abs(x));  // A sign would overflow the subtraction.
  const Ints shift = (bits - BitsOf(Splat(0.70710678f))) >> 23;
  const Floats r = FromBits(bits - (shift << 23)) - 1;
  const Floats whole = __builtin_convertvector(exponent + shift, Floats);
  const Floats curve = Polynomial(r, -0.4999999f, 0.33333948f, -0.2500178f, 0.19962141f,
                                  -0.16570207f, 0.1491722f, -0.14308624f, 0.08737377f);
  return whole * kLn2High + (r + (r * r * curve + (whole * kLn2Low + correction)));
}

// Replaces `logarithm` where `x` is not positive and finite.
MXLITE_INLINE Floats WithLogLimits(Floats logarithm, Floats x) {
  const Floats limit = x == 0 ? Splat(-kInfinity) : FromBits(BitsOf(x) | (x < 0));
  return (x > 0) & (x < kInfinity) ? logarithm : limit;
}

MXLITE_INLINE Floats Log(Floats x) {
  const Ints is_subnormal = x < 0x1p-126f;
  const Floats normal = is_subnormal ? x * 0x1p23f : x;
  return WithLogLimits(LogOfNormal(normal, is_subnormal & -23, -Floats{}), x);
}

MXLITE_INLINE Floats Log1p(Floats x) {
  // The correction restores what rounding the sum lost.
  const Floats sum = x + 1, correction = (x - (sum - 1)) / sum;
  return WithLogLimits(CopySign(LogOfNormal(sum, Ints{}, correction), x), sum);
}

// log(1 + exp(x))
MXLITE_INLINE Floats Softplus(Floats x) {
  const Floats small = ExpOfNegative(-Abs(x)), sum = small + 1;
  return AtLeast(x, Floats{}) + LogOfNormal(sum, Ints{}, (small - (sum - 1)) / sum);
}

MXLITE_INLINE Floats Tanh(Floats x) {
  const auto [exponent, remainder] = ReduceByLn2(AtMost(Abs(x + x), Splat(20)));
  const Floats scale = PowerOfTwo(exponent);
  const Floats expm1 = scale * Expm1NearZero(remainder) + (scale - 1);
  return CopySign(expm1 / (expm1 + 2), x);
}

MXLITE_INLINE Floats Sigmoid(Floats x) {
  const Floats small = ExpOfNegative(-Abs(x));
  return (x < 0 ? small : Splat(1)) / (small + 1);
}

MXLITE_INLINE Floats Erf(Floats x) {
  // Fitted to erf(a) / a - 1 below 1, and to log(erfc(a)) from 1 to 4, where erf rounds to 1.
  const Floats a = AtMost(Abs(x), Splat(4));
  const Floats inner =
      a + a * Polynomial(a * a, 0.12837917f, -0.37612626f, 0.11283579f, -0.026853347f, 0.005187162f,
                         -0.0007997853f, 7.806903e-05f);
  const auto [exponent, remainder] = ReduceByLn2(Polynomial(
      a - 1, -1.8496056f, -2.63896f, -0.8432181f, -0.04104715f, 0.009046319f, -0.0011569681f));
  return CopySign(a < 1 ? inner : 1 - ExpNearZero(remainder) * PowerOfTwo(exponent), x);
}

// x * P(X < x) for a standard normal X. Going through the tail P(X > |x|) avoids the cancellation
// in 1 + erf, so the result is accurate for negative x too.
MXLITE_INLINE Floats Gelu(Floats x) {
  const Floats a = AtMost(Abs(x), Splat(18.75f));  // Its -a^2 / 2 is kLowestExpArgument.
  // Exp would magnify the rounding of a^2, so the square is split into an exact part and the rest.
  const Floats high = FromBits(BitsOf(a) & ~0xfff);
  const auto [exponent, remainder] = ReduceByLn2(high * high * -0.5f);
  const Floats gaussian = Expm1NearZero(remainder + (high - a) * (high + a) * 0.5f);
  // Fitted to a * P(X > a) * exp(a^2 / 2) up to 14.5, where the result underflows. It tends to
  // 1 / sqrt(2 pi), and in this form the rounding errors of `lead` cancel as it does so.
  const Floats lead = Polynomial(a, 0.5f, 0.45656064f, 0.19692276f, 0.0452877f, 0.0048165685f);
  const Floats rest = Polynomial(a, 0.45769244f, 0.11459405f, 0.012017515f, 1.229581e-06f);
  const Floats ratio = a * lead / (a * (lead * 2.5066283f + rest) + 1);
  // max(x, 0), but NaN for -infinity, as x * P(X < x) is.
  const Floats half = x * 0.5f, positive = half + Abs(half);
  return CopySign(positive - TimesPowerOfTwo(ratio * gaussian + ratio, exponent), x);
}

}  // namespace
}  // namespace mxlite::native

// Powers and roots on vectors, with the special values of C's pow, cbrt and hypot.
#pragma once

#include "native/pointwise/exponentials.h"

namespace mxlite::native {
namespace {

// A power takes two steps. LogOfBase(a) is for positive finite a. PowerFromLog takes that with a
// and a finite y, and gives a^y within 1 ulp, and exactly if the dtype can hold it.

MXLITE_INLINE Halves LogOfBase(Floats a) {
  const auto log2 = [](Doubles base) __attribute__((always_inline)) {
    const auto [exponent, mantissa] = ReduceNormalToMantissa(base);
    const Doubles s = (mantissa - 1) / (mantissa + 1);
    return exponent + s * Polynomial(s * s, 2.8853900817901463, 0.9617966732764562,
                                     0.5770835960368066, 0.4116721185965224, 0.3407402824196011);
  };
  return {log2(Widened(a).low), log2(Widened(a).high)};
}

MXLITE_INLINE Floats PowerFromLog(Halves log2, Floats, Floats y) {
  const auto exp2 = [](Doubles x) __attribute__((always_inline)) {
    const Doubles bounded = Clamped(x, -200, 200), whole = Nearest(bounded);
    return PowerOfTwo(whole) * Polynomial(bounded - whole, 1.0, 0.6931472064441451,
                                          0.24022651297793532, 0.05550327547537494,
                                          0.009618009357932899, 0.0013400338156604368,
                                          0.00015474847256648176);
  };
  return Narrowed({exp2(Widened(y).low * log2.low), exp2(Widened(y).high * log2.high)});
}

// A number held as a sum, for twice the digits.
struct DoubleSum {
  Doubles high, low;
};

// For |a| >= |b|, or a = 0.
MXLITE_INLINE DoubleSum ExactSum(Doubles a, Doubles b) {
  const Doubles sum = a + b;
  return {sum, a - sum + b};
}

MXLITE_INLINE DoubleSum ExactProduct(Doubles a, Doubles b) {
  const Doubles product = a * b;
  return {product, Fma(a, b, -product)};
}

// log(a) to about 64 bits, as a power multiplies its error by up to 745.
MXLITE_INLINE DoubleSum LogOfBase(Doubles a) {
  if constexpr (!kHasFma) return {a, a};  // Unused, as the C library then does both steps.
  const auto [exponent, mantissa] = ReduceToMantissa(a);
  // log(1 + r) = 2 s + 2 s^3 / 3 + s^5 * series, where s = r / (2 + r).
  const Doubles r = mantissa - 1, inverse = 1 / (mantissa + 1), s = r * inverse;
  const Doubles s_low = Fma(-s, r, Fma(Filled<Doubles>(-2), s, r)) * inverse;
  const auto [z, z_low] = ExactProduct(s, s);
  const auto [cube, cube_low] = ExactProduct(z, s);
  constexpr double kTwoThirds = 0x1.5555555555555p-1, kTwoThirdsLow = 0x1.5555555555555p-55;
  const auto [second, second_low] = ExactProduct(cube, Filled<Doubles>(kTwoThirds));
  const Doubles series =
      z * Polynomial(z, 0.3999999999999998, 0.2857142857144384, 0.22222222217789658,
                     0.18181818844015007, 0.15384558426192008, 0.13336264620074842,
                     0.11675777671885595, 0.1198178321318634);
  const Doubles small = 2 * s_low * (1 + z + z * z) + kTwoThirds * (z_low * s + cube_low) +
                        second_low + exponent * kDoubleLn2Low;
  const auto [lead, lead_low] = ExactSum(exponent * kDoubleLn2High, 2 * s);
  const auto [sum, sum_low] = ExactSum(lead, second);
  return ExactSum(sum, cube * (series + kTwoThirdsLow) + (small + lead_low + sum_low));
}

MXLITE_INLINE Doubles PowerFromLog(DoubleSum log, Doubles a, Doubles y) {
  if constexpr (!kHasFma) return EachLane(MXLITE_LIBM(pow), a, y);
  const auto [product, product_low] = ExactProduct(y, log.high);
  return ExpOfSum(product, Magnitude(product) < 1000 ? y * log.low + product_low : Doubles{});
}

// Mends |x|^y where x is not positive, or an operand is not finite.
template <class V>
[[gnu::noinline]] V WithPowerLimits(V power, V x, V y) {
  const V a = Magnitude(x), infinity = Filled<V>(kInfinity);
  const auto is_whole = EachLane(MXLITE_LIBM(trunc), y) == y;
  const auto is_odd = is_whole & (EachLane(MXLITE_LIBM(trunc), y * 0.5f) * 2 != y);
  const auto is_endless = Magnitude(y) == infinity;
  const V limit = (a > 1) ^ (y > 0) ? V{} : infinity;
  const V size = (a == 0) | (a == infinity) | is_endless ? limit : power;
  const auto is_undefined = (x != x) | (y != y) | ((x < 0) & (a < infinity) & ~is_whole);
  const auto is_one = (y == 0) | (x == 1) | ((a == 1) & is_endless);
  return is_one ? Filled<V>(1) : NanWhere(is_undefined, NegatedBy(size, AsBits(x) & is_odd));
}

// x^y, given LogOfBase(|x|).
template <class V, class Logarithm>
MXLITE_INLINE V Power(V x, V y, Logarithm log) {
  const V power = PowerFromLog(log, Magnitude(x), y), infinity = Filled<V>(kInfinity);
  const auto is_plain = (x > 0) & (x < infinity) & (Magnitude(y) < infinity);
  return Any(~is_plain) ? WithPowerLimits(power, x, y) : power;
}

template <class V>
[[gnu::noinline]] V PowerOutOfLine(V x, V y) {
  return Power(x, y, LogOfBase(Magnitude(x)));
}

// x^(kHalves / 2) by products, within 3 ulp. As in NumPy, x^0.5 is sqrt(x) even at -0 and -inf.
template <int kHalves, class V>
MXLITE_INLINE V FixedPower(V x) {
  if constexpr (kHalves == 1) {
    return SquareRoot(x);
  } else if constexpr (kHalves == 2) {
    return x;
  } else if constexpr (kHalves == -2) {
    return 1 / x;
  } else if constexpr (kHalves > 0 && kHalves % 4 == 0) {
    return FixedPower<kHalves / 2>(x * x);
  } else if constexpr (kHalves > 0 && kHalves % 2 == 0) {
    return FixedPower<kHalves - 2>(x) * x;
  } else {
    constexpr int kSize = kHalves < 0 ? -kHalves : kHalves;
    V product = FixedPower<kSize == 1 ? 1 : kSize - kSize % 2>(x);
    if constexpr (kSize > 1 && kSize % 2 == 1) product *= SquareRoot(x);
    const V power = kHalves < 0 ? 1 / product : product;
    // Otherwise the product has lost digits, or x is special.
    constexpr auto kLeast = LimitsOf<V>::min(), kGreatest = LimitsOf<V>::max();
    const auto is_normal = (product >= kLeast) & (product <= kGreatest);
    if (!Any(~is_normal)) [[likely]]
      return power;
    return is_normal ? power : PowerOutOfLine(x, Filled<V>(kHalves * 0.5));
  }
}

MXLITE_INLINE Floats Cbrt(Floats x) {
  // Scaling keeps the cube of the root clear of overflow, and its error clear of underflow.
  const Floats size = Abs(x), a = size * (size < 1 ? Splat(0x1p48f) : Splat(0x1p-48f));
  // The bits of a float are nearly its logarithm, which gives 1 / cbrt(a) within 4%.
  const Floats third = __builtin_convertvector(BitsOf(a), Floats) * (1.0f / 3);
  Floats inverse = FromBits(0x54a23000 - __builtin_convertvector(third, Ints));
  for (int step = 0; step < 2; ++step)
    inverse *= 4.0f / 3 - (a * (1.0f / 3) * inverse) * (inverse * inverse);
  const Floats slope = inverse * inverse, rough = a * slope;
  const Floats root = rough + (a - rough * rough * rough) * (slope * (1.0f / 3));
  const Floats scaled = root * (size < 1 ? Splat(0x1p-16f) : Splat(0x1p16f));
  return (size > 0) & (size < kInfinity) ? CopySign(scaled, x) : x;
}

// Infinite if either side is, even beside NaN.
MXLITE_INLINE Floats Hypot(Floats a, Floats b) {
  const Floats length =
      InFloat64([](Doubles x, Doubles y) { return SquareRoot(x * x + y * y); }, a, b);
  return (Abs(a) == kInfinity) | (Abs(b) == kInfinity) ? Splat(kInfinity) : length;
}

}  // namespace
}  // namespace mxlite::native

// Operations on vectors of any element type, for *.simd.cc files.
#pragma once

#include <limits>
#include <type_traits>

#include "native/vector.h"

namespace mxlite::native {
namespace {

using Doubles = Vector<double>;

template <class V>
using ElementOf = std::remove_reference_t<decltype(V{}[0])>;

template <class T>
constexpr int64_t kWidth = kVectorBytes / sizeof(T);

// The signed integers of a vector's width, in which comparisons answer.
template <class V>
using MaskOf = decltype(V{} < V{});

template <class V>
using LimitsOf = std::numeric_limits<ElementOf<V>>;

// For what vector extensions cannot say. The compiler still finds vector square roots and
// roundings.
template <class Function, class V, class... Others>
MXLITE_INLINE V EachLane(Function function, V first, Others... others) {
  V result;
  for (int lane = 0; lane < kWidth<ElementOf<V>>; ++lane)
    result[lane] = function(first[lane], others[lane]...);
  return result;
}

// Applies the <cmath> function `name`, without the inline wrappers that isa.h warns of.
#define MXLITE_LIBM(name)                          \
  []<class Real>(Real x, auto... others) -> Real { \
    if constexpr (std::is_same_v<Real, float>) {   \
      return __builtin_##name##f(x, others...);    \
    } else {                                       \
      return __builtin_##name(x, others...);       \
    }                                              \
  }

template <class V>
MXLITE_INLINE V Filled(ElementOf<V> value) {
  return value - V{};
}

template <class V>
MXLITE_INLINE MaskOf<V> AsBits(V x) {
  return reinterpret_cast<MaskOf<V>>(x);
}

template <class V>
MXLITE_INLINE V Magnitude(V x) {
  return reinterpret_cast<V>(AsBits(x) & ~AsBits(-V{}));
}

// Negates the lanes whose `bits` are negative.
template <class V>
MXLITE_INLINE V NegatedBy(V x, MaskOf<V> bits) {
  return reinterpret_cast<V>(AsBits(x) ^ (bits & AsBits(-V{})));
}

// A comparison's all-ones mask is itself a NaN.
template <class V>
MXLITE_INLINE V NanWhere(MaskOf<V> mask, V x) {
  return reinterpret_cast<V>(AsBits(x) | mask);
}

// It keeps NaN.
template <class V>
MXLITE_INLINE V Clamped(V x, ElementOf<V> low, ElementOf<V> high) {
  if constexpr (std::is_same_v<V, Doubles>) {  // GCC 12 misses these when a limit is a constant.
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    return _mm512_maskz_min_pd(0xff, Filled<V>(high), _mm512_maskz_max_pd(0xff, Filled<V>(low), x));
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
    return _mm256_min_pd(Filled<V>(high), _mm256_max_pd(Filled<V>(low), x));
#endif
  }
  const V raised = x < low ? Filled<V>(low) : x;
  return raised > high ? Filled<V>(high) : raised;
}

template <class V>
MXLITE_INLINE V SquareRoot(V x) {
  return EachLane(MXLITE_LIBM(sqrt), x);
}

// Whether any bit is set.
template <class V>
MXLITE_INLINE bool Any(V bits) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return _mm512_test_epi32_mask(reinterpret_cast<__m512i>(bits), reinterpret_cast<__m512i>(bits));
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return !_mm256_testz_si256(reinterpret_cast<__m256i>(bits), reinterpret_cast<__m256i>(bits));
#else
  uint64_t all = 0;
  for (int word = 0; word < kWidth<uint64_t>; ++word)
    all |= reinterpret_cast<Vector<uint64_t>>(bits)[word];
  return all != 0;
#endif
}

#if defined(__FP_FAST_FMA) || defined(__FMA__)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

// a * b + c with one rounding. It is slow unless kHasFma.
template <class V>
MXLITE_INLINE V Fma(V a, V b, V c) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  if constexpr (std::is_same_v<V, Doubles>) {
    return _mm512_fmadd_pd(a, b, c);
  } else {
    return _mm512_fmadd_ps(a, b, c);
  }
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  if constexpr (std::is_same_v<V, Doubles>) {
    return _mm256_fmadd_pd(a, b, c);
  } else {
    return _mm256_fmadd_ps(a, b, c);
  }
#else
  return EachLane(MXLITE_LIBM(fma), a, b, c);
#endif
}

// The lanes of one vector of float32.
struct Halves {
  Doubles low, high;
};

// With AVX2, GCC 12 would pass a vector of twice the width through memory.
MXLITE_INLINE Halves Widened(Floats x) {
#if defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(x)), _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
#else
  return __builtin_bit_cast(Halves, __builtin_convertvector(x, Vector<double, 2 * kVectorBytes>));
#endif
}

MXLITE_INLINE Floats Narrowed(Halves x) {
#if defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return _mm256_set_m128(_mm256_cvtpd_ps(x.high), _mm256_cvtpd_ps(x.low));
#else
  using Wide = Vector<double, 2 * kVectorBytes>;
  return __builtin_convertvector(__builtin_bit_cast(Wide, x), Floats);
#endif
}

// Applies a function of Doubles to float32, and rounds once.
template <class Function, class... Operands>
MXLITE_INLINE Floats InFloat64(Function function, Operands... operands) {
  return Narrowed({function(Widened(operands).low...), function(Widened(operands).high...)});
}

}  // namespace
}  // namespace mxlite::native

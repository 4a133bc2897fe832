// The row loops that integers and floats have in common. For *.simd.cc files.
#pragma once

#include <bit>

#include "native/pointwise/mapping.h"

namespace mxlite::native {
namespace {

// Returns `sum`, but where that is not finite adds the `count` terms again, scaled so that no
// partial sum can overflow.
template <class T, class Term>
MXLITE_INLINE Vector<T> Mended(Vector<T> sum, uint32_t count, Term term) {
  if constexpr (std::is_floating_point_v<T>) {
    if (const auto is_lost = sum * 0 != 0; count > 2 && Any(is_lost)) [[unlikely]] {
      const T scale = std::bit_ceil(count);
      Vector<T> scaled{};
      for (uint32_t input = 0; input < count; ++input) scaled += term(input) / scale;
      return is_lost ? scaled * scale : sum;
    }
  }
  return sum;
}

template <class T>
void AddRows(void* out, RowInputs inputs, int64_t count) {
  using V = Vector<T>;
  // Several vectors at a time pay for the loop over inputs.
  constexpr int64_t kVectors = 4, kStep = kVectors * kWidth<T>;
  const auto row = [&](uint32_t input) { return static_cast<const T*>(inputs.data[input]); };
  T* to = static_cast<T*>(out);
  V end = LoadEnd(row(0), count);
  for (uint32_t input = 1; input < inputs.size; ++input) end += LoadEnd(row(input), count);
  end = Mended<T>(end, inputs.size, [&](uint32_t input) { return LoadEnd(row(input), count); });
  const auto add = [&]<int kCount>(int64_t at) {
    V sums[kCount];
    for (int v = 0; v < kCount; ++v) sums[v] = LoadAs<V>(row(0) + at + v * kWidth<T>);
    for (uint32_t input = 1; input < inputs.size; ++input) {
      for (int v = 0; v < kCount; ++v) sums[v] += LoadAs<V>(row(input) + at + v * kWidth<T>);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kCount; ++v) {
      const int64_t place = at + v * kWidth<T>;
      const auto term = [&](uint32_t input) { return LoadAs<V>(row(input) + place); };
      StoreAs(to + place, Mended<T>(sums[v], inputs.size, term));
    }
  };
  int64_t at = 0;
  for (; at + kStep <= count; at += kStep) add.template operator()<kVectors>(at);
  for (; at + kWidth<T> < count; at += kWidth<T>) add.template operator()<1>(at);
  StoreEnd(to, end, count);
}

template <class V, class Mask>
MXLITE_INLINE V Indicator(Mask mask) {
  return reinterpret_cast<V>(mask & reinterpret_cast<Mask>(V{} + 1));
}

// NaN if either is.
template <class V>
MXLITE_INLINE V Greater(V a, V b) {
  const V greater = b > a ? b : a;
  return b == b ? greater : b;
}

template <class V>
MXLITE_INLINE V Lesser(V a, V b) {
  const V lesser = b < a ? b : a;
  return b == b ? lesser : b;
}

// It has the divisor's sign, and is 0 where the divisor is, unless `a` is NaN.
template <class T>
T Remainder(T a, T b) {
  if (b == 0) return a == a ? 0 : a;
  T remainder;
  if constexpr (std::is_integral_v<T>) {
    remainder = std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
  } else {
    remainder = MXLITE_LIBM(fmod)(a, b);
    if (remainder == 0) return b < 0 ? -T{0} : T{0};
  }
  return remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
}

// Integers wrap, so signed ones share these loops with the unsigned ones of their size.
template <class T, class V = Vector<T>>
constexpr Entry kSignless[] = {
    {"add", Map<T>([](V a, V b) { return a + b; })},
    {"subtract", Map<T>([](V a, V b) { return a - b; })},
    {"multiply", Map<T>([](V a, V b) { return a * b; })},
    {"negative", Map<T>([](V x) { return -x; })},
    {"square", Map<T>([](V x) { return x * x; })},
    {"equal", Map<T>([](V a, V b) { return Indicator<V>(a == b); })},
    {"not_equal", Map<T>([](V a, V b) { return Indicator<V>(a != b); })},
    {"logical_not", Map<T>([](V x) { return Indicator<V>(x == 0); })},
    {"logical_and", Map<T>([](V a, V b) { return Indicator<V>((a != 0) & (b != 0)); })},
    {"logical_or", Map<T>([](V a, V b) { return Indicator<V>((a != 0) | (b != 0)); })},
    {"logical_xor", Map<T>([](V a, V b) { return Indicator<V>((a != 0) ^ (b != 0)); })},
    {"where", Map<T>([](V condition, V a, V b) { return condition != 0 ? a : b; })},
    {"add_n", AddRows<T>},
    {}};

template <class T, class V = Vector<T>>
constexpr Entry kOrdered[] = {
    {"greater", Map<T>([](V a, V b) { return Indicator<V>(a > b); })},
    {"greater_equal", Map<T>([](V a, V b) { return Indicator<V>(a >= b); })},
    {"lesser", Map<T>([](V a, V b) { return Indicator<V>(a < b); })},
    {"lesser_equal", Map<T>([](V a, V b) { return Indicator<V>(a <= b); })},
    {"maximum", Map<T>([](V a, V b) { return Greater(a, b); })},
    {"minimum", Map<T>([](V a, V b) { return Lesser(a, b); })},
    {"relu", Map<T>([](V x) { return x <= 0 ? V{} : x; })},
    {}};

template <class T, class V = Vector<T>>
constexpr Entry kClipping[] = {
    {"clip", Map<T>([](V x, V low, V high) { return Lesser(Greater(x, low), high); })}, {}};

}  // namespace
}  // namespace mxlite::native

// The vector types of *.simd.cc files: one source for every width, by GCC's vector extensions.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "native/isa.h"

// Building with -DMXLITE_VECTOR_BYTES=64 runs the AVX-512 shapes of every loop on any CPU.
#if !defined(MXLITE_VECTOR_BYTES)
#if defined(__AVX512F__)
#define MXLITE_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define MXLITE_VECTOR_BYTES 32
#else
#define MXLITE_VECTOR_BYTES 16
#endif
#endif

#define MXLITE_INLINE [[gnu::always_inline]] inline

namespace mxlite::native {
namespace {

constexpr Isa kIsa = Isa::MXLITE_ISA;
constexpr int kVectorBytes = MXLITE_VECTOR_BYTES;
constexpr int kLanes = kVectorBytes / sizeof(float);

template <class T, int kBytes>
struct VectorType {
  typedef T Type __attribute__((vector_size(kBytes)));
};

template <class T, int kBytes = kVectorBytes>
using Vector = typename VectorType<T, kBytes>::Type;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));

// For any type, at any alignment.
template <class V>
MXLITE_INLINE V LoadAs(const void* from) {
  V values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

template <class V>
MXLITE_INLINE void StoreAs(void* to, V values) {
  std::memcpy(to, &values, sizeof values);
}

// Lane `i` of the result is lane `Pick(i)` of `a` and `b` laid end to end.
template <int (*Pick)(int), class V>
MXLITE_INLINE V Shuffle(V a, V b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Pick(kLane)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Pick(kLane)...});
#endif
  }(std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Subtracting zero keeps the sign of -0.0, where adding would not.
MXLITE_INLINE Floats Splat(float value) { return value - Floats{}; }

MXLITE_INLINE Floats Load(const float* from) { return LoadAs<Floats>(from); }
MXLITE_INLINE void Store(float* to, Floats values) { StoreAs(to, values); }

MXLITE_INLINE Ints LaneNumbers() {
  Ints lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  return lanes;
}

// All ones in the first `count` lanes.
MXLITE_INLINE Ints FirstLanes(int64_t count) { return LaneNumbers() < static_cast<int32_t>(count); }

// Touches only the first `count` floats, from 0 to kLanes of them. The other lanes are zero.
MXLITE_INLINE Floats LoadFirst(const float* from, int64_t count) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << count) - 1), from);
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(FirstLanes(count)));
#else
  Floats values{};
  for (int lane = 0; lane < count; ++lane) values[lane] = from[lane];
  return values;
#endif
}

MXLITE_INLINE void StoreFirst(float* to, Floats values, int64_t count) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  _mm512_mask_storeu_ps(to, static_cast<__mmask16>((1u << count) - 1), values);
#else
  // AVX2's masked store is microcoded on AMD's processors.
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = values[lane];
  }
#endif
}

}  // namespace
}  // namespace mxlite::native

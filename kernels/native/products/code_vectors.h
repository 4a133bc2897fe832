// Moves vectors between floats, 32-bit integers and codes, for *.simd.cc files.
#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "native/math.h"

#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
#define MXLITE_X86(name) _mm512_##name
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
#define MXLITE_X86(name) _mm256_##name
#elif defined(__SSE2__) && MXLITE_VECTOR_BYTES == 16
#define MXLITE_X86(name) _mm_##name
#endif

namespace mxlite::native {
namespace {

using Unsigneds = Vector<uint32_t>;
using Register = Vector<long long>;  // As the intrinsics have it.
template <class T>
using Narrow = Vector<T, kLanes * sizeof(T)>;

MXLITE_INLINE Floats ToFloats(Ints x) { return __builtin_convertvector(x, Floats); }

// With ties to even. For NaN and what is out of range, the low bytes are zero.
MXLITE_INLINE Ints Nearest(Floats x) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return reinterpret_cast<Ints>(_mm512_maskz_cvtps_epi32(0xffff, x));
#elif defined(MXLITE_X86)
  return reinterpret_cast<Ints>(MXLITE_X86(cvtps_epi32)(x));
#else
  Floats whole = Abs(x) < 0x1p31f ? x : Floats{};
  for (int lane = 0; lane < kLanes; ++lane) whole[lane] = __builtin_rintf(whole[lane]);
  return __builtin_convertvector(whole, Ints);
#endif
}

// Reads `count` bytes, or a vector of them if that is fewer.
MXLITE_INLINE Ints LoadCodes(const uint8_t* from, int64_t count) {
  Narrow<uint8_t> codes{};
  if (__builtin_expect(count >= kLanes, 1)) {
    codes = LoadAs<Narrow<uint8_t>>(from);
  } else {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    codes = reinterpret_cast<Narrow<uint8_t>>(_mm_maskz_loadu_epi8((1u << count) - 1, from));
#else
    std::memcpy(&codes, from, count);
#endif
  }
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  return reinterpret_cast<Ints>(
      _mm512_maskz_cvtepu8_epi32(0xffff, reinterpret_cast<__m128i>(codes)));
#elif defined(__AVX2__) && MXLITE_VECTOR_BYTES == 32
  return reinterpret_cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(LoadAs<int64_t>(&codes))));
#else
  return __builtin_convertvector(__builtin_convertvector(codes, Narrow<uint16_t>), Ints);
#endif
}

// The low byte of each lane. GCC 12 would take them out one by one.
template <class T>
MXLITE_INLINE Narrow<T> LowBytes(Ints codes) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  const auto all = reinterpret_cast<Register>(codes);
  if constexpr (sizeof(T) == 1) {
    return reinterpret_cast<Narrow<T>>(_mm512_maskz_cvtepi32_epi8(0xffff, all));
  } else {
    return reinterpret_cast<Narrow<T>>(_mm512_maskz_cvtepi32_epi16(0xffff, all));
  }
#elif defined(MXLITE_X86)
  const auto bytes = reinterpret_cast<Register>(codes & 0xff);
#if MXLITE_VECTOR_BYTES == 32
  __m128i narrow =
      _mm_packs_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1));
#else
  __m128i narrow = _mm_packs_epi32(bytes, bytes);
#endif
  if constexpr (sizeof(T) == 1) narrow = _mm_packus_epi16(narrow, narrow);
  return LoadAs<Narrow<T>>(&narrow);
#else
  return __builtin_convertvector(codes, Narrow<T>);
#endif
}

// Writes `count` lanes, or all if that is fewer. For a wider `T` than a byte, each must be one.
template <class T>
MXLITE_INLINE void StoreCodes(T* to, Ints codes, int64_t count) {
  const Narrow<T> narrow = LowBytes<T>(codes);
  if (__builtin_expect(count >= kLanes, 1)) return StoreAs(to, narrow);
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == 1) {
    _mm_mask_storeu_epi8(to, (1u << count) - 1, reinterpret_cast<__m128i>(narrow));
  } else {
    _mm256_mask_storeu_epi16(to, (1u << count) - 1, reinterpret_cast<__m256i>(narrow));
  }
#else
  std::memcpy(to, &narrow, count * sizeof(T));
#endif
}

}  // namespace
}  // namespace mxlite::native

// A format is a class that is made from a block's address, and gives each vector of its values.
#include "native/small/loops.h"

#include "native/half/widening.h"
#include "native/products/code_vectors.h"
#include "native/products/finish.h"

namespace mxlite::native {
namespace {

constexpr int kParts = kSmallBlock / kLanes;
// In bytes. One stream of lines needs this much on its way to keep up with memory.
constexpr int64_t kAhead = 4096;

// GCC 12 would widen the lanes one by one.
template <class T>
MXLITE_INLINE Ints LoadWide(const std::byte* from) {
#if defined(MXLITE_X86) && defined(__AVX2__)
  using Packed = Vector<long long, (sizeof(Narrow<T>) < 16 ? 16 : sizeof(Narrow<T>))>;
  Packed packed;
  if constexpr (sizeof(Narrow<T>) < 16) {
    packed = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  } else {
    packed = LoadAs<Packed>(from);
  }
#if MXLITE_VECTOR_BYTES == 64
#define MXLITE_WIDEN(from) reinterpret_cast<Ints>(_mm512_maskz_cvt##from##_epi32(0xffff, packed))
#else
#define MXLITE_WIDEN(from) reinterpret_cast<Ints>(_mm256_cvt##from##_epi32(packed))
#endif
  if constexpr (sizeof(T) == 2) {
    return MXLITE_WIDEN(epu16);
  } else {
    return std::is_signed_v<T> ? MXLITE_WIDEN(epi8) : MXLITE_WIDEN(epu8);
  }
#else
  return __builtin_convertvector(LoadAs<Narrow<T>>(from), Ints);
#endif
}

struct Unscaled {
  static constexpr int64_t kBytes = 2 * kSmallBlock;
  static constexpr bool kIsPadded = false;
  MXLITE_INLINE Unscaled(const std::byte* block, const SmallLines&) : block(block) {}

  const std::byte* block;
};

// Looking the scale up takes only loads, where the shuffle units are what limits these loops.
struct Scaled {
  static constexpr bool kIsPadded = true;
  MXLITE_INLINE Scaled(const std::byte* block, const SmallLines& lines)
      : codes(block + 2), scale(Splat(lines.halves[LoadAs<uint16_t>(block)])) {}

  const std::byte* codes;
  Floats scale;
};

struct Bfloat16 : Unscaled {
  using Unscaled::Unscaled;
  MXLITE_INLINE Floats operator[](int part) const {
    return FromBits(LoadWide<uint16_t>(block + 2 * kLanes * part) << 16);
  }
};

struct Float16 : Unscaled {
  using Unscaled::Unscaled;
  MXLITE_INLINE Floats operator[](int part) const {
    return FromHalves(LoadAs<Narrow<uint16_t>>(block + 2 * kLanes * part));
  }
};

struct Q8 : Scaled {
  static constexpr int64_t kBytes = 2 + kSmallBlock;
  using Scaled::Scaled;
  MXLITE_INLINE Floats operator[](int part) const {
    return ToFloats(LoadWide<int8_t>(codes + kLanes * part)) * scale;
  }
};

// The low halves of 16 bytes are the first 16 codes, and the high halves the rest.
struct Q4 : Scaled {
  static constexpr int64_t kBytes = 2 + kSmallBlock / 2;
  using Scaled::Scaled;
  MXLITE_INLINE Floats operator[](int part) const {
    const Ints pairs = LoadWide<uint8_t>(codes + kLanes * (part % (kParts / 2)));
    const bool is_low = part < kParts / 2;
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    // One vector holds all 16 values, and the lookup reads only four bits of an index.
    constexpr Floats kCodes = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    return _mm512_maskz_permutexvar_ps(
        0xffff, reinterpret_cast<Register>(is_low ? pairs : pairs >> 4), kCodes * scale);
#else
    return ToFloats((is_low ? pairs & 15 : pairs >> 4) - 8) * scale;
#endif
  }
};

// Decodes the `count` values at the end of a line that do not fill a block, and then zeros.
template <class Format>
void DecodeEnd(float (&to)[kSmallBlock], const std::byte* from, int64_t count,
               const SmallLines& lines) {
  std::byte copy[Format::kBytes] = {};
  std::memcpy(copy, from,
              Format::kIsPadded ? Format::kBytes : count * Format::kBytes / kSmallBlock);
  const Format block(copy, lines);
  MXLITE_UNROLL
  for (int part = 0; part < kParts; ++part) Store(to + part * kLanes, block[part]);
}

template <class Format>
void Decode(float* to, int64_t to_stride, const SmallLines& given) {
  const SmallLines lines = given;
  for (int64_t line = 0; line < lines.count; ++line, to += to_stride) {
    const std::byte* from = lines.data + line * lines.stride;
    int64_t at = 0;
    for (; at + kSmallBlock <= lines.length; at += kSmallBlock, from += Format::kBytes) {
      const Format block(from, lines);
      Floats values[kParts];
      MXLITE_UNROLL
      for (int part = 0; part < kParts; ++part) values[part] = block[part];
      MXLITE_UNROLL
      for (int part = 0; part < kParts; ++part) Store(to + at + part * kLanes, values[part]);
    }
    if (at == lines.length) continue;
    float end[kSmallBlock];
    DecodeEnd<Format>(end, from, lines.length - at, lines);
    std::memcpy(to + at, end, (lines.length - at) * sizeof(float));
  }
}

// Meets `kRows` rows with `kLines` lines, from line `first` on.
template <class Format, int kRows, int kLines>
MXLITE_INLINE void DotTile(const FewRows& rows, const SmallLines& lines, int64_t first) {
  // With few sums, two for each hide the multiply-add's latency.
  constexpr int kWays = kRows == 1 ? 2 : 1;
  Floats sums[kRows][kLines][kWays] = {};
  const std::byte* from = lines.data + first * lines.stride;
  const std::byte* ahead = from + kLines * lines.stride + kAhead;
  int64_t at = 0;
  for (; at + kSmallBlock <= lines.length; at += kSmallBlock, from += Format::kBytes) {
    MXLITE_UNROLL
    for (int offset = 0; offset < kLines * Format::kBytes; offset += 64)
      __builtin_prefetch(ahead + offset);
    ahead += kLines * Format::kBytes;
    MXLITE_UNROLL
    for (int line = 0; line < kLines; ++line) {
      const Format block(from + line * lines.stride, lines);
      MXLITE_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const Floats weights = block[part];
        MXLITE_UNROLL
        for (int row = 0; row < kRows; ++row)
          sums[row][line][part % kWays] +=
              weights * Load(rows.left + row * rows.left_stride + at + part * kLanes);
      }
    }
  }
  MXLITE_UNROLL
  for (int line = 0; line < kLines; ++line) {
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats* ways = sums[row][line];
      rows.out[row * rows.out_stride + first + line] =
          SumLanes(kWays == 2 ? ways[0] + ways[kWays - 1] : ways[0]);
    }
  }
}

template <class Format, int kRows>
void Dots(const FewRows& given_rows, const SmallLines& given_lines) {
  constexpr int kLines = kVectorBytes == 64 || kRows <= 2 ? 4 : 2;
  const FewRows rows = given_rows;
  const SmallLines lines = given_lines;
  int64_t line = 0;
  for (; line + kLines <= lines.count; line += kLines)
    DotTile<Format, kRows, kLines>(rows, lines, line);
  for (; line < lines.count; ++line) DotTile<Format, kRows, 1>(rows, lines, line);
}

template <class Format>
void MultiplyTransposed(const FewRows& rows, const SmallLines& lines) {
  constexpr decltype(&Dots<Format, 1>) kByRows[] = {Dots<Format, 1>, Dots<Format, 2>,
                                                    Dots<Format, 3>, Dots<Format, 4>};
  kByRows[rows.count - 1](rows, lines);
  const int64_t blocks = lines.length / kSmallBlock, rest = lines.length % kSmallBlock;
  for (int64_t line = 0; rest && line < lines.count; ++line) {
    float end[kSmallBlock];
    DecodeEnd<Format>(end, lines.data + line * lines.stride + blocks * Format::kBytes, rest, lines);
    for (int64_t row = 0; row < rows.count; ++row) {
      const float* left = rows.left + row * rows.left_stride + blocks * kSmallBlock;
      float sum = 0;
      for (int64_t at = 0; at < rest; ++at) sum += left[at] * end[at];
      rows.out[row * rows.out_stride + line] += sum;
    }
  }
}

// Adds multiples of `kLines` lines, from line `first` on, to the outputs of whole blocks.
template <class Format, int kLines>
MXLITE_INLINE void AddLines(const FewRows& rows, const SmallLines& lines, int64_t first) {
  for (int64_t row = 0; row < rows.count; ++row) {
    Floats factors[kLines];
    MXLITE_UNROLL
    for (int line = 0; line < kLines; ++line)
      factors[line] = Splat(rows.left[row * rows.left_stride + first + line]);
    const std::byte* from = lines.data + first * lines.stride;
    float* out = rows.out + row * rows.out_stride;
    for (int64_t at = 0; at + kSmallBlock <= lines.length;
         at += kSmallBlock, from += Format::kBytes) {
      Floats sums[kParts] = {};
      MXLITE_UNROLL
      for (int line = 0; line < kLines; ++line) {
        __builtin_prefetch(from + (line + 2 * kLines) * lines.stride);
        const Format block(from + line * lines.stride, lines);
        MXLITE_UNROLL
        for (int part = 0; part < kParts; ++part) sums[part] += block[part] * factors[line];
      }
      MXLITE_UNROLL
      for (int part = 0; part < kParts; ++part)
        Store(out + at + part * kLanes, Load(out + at + part * kLanes) + sums[part]);
    }
  }
}

template <class Format>
void Multiply(const FewRows& given_rows, const SmallLines& given_lines) {
  constexpr int kLines = 8;
  const FewRows rows = given_rows;
  const SmallLines lines = given_lines;
  for (int64_t row = 0; row < rows.count; ++row)
    std::memset(rows.out + row * rows.out_stride, 0, lines.length * sizeof(float));
  int64_t line = 0;
  for (; line + kLines <= lines.count; line += kLines) AddLines<Format, kLines>(rows, lines, line);
  for (; line < lines.count; ++line) AddLines<Format, 1>(rows, lines, line);
  const int64_t blocks = lines.length / kSmallBlock, rest = lines.length % kSmallBlock;
  for (line = 0; rest && line < lines.count; ++line) {
    float end[kSmallBlock];
    DecodeEnd<Format>(end, lines.data + line * lines.stride + blocks * Format::kBytes, rest, lines);
    for (int64_t row = 0; row < rows.count; ++row) {
      float* out = rows.out + row * rows.out_stride + blocks * kSmallBlock;
      for (int64_t at = 0; at < rest; ++at)
        out[at] += rows.left[row * rows.left_stride + line] * end[at];
    }
  }
}

template <class Format>
constexpr FormatLoops kLoopsOf{Format::kBytes, Decode<Format>, MultiplyTransposed<Format>,
                               Multiply<Format>};

}  // namespace

template <>
const SmallLoops& TableFor<SmallLoops, kIsa>() {
  static constexpr SmallLoops kLoops{
      {kLoopsOf<Bfloat16>, kLoopsOf<Float16>, kLoopsOf<Q8>, kLoopsOf<Q4>}};
  return kLoops;
}

}  // namespace mxlite::native

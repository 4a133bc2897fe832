// Loops that read small weights where they lie. mxlite/_runtime/small.py describes the bytes.
//
// They decode in registers, to the very floats that the array stands for. Nothing else is rounded.
#pragma once

#include <cstddef>
#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

enum class SmallFormat { kBfloat16, kFloat16, kQ8, kQ4 };

inline constexpr int kSmallFormats = 4;
inline constexpr int64_t kSmallBlock = 32;  // In values. Formats without blocks are read so too.

// Part of a small matrix: `count` lines of `length` values, from the start of a block.
struct SmallLines {
  const std::byte* data;
  int64_t stride;  // In bytes.
  int64_t count, length;
  const float* halves;  // The value of each float16, by its bits.
};

// A few rows of a product's left operand, and of its output.
struct FewRows {
  static constexpr int64_t kMost = 4;

  const float* left;
  int64_t left_stride;
  float* out;
  int64_t out_stride, count;
};

struct FormatLoops {
  int64_t block_bytes;
  void (*decode)(float* to, int64_t to_stride, const SmallLines& lines);
  // out = left * lines.T, and out = left * lines.
  void (*multiply_transposed)(const FewRows& rows, const SmallLines& lines);
  void (*multiply)(const FewRows& rows, const SmallLines& lines);
};

struct SmallLoops {
  FormatLoops formats[kSmallFormats];
};

MXLITE_DECLARE_SIMD_TABLE(SmallLoops);

}  // namespace mxlite::native

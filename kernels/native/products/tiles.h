// The inner loops that matrix products, convolutions and attention are built from.
//
// The right operand is packed in panels: `panel_columns` columns of every row, then the next
// columns. The last panel is only as many vectors wide as it needs. The left operand is read in
// place. Depths and offsets count 32-bit words, each a float32 or a pair of bfloat16.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

inline constexpr int kTileRows = 6;

// Each output is clip((sum + before) * scale + after + residual).
struct Epilogue {
  // A value for each channel, and readable for a vector beyond the last.
  const float *before, *scale, *after;
  bool clips;
  float low, high;
  bool divides;  // By `scale`, whose reciprocal would overflow or underflow.
};

// A run of a left row that meets consecutive rows of the panels. A convolution's row is a window
// of the image, with a segment for each of the window's own rows.
struct Segment {
  int64_t offset, length;
};

// A product whose panels fit in the second-level cache.
struct Block {
  const float* const* rows;
  int64_t row_count;
  const Segment *segments, *segments_end;
  int64_t depth;  // The segments' total length.

  // The first panel, the rows that each panel has in all, and the first of them to be used.
  const float* panels;
  int64_t panel_depth;
  int64_t first_panel_row = 0;
  // If not 0, the panels are not packed: they are the columns of a matrix with this row stride.
  int64_t right_stride = 0;
  int64_t columns;
  // How many words further on lie the panels that are needed next, or 0 if these are.
  int64_t prefetch_distance = 0;
  bool streams = false;  // Whether the left rows and the output are likely to be far away.

  float* out;
  int64_t out_stride;
  bool accumulates = false;
  const Epilogue* epilogue = nullptr;
  int64_t first_channel = 0;
  const float* residual = nullptr;  // Only with an epilogue.
  int64_t residual_stride = 0;
};

struct TileLoops {
  int64_t lanes;
  int64_t panel_columns;
  void (*multiply)(const Block& block);
  // Null for an instruction set that neither has bfloat16 nor imitates it.
  void (*multiply_bfloat16)(const Block& block);
  // Makes word `i` from `even[i * step]` and `odd[i * step]`, where `step` is 1 or 2.
  void (*pair_bfloat16)(float* words, const float* even, const float* odd, int64_t step,
                        int64_t count);
};

MXLITE_DECLARE_SIMD_TABLE(TileLoops);

}  // namespace mxlite::native

// The inner loops that matrix products, convolutions and attention are built from.
//
// The right operand is packed in panels: `panel_columns` columns of every row, then the next
// columns. The last panel is only as many vectors wide as it needs. The left operand is read in
// place. Depths and offsets count 32-bit words: a float32, or several narrower terms.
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

// An 8-bit code stands for (code - zero) * scale.
struct Grid {
  float scale;
  int32_t zero;
};

// What a block of codes has besides. Its left codes are unsigned, and its weights signed. It is
// never cut along its depth, and each output is clip(sum * grid.scale * scale + after + residual).
// Without an epilogue it is the sum itself, as an int32.
struct Codes {
  const Grid* grids;  // Of the left rows.
  int64_t grid_step;
  const int32_t* weight_sums;  // For each channel, as the epilogue's vectors are.

  float residual_scale = 1;
  // Each is null, or replaces the block's own. `flip` makes a signed residual unsigned.
  const uint8_t* residual = nullptr;
  uint8_t* out = nullptr;
  int32_t residual_flip = 0, out_zero = 0;
  // If not null, the int32 sums have been made already, and the block has no depth. Only for pairs.
  const float* sums = nullptr;
  int64_t sum_stride = 0;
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
  const Codes* codes = nullptr;
};

// The tile's shape, which all precisions share, and the float32 row of microkernels.h.
struct TileLoops {
  int64_t lanes;
  int64_t panel_columns;
  void (*multiply)(const Block& block);
};

MXLITE_DECLARE_SIMD_TABLE(TileLoops);

}  // namespace mxlite::native

// What all microkernels share, for *.simd.cc files: a tile of up to 6 rows and one panel is held in
// registers, and a strip of tiles crosses a block.
#pragma once

#include "mxlite/rounding.h"
#include "native/products/finish.h"
#include "native/products/microkernels.h"

#define MXLITE_LAMBDA __attribute__((always_inline))

namespace mxlite::native {
namespace {

// With the operands, 15 of 16 registers, or 29 of the 32 that AVX-512 and NEON have.
#if defined(__aarch64__)
constexpr int kPanelVectors = 4;
#else
constexpr int kPanelVectors = kVectorBytes == 64 ? 4 : 2;
#endif
constexpr int kPanelColumns = kPanelVectors * kLanes;
constexpr int kLineWords = 16;

// What a strip fetches while it computes: two addresses, which advance by `step` bytes for every
// four cache lines of a panel, and by `panel_step` from one panel to the next.
struct Fetch {
  intptr_t address, second;  // The second is relative to the first.
  int64_t step, panel_step;
  bool covers_output = false;
};

// Some rows of a block, and adjacent panels of one width.
struct Strip {
  int64_t row, column, end_column;
  Fetch fetch;
};

// Calls `use(row, address)` for each row of a tile.
template <int kRows, class T, class Use>
MXLITE_INLINE void ForEachRow(T* address, int64_t stride, const Use& use) {
  MXLITE_UNROLL
  for (int row = 0; row < kRows; ++row, address += stride) {
    asm("" : "+r"(address));  // Or GCC would keep every row's address on the stack.
    use(row, address);
  }
}

template <class Type, int kRows, int kVectors>
MXLITE_INLINE void SumProducts(Floats (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                               const Block& block, const float* panel, const Fetch& fetch) {
  constexpr int kColumns = kVectors * kLanes;
  const char* prefetch = reinterpret_cast<const char*>(fetch.address);
  const int64_t prefetch_step = fetch.step, second = fetch.second;
  const int64_t panel_stride = block.right_stride ? block.right_stride : kColumns;
  const auto step = [&](int64_t at) MXLITE_LAMBDA {
    Floats right[kVectors];
    MXLITE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) right[vector] = Load(panel + vector * kLanes);
    panel += panel_stride;
    asm("" : "+r"(panel));  // Or GCC spends a register on each multiple of the stride.
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats left = Type::Broadcast(rows[row] + at);
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] = Type::MultiplyAdd(sums[row][vector], left, right[vector]);
      }
#if defined(__aarch64__)
      asm volatile("");  // Or GCC loads later steps' operands early, and runs out of registers.
#endif
    }
  };
  for (const Segment* segment = block.segments; segment != block.segments_end; ++segment) {
    int64_t at = segment->offset;
    const int64_t end = at + segment->length;
    while (at < end - 3) {
      MXLITE_UNROLL
      for (int column = 0; column < kColumns; column += kLineWords, prefetch += prefetch_step) {
        __builtin_prefetch(prefetch, 0, 2);
        __builtin_prefetch(prefetch + second, 0, 2);
      }
      step(at), step(at + 1), step(at + 2), step(at + 3);
      at += 4;
      asm("" : "+r"(panel), "+r"(prefetch), "+r"(at));  // Or GCC works out their last values anew.
    }
    while (at < end) {
      step(at++);
      asm("" : "+r"(panel), "+r"(at));
    }
  }
}

// Of the tile below this one: a shallow product would finish before its own lines arrived.
template <int kRows, int kVectors, class T>
MXLITE_INLINE void FetchBelow(const T* tile, int64_t stride) {
  ForEachRow<kRows>(tile + kRows * stride, stride, [](int, const T* address) {
    for (size_t at = 0; at < kVectors * kLanes; at += 64 / sizeof(T))
      __builtin_prefetch(address + at);
  });
}

// A tile's place in its block.
template <int kRows, int kVectors>
struct Tile {
  template <class T>
  MXLITE_INLINE T* In(T* matrix, int64_t stride) const {
    return matrix + row * stride + column;
  }

  // Calls `use(row, vector, address, lanes)` for each vector of the tile in a matrix.
  template <class T, class Use>
  MXLITE_INLINE void ForEach(T* matrix, int64_t stride, const Use& use) const {
    ForEachRow<kRows>(In(matrix, stride), stride, [&](int row, T* address) MXLITE_LAMBDA {
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector)
        use(row, vector, address + vector * kLanes, lanes(vector));
    });
  }

  MXLITE_INLINE int64_t lanes(int vector) const {
    return vector + 1 < kVectors ? kLanes : last_lanes;
  }

  int64_t row, column, last_lanes;
};

// `Type` says how to `Broadcast` and `MultiplyAdd` words, and how to `Deliver` a tile's sums.
template <class Type, int kRows, int kVectors>
void MultiplyStrip(const Block& block, const Strip& strip) {
  constexpr int kColumns = kVectors * kLanes;
  const float* rows[kRows];
  MXLITE_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = block.rows[strip.row + row];
  const int64_t column_step = block.right_stride ? 1 : block.panel_depth;
  const float* panel = block.panels + strip.column * column_step + block.first_panel_row * kColumns;
  Fetch fetch = strip.fetch;
  for (int64_t column = strip.column; column < strip.end_column; column += kColumns) {
    const Tile<kRows, kVectors> tile{strip.row, column,
                                     block.columns - column - (kColumns - kLanes)};
    const auto fetch_below = [&](const auto* matrix, int64_t stride) MXLITE_LAMBDA {
      if (matrix) FetchBelow<kRows, kVectors>(tile.In(matrix, stride), stride);
    };
    if (!fetch.covers_output) {
      fetch_below(block.out, block.out_stride);
      fetch_below(block.residual, block.residual_stride);
    }
    if constexpr (Type::kHasCodes) {
      fetch_below(block.codes->out, block.out_stride);
      fetch_below(block.codes->residual, block.residual_stride);
    }
    Floats sums[kRows][kVectors] = {};
    SumProducts<Type>(sums, rows, block, panel, fetch);
    fetch.address += fetch.panel_step;
    panel += kColumns * column_step;
    Type::Deliver(sums, block, tile);
  }
}

using StripFunction = void (*)(const Block&, const Strip&);

// Indexed by (rows - 1) * kPanelVectors + vectors - 1.
template <class Type, int... kIndex>
constexpr auto StripFunctions(std::integer_sequence<int, kIndex...>) {
  struct {
    StripFunction functions[sizeof...(kIndex)];
  } table{{MultiplyStrip<Type, kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...}};
  return table;
}

// With no panels to wait for, a strip fetches the next one's left rows, or its output and residual
// if those are wider. ResNet-50 then takes 0.91 of its time at batch 16 (two threads, Zen 5).
Fetch FetchRows(const Block& block, int64_t row, int32_t rows, int32_t panels) {
  constexpr int32_t kBytes = sizeof(float), kLines = (kPanelColumns + kLineWords - 1) / kLineWords;
  const auto address = [](const float* at) { return reinterpret_cast<intptr_t>(at); };
  const int32_t depth = static_cast<int32_t>(block.depth), steps = depth / 4 * kLines;
  const bool is_left = depth > block.columns;
  const int32_t bytes = rows * kBytes * static_cast<int32_t>(is_left ? depth : block.columns);
  const int32_t step = steps ? (bytes - 1) / (panels * steps) + 1 : 128;
  if (is_left && rows > 1 && block.rows[row + 1] - block.rows[row] == depth)
    return {address(block.rows[row]) + bytes, step / 2, step, step * steps};
  if (is_left || block.out_stride != block.columns || step > 64 || !block.out)
    return {address(block.panels), 0, 0, 0};
  const intptr_t out = address(block.out + row * block.out_stride);
  return {out + bytes, block.residual ? address(block.residual) - address(block.out) : 0, step,
          step * steps, true};
}

// A strip's left rows stay in the first-level cache while the panels stream past them.
template <class Type>
void Multiply(const Block& block) {
  static constexpr auto kTable =
      StripFunctions<Type>(std::make_integer_sequence<int, kTileRows * kPanelVectors>{});
  // Rows are shared out evenly, since a tile of under four cannot hide the multiply-add's latency.
  const int32_t strips = static_cast<int32_t>(DivideUp(block.row_count, kTileRows));
  const int32_t short_rows = static_cast<int32_t>(block.row_count) / strips;
  const int32_t tall_strips = static_cast<int32_t>(block.row_count) % strips;
  const int64_t step = block.prefetch_distance == 0 ? 0
                       : strips == 1                ? 64
                                                    : (127 + strips) / strips;
  const int64_t share = step ? block.depth / strips * kPanelColumns : 0;
  const int64_t vectors = DivideUp(block.columns, kLanes);
  const int64_t whole = vectors / kPanelVectors * kPanelColumns, rest = vectors % kPanelVectors;
  const int64_t panel_bytes =
      kPanelColumns * (block.right_stride ? 1 : block.panel_depth) * int64_t{sizeof(float)};
  const auto first_panel = reinterpret_cast<intptr_t>(
      block.panels + block.first_panel_row * (whole ? kPanelColumns : rest * kLanes));
  int64_t row = 0;
  for (int32_t index = 0; index < strips; ++index) {
    const int rows = short_rows + (index < tall_strips);
    const StripFunction* functions = kTable.functions + (rows - 1) * kPanelVectors;
    const int64_t ahead = (block.prefetch_distance + index * share) * int64_t{sizeof(float)};
    // The strips fetch the next block's panels between them, so weights stream in while we compute.
    Fetch fetch{first_panel + ahead, step, 2 * step, panel_bytes};
    if (block.streams && step == 0 && whole)
      fetch = FetchRows(block, row, rows, static_cast<int32_t>(whole / kPanelColumns));
    if (whole) functions[kPanelVectors - 1](block, {row, 0, whole, fetch});
    fetch.address += whole / kPanelColumns * fetch.panel_step;
    if (rest) functions[rest - 1](block, {row, whole, block.columns, fetch});
    row += rows;
  }
}

}  // namespace
}  // namespace mxlite::native

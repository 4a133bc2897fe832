// The multiply-add kernel: a tile of up to 6 rows and one panel, held in registers.
#include "loops/gemm/finish.h"

namespace mxlite::loops {
namespace {

// With the operands, 15 of 16 registers, or 29 of AVX-512's 32.
constexpr int kPanelVectors = kVectorBytes == 64 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kLanes;
constexpr int kLineWords = 16;

struct Float32 {
  MXLITE_INLINE static Floats Broadcast(const float* word) { return Splat(*word); }
  MXLITE_INLINE static void MultiplyAdd(Floats& sum, Floats a, Floats b) { sum += a * b; }
};

struct Bfloat16 {
  MXLITE_INLINE static Floats Broadcast(const float* word) {
    return FromBits(Ints{} + LoadAs<int32_t>(word));
  }
  MXLITE_INLINE static void MultiplyAdd(Floats& sum, Floats a, Floats b) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    // Enabling the extension for the whole file would shut out the processors that lack it.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum += FromBits(BitsOf(a) & ~0xffff) * FromBits(BitsOf(b) & ~0xffff);
    sum += FromBits(BitsOf(a) << 16) * FromBits(BitsOf(b) << 16);
#endif
  }
};

// Where a tile lies in its block.
struct Tile {
  int64_t row, column;
  const float* panel;
  // The tiles of a panel fetch its successor between them, so weights stream in while we compute.
  const char* prefetch;
  int64_t prefetch_step;
};

// The last columns of a block may end within a vector.
[[gnu::noinline]] void FinishRagged(const Block& block, const Tile& tile, int rows, int vectors,
                                    const Floats* sums) {
  for (int64_t row = tile.row; row < tile.row + rows; ++row) {
    for (int64_t column = tile.column; column < tile.column + vectors * kLanes; column += kLanes) {
      const int64_t count = block.columns - column < kLanes ? block.columns - column : kLanes;
      float* out = block.out + row * block.out_stride + column;
      Floats sum[1][1] = {{*sums++}};
      if (block.accumulates) sum[0][0] += LoadFirst(out, count);
      if (block.epilogue) {
        Finish(sum, *block.epilogue, block.first_channel + column, block.residual, [&](int, int) {
          return LoadFirst(block.residual + row * block.residual_stride + column, count);
        });
      }
      count == kLanes ? Store(out, sum[0][0]) : StoreFirst(out, sum[0][0], count);
    }
  }
}

template <class Type, int kRows, int kVectors>
void MultiplyTile(const Block& block, const Tile& tile) {
  constexpr int kColumns = kVectors * kLanes;
  float* const out = block.out + tile.row * block.out_stride + tile.column;
  const float* const residual =
      block.residual ? block.residual + tile.row * block.residual_stride + tile.column : nullptr;
  // The tile below this one: a shallow product would finish before its own lines arrived.
  MXLITE_UNROLL
  for (int row = kRows; row < 2 * kRows; ++row) {
    for (int column = 0; column < kColumns; column += kLineWords) {
      __builtin_prefetch(out + row * block.out_stride + column);
      if (residual) __builtin_prefetch(residual + row * block.residual_stride + column);
    }
  }

  Floats sums[kRows][kVectors] = {};
  const float* panel = tile.panel;
  const char* prefetch = tile.prefetch;
  const int64_t prefetch_step = tile.prefetch_step;
  const float* rows[kRows];
  MXLITE_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = block.rows[tile.row + row];
  const auto step = [&](int64_t at) __attribute__((always_inline)) {
    Floats right[kVectors];
    MXLITE_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) right[vector] = Load(panel + vector * kLanes);
    panel += kColumns;
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats left = Type::Broadcast(rows[row] + at);
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        Type::MultiplyAdd(sums[row][vector], left, right[vector]);
      }
    }
  };
  for (int64_t index = 0; index < block.segment_count; ++index) {
    int64_t at = block.segments[index].offset;
    const int64_t end = at + block.segments[index].length;
    for (; at + 2 <= end; at += 2) {
      MXLITE_UNROLL
      for (int column = 0; column < kColumns; column += kLineWords, prefetch += prefetch_step) {
        __builtin_prefetch(prefetch, 0, 2);
      }
      step(at);
      step(at + 1);
      asm("" : "+r"(panel), "+r"(prefetch), "+r"(at));  // Or GCC works out their last values anew.
    }
    if (at < end) step(at);
  }

  const auto each = [&](const auto& use) __attribute__((always_inline)) {
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      MXLITE_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) use(sums[row][vector], row, vector);
    }
  };
  if (tile.column + kColumns > block.columns) {
    Floats spilled[kRows * kVectors];
    each([&](Floats sum, int row, int vector) { spilled[row * kVectors + vector] = sum; });
    return FinishRagged(block, tile, kRows, kVectors, spilled);
  }
  const int64_t stride = block.out_stride;
  if (block.accumulates) {
    each([&](Floats& sum, int row, int vector) {
      sum += Load(out + row * stride + vector * kLanes);
    });
  }
  if (block.epilogue) {
    Finish(sums, *block.epilogue, block.first_channel + tile.column, residual,
           [&](int row, int vector) {
             return Load(residual + row * block.residual_stride + vector * kLanes);
           });
  }
  each([&](Floats sum, int row, int vector) { Store(out + row * stride + vector * kLanes, sum); });
}

using TileFunction = void (*)(const Block&, const Tile&);

// Indexed by (rows - 1) * kPanelVectors + vectors - 1.
template <class Type, int... kIndex>
constexpr auto TileFunctions(std::integer_sequence<int, kIndex...>) {
  struct {
    TileFunction functions[sizeof...(kIndex)];
  } table{{MultiplyTile<Type, kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...}};
  return table;
}

// The left tile stays in the first-level cache while the panels stream past it.
template <class Type>
void Multiply(const Block& block) {
  static constexpr auto kTable =
      TileFunctions<Type>(std::make_integer_sequence<int, kTileRows * kPanelVectors>{});
  // Rows are shared out evenly, since a tile of under four cannot hide the multiply-add's latency.
  const int32_t tiles = static_cast<int32_t>((block.row_count + kTileRows - 1) / kTileRows);
  const int32_t short_rows = static_cast<int32_t>(block.row_count) / tiles;
  const int32_t tall_tiles = static_cast<int32_t>(block.row_count) % tiles;
  const int64_t step = block.prefetch_distance == 0 ? 0 : tiles == 1 ? 64 : (127 + tiles) / tiles;
  const int64_t share = block.depth / tiles;
  Tile tile{0, 0, nullptr, nullptr, step};
  for (int32_t index = 0; index < tiles; ++index) {
    const int rows = short_rows + (index < tall_tiles);
    for (tile.column = 0; tile.column < block.columns; tile.column += kPanelColumns) {
      const int64_t rest = (block.columns - tile.column + kLanes - 1) / kLanes;
      const int64_t vectors = rest < kPanelVectors ? rest : kPanelVectors;
      tile.panel =
          block.panels + tile.column * block.panel_depth + block.first_panel_row * vectors * kLanes;
      const int64_t ahead = step ? block.prefetch_distance + index * share * vectors * kLanes : 0;
      tile.prefetch = reinterpret_cast<const char*>(tile.panel + ahead);
      kTable.functions[(rows - 1) * kPanelVectors + vectors - 1](block, tile);
    }
    if (block.epilogue && NeedsActivateRow(*block.epilogue)) {
      for (int64_t row = tile.row; row < tile.row + rows; ++row) {
        ActivateRow(block.out + row * block.out_stride, block.columns, *block.epilogue,
                    block.first_channel);
      }
    }
    tile.row += rows;
  }
}

// To the nearest, with ties to even. The result is in the upper half.
MXLITE_INLINE uint32_t RoundToBfloat16(float value) {
  const uint32_t bits = __builtin_bit_cast(uint32_t, value);
  return (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) & ~0xffffu;
}

template <int kStep>
void PairEvery(float* words, const float* even, const float* odd, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    StoreAs(words + i, RoundToBfloat16(even[i * kStep]) >> 16 | RoundToBfloat16(odd[i * kStep]));
  }
}

void PairBfloat16(float* words, const float* even, const float* odd, int64_t step, int64_t count) {
  (step == 1 ? PairEvery<1> : PairEvery<2>)(words, even, odd, count);
}

// The portable variant imitates the instruction, so that every machine can test what surrounds it.
template <Isa isa>
constexpr void (*kMultiplyBfloat16)(const Block&) = Multiply<Bfloat16>;
template <>
[[maybe_unused]] constexpr void (*kMultiplyBfloat16<Isa::kAvx2>)(const Block&) = nullptr;

}  // namespace

template <>
const TileLoops& TableFor<TileLoops, kIsa>() {
  static constexpr TileLoops kLoops{kLanes, kPanelColumns, Multiply<Float32>,
                                    kMultiplyBfloat16<kIsa>, PairBfloat16};
  return kLoops;
}

}  // namespace mxlite::loops

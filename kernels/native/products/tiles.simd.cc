// The multiply-add kernel: a tile of up to 6 rows and one panel, held in registers.
#include "mxlite/rounding.h"
#include "native/products/finish.h"

namespace mxlite::native {
namespace {

// With the operands, 15 of 16 registers, or 29 of AVX-512's 32.
constexpr int kPanelVectors = kVectorBytes == 64 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kLanes;
constexpr int kLineWords = 16;

struct Float32 {
  MXLITE_INLINE static Floats Broadcast(const float* word) { return Splat(*word); }
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) { return sum + a * b; }
};

struct Bfloat16 {
  MXLITE_INLINE static Floats Broadcast(const float* word) {
    return FromBits(Ints{} + LoadAs<int32_t>(word));
  }
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    // Enabling the extension for the whole file would shut out the processors that lack it.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum += FromBits(BitsOf(a) & ~0xffff) * FromBits(BitsOf(b) & ~0xffff);
    sum += FromBits(BitsOf(a) << 16) * FromBits(BitsOf(b) << 16);
#endif
    return sum;
  }
};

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
  const auto step = [&](int64_t at) __attribute__((always_inline)) {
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

template <class Type, int kRows, int kVectors>
void MultiplyStrip(const Block& block, const Strip& strip) {
  constexpr int kColumns = kVectors * kLanes;
  const float* rows[kRows];
  MXLITE_UNROLL
  for (int row = 0; row < kRows; ++row) rows[row] = block.rows[strip.row + row];
  const int64_t out_stride = block.out_stride, residual_stride = block.residual_stride;
  const int64_t column_step = block.right_stride ? 1 : block.panel_depth;
  const float* panel = block.panels + strip.column * column_step + block.first_panel_row * kColumns;
  float* const out_row = block.out + strip.row * out_stride;
  const float* const residual_row =
      block.residual ? block.residual + strip.row * residual_stride : nullptr;
  const auto prefetch = [](int, const float* address) {
    for (int column = 0; column < kColumns; column += kLineWords)
      __builtin_prefetch(address + column);
  };
  Fetch fetch = strip.fetch;
  for (int64_t column = strip.column; column < strip.end_column; column += kColumns) {
    float* const out = out_row + column;
    // The tile below this one: a shallow product would finish before its own lines arrived.
    if (!fetch.covers_output) ForEachRow<kRows>(out + kRows * out_stride, out_stride, prefetch);
    if (residual_row && !fetch.covers_output)
      ForEachRow<kRows>(residual_row + column + kRows * residual_stride, residual_stride, prefetch);

    Floats sums[kRows][kVectors] = {};
    SumProducts<Type>(sums, rows, block, panel, fetch);
    fetch.address += fetch.panel_step;
    panel += kColumns * column_step;

    const int64_t last_lanes = block.columns - column - (kColumns - kLanes);
    const auto lanes = [&](int vector) { return vector + 1 < kVectors ? kLanes : last_lanes; };
    const auto each = [&](const auto& use) __attribute__((always_inline)) {
      ForEachRow<kRows>(out, out_stride,
                        [&](int row, float* address) __attribute__((always_inline)) {
                          MXLITE_UNROLL
                          for (int vector = 0; vector < kVectors; ++vector)
                            use(sums[row][vector], address + vector * kLanes, lanes(vector));
                        });
    };
    if (block.accumulates) {
      each([](Floats& sum, float* address, int64_t count)
               __attribute__((always_inline)) { sum += LoadUpTo(address, count); });
    }
    if (block.epilogue) {
      Finish(sums, *block.epilogue, block.first_channel + column, residual_row,
             [&](int row, int vector) __attribute__((always_inline)) {
               return LoadUpTo(residual_row + column + row * residual_stride + vector * kLanes,
                               lanes(vector));
             });
    }
    each([](Floats sum, float* address, int64_t count)
             __attribute__((always_inline)) { StoreUpTo(address, sum, count); });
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
  if (is_left || block.out_stride != block.columns || step > 64)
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

}  // namespace mxlite::native

// A tile has a vector of partial sums for each output. Every output is summed in the same order,
// wherever it falls in a tile, so the way that work is shared out cannot change a result.
#include "native/products/dot_loops.h"

#include "native/products/lane_sums.h"

namespace mxlite::native {
namespace {

// A tile meets this many lines of the longer side with some of the shorter, for a vector of
// outputs.
constexpr int kLong = 4, kMostShort = kLanes / kLong;
using Quad = Vector<float, kLong * sizeof(float)>;

// Lane `s * kLong + l` of the result is the dot product of short line `s` and long line `l`.
template <int kShort, bool kIsTall>
MXLITE_INLINE Floats DotTile(const float* const (&longs)[kLong],
                             const float* const (&shorts)[kShort], const Block& block) {
  Floats sums[kShort * kLong] = {};
  int64_t depth = 0;
  for (const Segment* segment = block.segments; segment != block.segments_end; ++segment) {
    const int64_t long_start = kIsTall ? segment->offset : depth;
    const int64_t short_start = kIsTall ? depth : segment->offset, length = segment->length;
    const auto step = [&](int64_t at, const auto& load) __attribute__((always_inline)) {
      Floats values[kShort];
      MXLITE_UNROLL
      for (int s = 0; s < kShort; ++s) values[s] = load(shorts[s] + short_start + at);
      MXLITE_UNROLL
      for (int l = 0; l < kLong; ++l) {
        const Floats line = load(longs[l] + long_start + at);
        MXLITE_UNROLL
        for (int s = 0; s < kShort; ++s) sums[s * kLong + l] += line * values[s];
      }
    };
    int64_t at = 0;
    for (; at + kLanes <= length; at += kLanes) step(at, [](const float* x) { return Load(x); });
    if (at < length) step(at, [&](const float* x) { return LoadFirst(x, length - at); });
    depth += length;
  }
  return SumEach<kShort * kLong>(sums);
}

// Meets the long lines in [begin, end) with `kShort` short ones. A tall block's rows are its long
// side.
template <int kShort, bool kIsTall>
void DotStrip(const Block& block, int64_t begin, int64_t end, int64_t first_short) {
  const auto line = [&](bool is_row, int64_t index) {
    return is_row ? block.rows[index] : block.panels + index * block.panel_depth;
  };
  const int64_t long_stride = kIsTall ? block.out_stride : 1;
  const int64_t short_stride = kIsTall ? 1 : block.out_stride;
  const float *longs[kLong], *shorts[kShort];
  for (int s = 0; s < kShort; ++s) shorts[s] = line(!kIsTall, first_short + s);
  for (int64_t first = begin; first < end; first += kLong) {
    const int64_t count = end - first < kLong ? end - first : kLong;
    MXLITE_UNROLL
    for (int l = 0; l < kLong; ++l) longs[l] = line(kIsTall, first + (l < count ? l : 0));
    float dots[kLanes];
    Store(dots, DotTile<kShort, kIsTall>(longs, shorts, block));
    MXLITE_UNROLL
    for (int s = 0; s < kShort; ++s) {
      float* out = block.out + first * long_stride + (first_short + s) * short_stride;
      if (long_stride == 1 && count == kLong) {
        const Quad quad = LoadAs<Quad>(dots + s * kLong);
        StoreAs(out, block.accumulates ? quad + LoadAs<Quad>(out) : quad);
        continue;
      }
      MXLITE_UNROLL
      for (int l = 0; l < kLong; ++l, out += long_stride) {
        if (l < count) *out = block.accumulates ? dots[s * kLong + l] + *out : dots[s * kLong + l];
      }
    }
  }
}

template <bool kIsTall, int... kIndex>
void DotBlock(const Block& block, std::integer_sequence<int, kIndex...>) {
  static constexpr decltype(&DotStrip<1, kIsTall>) kStrips[] = {DotStrip<kIndex + 1, kIsTall>...};
  const int64_t longs = kIsTall ? block.row_count : block.columns;
  const int64_t shorts = kIsTall ? block.columns : block.row_count;
  // Long lines that are read more than once are taken a few at a time, to stay in the first cache.
  const int64_t span = shorts > kMostShort ? kLong : longs;
  for (int64_t begin = 0; begin < longs; begin += span) {
    for (int64_t first = 0; first < shorts; first += kMostShort) {
      const int64_t count = shorts - first < kMostShort ? shorts - first : kMostShort;
      kStrips[count - 1](block, begin, begin + span < longs ? begin + span : longs, first);
    }
  }
}

void FinishRow(float* out, int64_t count, const Epilogue& epilogue, int64_t channel,
               const float* residual) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t lanes = count - at < kLanes ? count - at : kLanes;
    Floats sum[1][1] = {{LoadUpTo(out + at, lanes)}};
    Finish(sum, epilogue, channel + at, residual,
           [&](int, int) { return LoadUpTo(residual + at, lanes); });
    StoreUpTo(out + at, sum[0][0], lanes);
  }
}

// Short rows that follow one another are finished as one, whose channels repeat.
void FinishBlock(const Block& block) {
  const int64_t columns = block.columns;
  Epilogue epilogue = *block.epilogue;
  int64_t joined = 1, channel = block.first_channel;
  float repeated[3][kLanes * kLanes];
  if (columns < kLanes && block.row_count > kLanes && block.out_stride == columns &&
      block.residual_stride == columns) {
    const float** vectors[] = {&epilogue.before, &epilogue.scale, &epilogue.after};
    for (int index = 0; index < 3; ++index) {
      for (int64_t column = 0; column < columns; ++column) {
        const float value = (*vectors[index])[channel + column];
        for (int row = 0; row < kLanes; ++row) repeated[index][row * columns + column] = value;
      }
      *vectors[index] = repeated[index];
    }
    joined = kLanes, channel = 0;
  }
  for (int64_t row = 0; row < block.row_count; row += joined) {
    const int64_t rows = block.row_count - row < joined ? block.row_count - row : joined;
    FinishRow(block.out + row * block.out_stride, rows * columns, epilogue, channel,
              block.residual ? block.residual + row * block.residual_stride : nullptr);
  }
}

void Multiply(const Block& block) {
  constexpr std::make_integer_sequence<int, kMostShort> kWidths;
  block.row_count > block.columns ? DotBlock<true>(block, kWidths)
                                  : DotBlock<false>(block, kWidths);
  if (block.epilogue) FinishBlock(block);
}

}  // namespace

template <>
const DotLoops& TableFor<DotLoops, kIsa>() {
  static constexpr DotLoops kLoops{Multiply};
  return kLoops;
}

}  // namespace mxlite::native

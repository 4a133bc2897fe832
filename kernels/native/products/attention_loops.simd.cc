// A few rows meet each line of the matrix while it is in registers, and later lines are prefetched.
#include "native/products/attention_loops.h"

#include "native/half/widening.h"
#include "native/products/lane_sums.h"

namespace mxlite::native {
namespace {

using HalfBits = uint16_t;

// With 16 registers, the sums of three rows leave just enough room.
constexpr int kRowsAtOnce = kLanes == 16 ? 4 : 3, kSumsInRow = 4;
template <class T>
constexpr int64_t kLinesAhead = 64 / sizeof(T);

MXLITE_INLINE Floats Read(const float* from, int64_t count) { return LoadUpTo(from, count); }

MXLITE_INLINE Floats Read(const HalfBits* from, int64_t count) {
  Vector<HalfBits, kVectorBytes / 2> halves{};
  std::memcpy(&halves, from, count * sizeof(HalfBits));
  return FromHalves(halves);
}

// By integers, as the address may lie beyond the array.
template <class T>
MXLITE_INLINE void FetchAhead(const T* at, int64_t stride) {
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(at) + kLinesAhead<T> * stride * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));
}

template <class T, int kRows>
void Dots(const Streamed& work, const float* const* rows, float* out) {
  const int64_t depth = work.depth, columns = work.columns, stride = work.stride;
  const int64_t out_stride = work.out_stride;
  const T* matrix = static_cast<const T*>(work.matrix);
  for (int64_t first = 0; first < columns; first += kSumsInRow) {
    const int64_t count = columns - first < kSumsInRow ? columns - first : kSumsInRow;
    const T* lines[kSumsInRow];
    MXLITE_UNROLL
    for (int i = 0; i < kSumsInRow; ++i) lines[i] = matrix + (first + (i < count ? i : 0)) * stride;
    Floats sums[kRows][kSumsInRow] = {};
    const auto step = [&](int64_t at, int64_t lanes) __attribute__((always_inline)) {
      MXLITE_UNROLL
      for (int i = 0; i < kSumsInRow; ++i) {
        FetchAhead(lines[i] + at, stride);
        const Floats line = Read(lines[i] + at, lanes);
        MXLITE_UNROLL
        for (int row = 0; row < kRows; ++row) sums[row][i] += line * Read(rows[row] + at, lanes);
      }
    };
    int64_t at = 0;
    for (; at + kLanes <= depth; at += kLanes) step(at, kLanes);
    if (at < depth) step(at, depth - at);
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats dots = SumEach<kSumsInRow>(sums[row]);
      if (count == kSumsInRow) {
        std::memcpy(out + row * out_stride + first, &dots, kSumsInRow * sizeof(float));
      } else {
        StoreFirst(out + row * out_stride + first, dots, count);
      }
    }
  }
}

// Makes `kVectors` of each row's outputs, each with so many `lanes`.
template <int kRows, int kVectors, class T>
MXLITE_INLINE void AddLines(const Streamed& work, const float* const* rows, const T* line,
                            float* out, int64_t lanes) {
  Floats sums[kRows][kVectors] = {};
  for (int64_t k = 0; k < work.depth; ++k) {
    MXLITE_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const T* at = line + k * work.stride + i * kLanes;
      if (i * kLanes * sizeof(T) % 64 == 0) FetchAhead(at, work.stride);
      const Floats values = Read(at, lanes);
      MXLITE_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][i] += values * rows[row][k];
    }
  }
  MXLITE_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MXLITE_UNROLL
    for (int i = 0; i < kVectors; ++i)
      StoreUpTo(out + row * work.out_stride + i * kLanes, sums[row][i], lanes);
  }
}

template <class T, int kRows>
void Sums(const Streamed& work, const float* const* rows, float* out) {
  const T* matrix = static_cast<const T*>(work.matrix);
  int64_t at = 0;
  for (; at + kSumsInRow * kLanes <= work.columns; at += kSumsInRow * kLanes)
    AddLines<kRows, kSumsInRow>(work, rows, matrix + at, out + at, kLanes);
  for (; at + kLanes <= work.columns; at += kLanes)
    AddLines<kRows, 1>(work, rows, matrix + at, out + at, kLanes);
  if (at < work.columns) AddLines<kRows, 1>(work, rows, matrix + at, out + at, work.columns - at);
}

template <class T, bool kIsByDots, int kRows = kRowsAtOnce>
void Multiply(const Streamed& work) {
  // Each instance takes what the wider one leaves over.
  int64_t row = kRows == kRowsAtOnce ? 0 : work.row_count / kRowsAtOnce * kRowsAtOnce;
  for (; row + kRows <= work.row_count; row += kRows) {
    (kIsByDots ? Dots<T, kRows> : Sums<T, kRows>)(work, work.rows + row,
                                                  work.out + row * work.out_stride);
  }
  if constexpr (kRows > 1) {
    if (row < work.row_count) Multiply<T, kIsByDots, kRows - 1>(work);
  }
}

bool AreFinite(const float* values, int64_t count) {
  uint32_t found = 0;
  for (int64_t i = 0; i < count; ++i) found |= (~LoadAs<uint32_t>(values + i) & 0x7f800000) == 0;
  return !found;
}

}  // namespace

template <>
const AttentionLoops& TableFor<AttentionLoops, kIsa>() {
  static constexpr AttentionLoops kLoops{{Multiply<float, true>, Multiply<float, false>},
                                         {Multiply<HalfBits, true>, Multiply<HalfBits, false>},
                                         AreFinite};
  return kLoops;
}

}  // namespace mxlite::native

// Copies, fills and transposes, for elements of 1, 2, 4 and 8 bytes.
#include "native/rows.h"
#include "native/vector.h"

namespace mxlite::native {
namespace {

// Memory, not the width of a vector, limits these loops, so AVX-512 has no shapes of its own.
#if defined(__AVX2__)
constexpr int kWidest = 32;
#else
constexpr int kWidest = 16;
#endif

// From here on the C library's choice of instructions is worth a call.
constexpr int64_t kLongRowBytes = 2048;

// Copies contiguous rows, or repeats one element along each. It takes the widest moves that fit,
// and the last one overlaps its neighbour, so that a short row costs two.
template <class T, bool kRepeats, int kBytes = kWidest>
void MoveRows(T* to, const T* from, Plane plane) {
  using V = Vector<T, kBytes>;
  constexpr int64_t kWidth = kBytes / sizeof(T);
  if constexpr (kWidth > 1) {
    if (plane.columns < kWidth) return MoveRows<T, kRepeats, kBytes / 2>(to, from, plane);
  }
  const int64_t last = plane.columns - kWidth;
  for (int64_t row = 0; row < plane.rows; ++row, to += plane.to_row, from += plane.from_row) {
    const V first = kRepeats ? *from + V{} : LoadAs<V>(from);
    const auto read = [&](int64_t column) { return kRepeats ? first : LoadAs<V>(from + column); };
    StoreAs(to, first);
    if constexpr (kBytes == kWidest) {
      for (int64_t column = kWidth; column < last; column += kWidth) {
        StoreAs(to + column, read(column));
      }
    }
    StoreAs(to + last, read(last));
  }
}

// Interleaves the low or high halves of two vectors, within each group of 16 bytes.
template <class T, int kBytes, int kHalf>
constexpr int Zip(int lane) {
  constexpr int kGroup = 16 / sizeof(T), kWidth = kBytes / sizeof(T);
  return lane / kGroup * kGroup + (kHalf * kGroup + lane % kGroup) / 2 + lane % 2 * kWidth;
}

// Writes 16 / sizeof(T) rows of one vector each. The loads place the groups of 16 bytes, which
// leaves only cheap shuffles within a group.
template <class T, int kBytes>
MXLITE_INLINE void TransposeTile(T* to, int64_t to_row, const T* from, int64_t from_column) {
  using V = Vector<T, kBytes>;
  constexpr int kRows = 16 / sizeof(T);
  V tile[kRows];
  for (int i = 0; i < kRows; ++i) {
    const T* low = from + i * from_column;
    if constexpr (kBytes == 16) {
      tile[i] = LoadAs<V>(low);
    } else {
#if defined(__AVX2__)
      tile[i] = reinterpret_cast<V>(
          _mm256_set_m128i(LoadAs<__m128i>(low + kRows * from_column), LoadAs<__m128i>(low)));
#endif
    }
  }
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kRows); ++round) {
    V zipped[kRows];
    for (int i = 0; i < kRows / 2; ++i) {
      zipped[2 * i] = Shuffle<Zip<T, kBytes, 0>>(tile[i], tile[i + kRows / 2]);
      zipped[2 * i + 1] = Shuffle<Zip<T, kBytes, 1>>(tile[i], tile[i + kRows / 2]);
    }
    for (int i = 0; i < kRows; ++i) tile[i] = zipped[i];
  }
  for (int i = 0; i < kRows; ++i) StoreAs(to + i * to_row, tile[i]);
}

// The plane holds at least one tile. The last tile of each axis overlaps its neighbour.
template <class T, int kBytes = kWidest>
void Transpose(T* to, const T* from, Plane plane) {
  constexpr int64_t kRows = 16 / sizeof(T), kColumns = kBytes / sizeof(T);
  if constexpr (kBytes > 16) {
    if (plane.columns < kColumns) return Transpose<T, 16>(to, from, plane);
  }
  const int64_t last_row = plane.rows - kRows, last_column = plane.columns - kColumns;
  for (int64_t i = 0; i < plane.rows; i += kRows) {
    const int64_t row = i < last_row ? i : last_row;
    for (int64_t j = 0; j < plane.columns; j += kColumns) {
      const int64_t column = j < last_column ? j : last_column;
      TransposeTile<T, kBytes>(to + row * plane.to_row + column, plane.to_row,
                               from + column * plane.from_column + row, plane.from_column);
    }
  }
}

// Source rows a multiple of 1 KiB apart evict one another from the L1 cache, so they are gathered
// first: float32 1024x1024 then takes 0.3 ns an element, not 1.3 (one thread, Zen 3).
template <class T>
void TransposeBlock(T* to, const T* from, Plane plane) {
  alignas(64) T gathered[kCopyBlockBytes / sizeof(T)];
  if (plane.from_column * sizeof(T) % 1024 == 0 && plane.columns > 8 &&
      plane.rows * plane.columns * sizeof(T) <= sizeof gathered) {
    MoveRows<T, false>(gathered, from,
                       {plane.columns, plane.rows, plane.rows, 1, plane.from_column, 1});
    from = gathered;
    plane.from_column = plane.rows;
  }
  Transpose(to, from, plane);
}

// Transposes to or from a few packed channels, as of an image. The compiler finds the shuffles.
template <class T, int kChannels>
bool TransposeNarrow(T* __restrict to, const T* __restrict from, Plane plane) {
  if (plane.columns == kChannels && plane.to_row == kChannels) {
    for (int64_t i = 0; i < plane.rows; ++i) {
      for (int c = 0; c < kChannels; ++c) to[i * kChannels + c] = from[c * plane.from_column + i];
    }
    return true;
  }
  if (plane.rows == kChannels && plane.from_column == kChannels) {
#pragma GCC ivdep
    for (int64_t i = 0; i < plane.columns; ++i) {
      for (int c = 0; c < kChannels; ++c) to[c * plane.to_row + i] = from[i * kChannels + c];
    }
    return true;
  }
  return false;
}

// With a step that it knows, the compiler uses whole vectors and shuffles.
template <class T, int kStep>
void MoveRowsWithStep(T* __restrict to, const T* __restrict from, Plane plane) {
  for (int64_t row = 0; row < plane.rows; ++row, to += plane.to_row, from += plane.from_row) {
    for (int64_t i = 0; i < plane.columns; ++i) to[i] = from[i * kStep];
  }
}

template <class T>
void MoveElements(T* to, const T* from, Plane plane) {
  if (plane.columns < 8 && plane.rows > plane.columns) {
    plane = {plane.columns, plane.rows,        plane.to_column,
             plane.to_row,  plane.from_column, plane.from_row};
  }
  for (int64_t row = 0; row < plane.rows; ++row, to += plane.to_row, from += plane.from_row) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < plane.columns; ++i) {
      to[i * plane.to_column] = from[i * plane.from_column];
    }
  }
}

template <class T>
void CopyPlane(void* destination, const void* source, const Plane& plane) {
  T* to = static_cast<T*>(destination);
  const T* from = static_cast<const T*>(source);
  constexpr int64_t kSize = sizeof(T), kTile = 16 / kSize;
  if (plane.to_column != 1) return MoveElements(to, from, plane);
  if (plane.from_column == 1) {
    if (plane.columns * kSize < kLongRowBytes) return MoveRows<T, false>(to, from, plane);
    for (int64_t row = 0; row < plane.rows; ++row) {
      std::memcpy(to + row * plane.to_row, from + row * plane.from_row, plane.columns * kSize);
    }
    return;
  }
  const bool transposes = plane.from_row == 1;
  if (transposes &&
      (TransposeNarrow<T, 2>(to, from, plane) || TransposeNarrow<T, 3>(to, from, plane))) {
    return;
  }
  if (plane.from_column == 0) return MoveRows<T, true>(to, from, plane);
  if (transposes && plane.rows >= kTile && plane.columns >= kTile) {
    return TransposeBlock(to, from, plane);
  }
  if (plane.from_column == -1 && plane.columns >= 32)
    return MoveRowsWithStep<T, -1>(to, from, plane);
  if (plane.from_column == 2 && plane.columns >= 32) return MoveRowsWithStep<T, 2>(to, from, plane);
  MoveElements(to, from, plane);
}

template <class T>
void CopyRow(void* out, RowInputs inputs, int64_t count) {
  if (inputs.uniform) {
    MoveRows<T, true>(static_cast<T*>(out), static_cast<const T*>(inputs.data[0]),
                      {1, count, 0, 1, 0, 0});
  } else if (out != inputs.data[0]) {
    std::memcpy(out, inputs.data[0], count * sizeof(T));
  }
}

template <class Loop>
Loop BySize(int64_t item_size, const Loop (&loops)[4]) {
  return item_size <= 8 ? loops[__builtin_ctzll(item_size)] : nullptr;
}

RowLoop FindRow(int64_t item_size) {
  return BySize<RowLoop>(
      item_size, {CopyRow<uint8_t>, CopyRow<uint16_t>, CopyRow<uint32_t>, CopyRow<uint64_t>});
}

PlaneLoop FindPlane(int64_t item_size) {
  return BySize<PlaneLoop>(item_size, {CopyPlane<uint8_t>, CopyPlane<uint16_t>, CopyPlane<uint32_t>,
                                       CopyPlane<uint64_t>});
}

}  // namespace

template <>
const CopyLoops& TableFor<CopyLoops, kIsa>() {
  static constexpr CopyLoops kLoops = {FindRow, FindPlane};
  return kLoops;
}

}  // namespace mxlite::native

// Multiplies a csr matrix, or its transpose, by a dense one, a panel of columns at a time.
#include "native/sparse/product_loops.h"

#include <type_traits>

#include "native/vector.h"

namespace mxlite::native {
namespace {

constexpr int kWidestPanel = 8 * kVectorBytes;
// In entries. At 10 a row and 64 columns, listing them saves two threads a fifth (Zen 5).
constexpr int64_t kShortRow = 24;

// Some of the entries of one row of the matrix.
template <class T>
struct Entries {
  const int64_t* indices;
  const T* values;
  int64_t begin, end;
};

// Some of the entries of several rows, by their `positions` in the other three arrays.
template <class T>
struct Listed {
  const int64_t *rows, *columns;
  const T* values;
  const int32_t* positions;
  int64_t count;
};

// Calls `store(index, load(index))` for each index below `count`, with a group's loads first. A
// load may wait for the address of an earlier store, so addresses that are loaded would make one
// chain.
template <class Load, class Store>
MXLITE_INLINE void InGroups(int64_t count, Load load, Store store) {
  constexpr int kGroup = 8;
  int64_t index = 0;
  for (; index + kGroup <= count; index += kGroup) {
    decltype(load(0)) loaded[kGroup];
#pragma GCC unroll 8
    for (int lane = 0; lane < kGroup; ++lane) loaded[lane] = load(index + lane);
    asm volatile("" ::: "memory");
#pragma GCC unroll 8
    for (int lane = 0; lane < kGroup; ++lane) store(index + lane, loaded[lane]);
  }
  for (; index < count; ++index) store(index, load(index));
}

// The columns of a dense row that stay in registers while the entries pass.
template <class T, int kBytes>
struct Panel {
  static constexpr int kPartBytes = kBytes < kVectorBytes ? kBytes : kVectorBytes;
  static constexpr int kParts = kBytes / kPartBytes, kStep = kPartBytes / sizeof(T);
  using Part = std::conditional_t<kStep == 1, T, Vector<T, kPartBytes>>;

  // Sets the row `to` to the weighted sum of the entries' rows of `from`.
  MXLITE_INLINE static void Gather(Entries<T> row, const T* from, T* to, int64_t width) {
    Part sums[kParts] = {};
    for (int64_t entry = row.begin; entry < row.end; ++entry) {
      const T *source = from + row.indices[entry] * width, value = row.values[entry];
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        sums[part] += value * LoadAs<Part>(source + part * kStep);
      }
    }
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part) StoreAs(to + part * kStep, sums[part]);
  }

  // Adds multiples of the row `from` to the entries' rows of `to`.
  MXLITE_INLINE static void Scatter(Entries<T> row, const T* from, T* to, int64_t width) {
    Part terms[kParts];
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part) terms[part] = LoadAs<Part>(from + part * kStep);
    for (int64_t entry = row.begin; entry < row.end; ++entry) {
      T *target = to + row.indices[entry] * width, value = row.values[entry];
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        StoreAs(target + part * kStep, LoadAs<Part>(target + part * kStep) + value * terms[part]);
      }
    }
  }

  // The same, but each entry has a row of its own in `from`.
  MXLITE_INLINE static void Scatter(Listed<T> list, const T* from, T* to, int64_t width) {
    const auto find = [&](int64_t index) {
      return to + list.columns[list.positions[index]] * width;
    };
    InGroups(list.count, find, [&](int64_t index, T* target) {
      const int64_t entry = list.positions[index];
      const T *source = from + list.rows[entry] * width, value = list.values[entry];
      Part sums[kParts];
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        sums[part] =
            LoadAs<Part>(target + part * kStep) + value * LoadAs<Part>(source + part * kStep);
      }
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) StoreAs(target + part * kStep, sums[part]);
    });
  }
};

// Covers the columns from `column` on with panels of `kBytes`, and then with narrower ones.
template <bool kScatters, int kBytes = kWidestPanel, class Some, class T>
MXLITE_INLINE void OverPanels(Some row, const T* from, T* to, int64_t width, int64_t column = 0) {
  constexpr int kColumns = kBytes / sizeof(T);
  while (column + kColumns <= width) {
    if constexpr (kScatters) {
      Panel<T, kBytes>::Scatter(row, from + column, to + column, width);
    } else {
      Panel<T, kBytes>::Gather(row, from + column, to + column, width);
    }
    column += kColumns;
    if (kBytes < kWidestPanel) break;
  }
  if constexpr (kColumns > 1) {
    if (column < width) OverPanels<kScatters, kBytes / 2>(row, from, to, width, column);
  }
}

// A long row has four sums, which hides the latency of an add. A short one overlaps with the next.
template <class T>
MXLITE_INLINE T InnerProduct(Entries<T> row, const T* vector) {
  const auto term = [&](int64_t entry) { return row.values[entry] * vector[row.indices[entry]]; };
  int64_t entry = row.begin;
  T sum = 0;
  if (row.end - entry >= 24) {
    T second = 0, third = 0, fourth = 0;
    for (; entry + 4 <= row.end; entry += 4) {
      sum += term(entry), second += term(entry + 1);
      third += term(entry + 2), fourth += term(entry + 3);
    }
    sum = (sum + second) + (third + fourth);
  }
  for (; entry < row.end; ++entry) sum += term(entry);
  return sum;
}

template <class T>
MXLITE_INLINE Entries<T> RowOf(const CsrView& matrix, int64_t row) {
  return {matrix.indices, static_cast<const T*>(matrix.values), matrix.indptr[row],
          matrix.indptr[row + 1]};
}

template <class T>
void Plain(const CsrProduct& product, int64_t begin, int64_t end) {
  const CsrView matrix = product.matrix;
  const int64_t width = product.width;
  const T* other = static_cast<const T*>(product.other);
  T* out = static_cast<T*>(product.out);
  if (width == 1) {
    for (int64_t row = begin; row < end; ++row) {
      out[row] = InnerProduct(RowOf<T>(matrix, row), other);
    }
    return;
  }
  for (int64_t row = begin; row < end; ++row) {
    OverPanels<false>(RowOf<T>(matrix, row), other, out + row * width, width);
  }
}

// The first of a row's entries whose column is `column` or later. Each step of a bisection waits
// for memory, so the last ones give way to counting.
template <class T>
MXLITE_INLINE int64_t FirstFrom(Entries<T> row, int64_t column) {
  int64_t first = row.begin, count = row.end - row.begin, before = 0;
  for (; count > 256; count -= count / 2) {
    first += row.indices[first + count / 2 - 1] < column ? count / 2 : 0;
  }
  for (int64_t entry = 0; entry < count; ++entry) before += row.indices[first + entry] < column;
  return first + before;
}

// Rows are often too short for a loop of their own, whose end is mispredicted. So something of each
// row is spread over a batch of entries, by stores that may overshoot, and later loops ignore rows.
template <class Item>
struct Batch {
  static constexpr int64_t kMost = 512, kSpan = 128 / sizeof(Item);

  // Takes entries from `first` on, and before `stop`. `row` moves on to the last one's.
  template <class ItemOf>
  MXLITE_INLINE int64_t Fill(const int64_t* indptr, int64_t first, int64_t stop, int64_t& row,
                             ItemOf item_of) {
    const int64_t size = stop - first < kMost ? stop - first : kMost;
    for (int64_t entry = 0;; ++row) {
      const int64_t next = indptr[row + 1] - first, last = next < size ? next : size;
      const Item item = item_of(row);
      do {
        for (int lane = 0; lane < kSpan; ++lane) items[entry + lane] = item;
      } while ((entry += kSpan) < last);
      if ((entry = last) == size) return size;
    }
  }

  alignas(64) Item items[kMost + kSpan];
};

template <class T>
void AddTerms(const CsrProduct& product, int64_t row, int64_t end) {
  const int64_t *indptr = product.matrix.indptr, stop = indptr[end];
  const T* vector = static_cast<const T*>(product.other);
  T* out = static_cast<T*>(product.out);
  Batch<T> batch;
  T* terms = batch.items;
  for (int64_t first = indptr[row]; first < stop; first += batch.kMost) {
    const int64_t size =
        batch.Fill(indptr, first, stop, row, [=](int64_t at) { return vector[at]; });
    const T* values = static_cast<const T*>(product.matrix.values) + first;
    for (int64_t entry = 0; entry < size; ++entry) {
      const T term = terms[entry] * values[entry];
      terms[entry] = term == 0 ? 0 : term;  // Never -0.
    }
    const int64_t* indices = product.matrix.indices + first;
    const auto find = [&](int64_t entry) {
      if (entry % 8 == 0) {
        __builtin_prefetch(indices + batch.kMost + entry);
        __builtin_prefetch(values + batch.kMost + entry);
      }
      return indices[entry];
    };
    InGroups(size, find, [&](int64_t entry, int64_t column) { out[column] += terms[entry]; });
  }
}

// Lists the entries in columns `begin` to `end` without a branch, and then adds their terms.
template <class T>
void ScatterShortRows(const CsrProduct& product, int64_t begin, int64_t end) {
  const CsrView matrix = product.matrix;
  const int64_t width = product.width, stop = matrix.indptr[matrix.rows];
  const T *other = static_cast<const T*>(product.other),
          *values = static_cast<const T*>(matrix.values);
  T* out = static_cast<T*>(product.out);
  Batch<int64_t> rows;
  int32_t own[rows.kMost];
  for (int64_t first = 0, row = 0; first < stop; first += rows.kMost) {
    const int64_t size = rows.Fill(matrix.indptr, first, stop, row, [](int64_t at) { return at; });
    const int64_t* columns = matrix.indices + first;
    int64_t count = 0;
    const auto is_own = [&](int64_t entry) {
      return static_cast<uint64_t>(columns[entry] - begin) < static_cast<uint64_t>(end - begin);
    };
    InGroups(size, is_own,
             [&](int64_t entry, bool is_kept) { own[count] = entry, count += is_kept; });
    OverPanels<true>(Listed<T>{rows.items, columns, values + first, own, count}, other, out, width);
  }
}

template <class T>
void Transposed(const CsrProduct& product, int64_t begin, int64_t end) {
  const CsrView matrix = product.matrix;
  const int64_t width = product.width;
  const T* other = static_cast<const T*>(product.other);
  T* out = static_cast<T*>(product.out);
  std::memset(out + begin * width, 0, (end - begin) * width * sizeof(T));
  if (matrix.indptr[matrix.rows] < kShortRow * matrix.rows) {
    return ScatterShortRows<T>(product, begin, end);
  }
  for (int64_t index = 0; index < matrix.rows; ++index) {
    Entries<T> row = RowOf<T>(matrix, index);
    if (begin > 0) row.begin = FirstFrom(row, begin);
    if (end < matrix.columns) row.end = FirstFrom(row, end);
    if (row.begin < row.end) OverPanels<true>(row, other + index * width, out, width);
  }
}

}  // namespace

template <>
const CsrProductLoops& TableFor<CsrProductLoops, kIsa>() {
  static constexpr CsrProductLoops kLoops{{Plain<float>, Plain<double>},
                                          {Transposed<float>, Transposed<double>},
                                          {AddTerms<float>, AddTerms<double>}};
  return kLoops;
}

}  // namespace mxlite::native

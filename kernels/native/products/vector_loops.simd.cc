// Each loop streams several lines of the matrix at once, which memory serves faster than one.
#include "native/products/vector_loops.h"

#include "native/math.h"

namespace mxlite::native {
namespace {

// Longer sums go on in double precision, so that their error does not grow with their length.
constexpr int64_t kRunLength = 4096;
constexpr int64_t kLongRow = 2048;

// A double is two lanes of floats to a masked load.
template <class T>
MXLITE_INLINE Vector<T> LoadSome(const T* from, int64_t count) {
  if constexpr (kIsa == Isa::kPortable) {
    Vector<T> values{};
    for (int lane = 0; lane < count; ++lane) values[lane] = from[lane];
    return values;
  } else {
    return reinterpret_cast<Vector<T>>(
        LoadFirst(reinterpret_cast<const float*>(from), count * (sizeof(T) / sizeof(float))));
  }
}

MXLITE_INLINE double Total(Floats sums) { return SumLanes(sums); }
MXLITE_INLINE double Total(Vector<double> sums) {
  double total = sums[0];
  for (int lane = 1; lane < kLanes / 2; ++lane) total += sums[lane];
  return total;
}

template <int kRows, int kVectors, class T, class Out>
MXLITE_INLINE void DotRows(Out* out, const T* matrix, int64_t stride, const T* vector,
                           int64_t vector_stride, int64_t depth) {
  using V = Vector<T>;
  constexpr int kWidth = sizeof(V) / sizeof(T);
  double totals[kRows] = {};
  for (int64_t at = 0; at < depth;) {
    const int64_t end = depth - at < kRunLength ? depth : at + kRunLength;
    V sums[kRows][kVectors] = {};
    for (; at + kVectors * kWidth <= end; at += kVectors * kWidth) {
      for (int part = 0; part < kVectors; ++part) {
        for (int row = 0; row < kRows; ++row) {
          sums[row][part] += LoadAs<V>(matrix + row * stride + at + part * kWidth) *
                             LoadAs<V>(vector + row * vector_stride + at + part * kWidth);
        }
      }
    }
    for (int64_t count; at < end; at += count) {
      count = end - at < kWidth ? end - at : kWidth;
      for (int row = 0; row < kRows; ++row) {
        sums[row][0] += LoadSome(matrix + row * stride + at, count) *
                        LoadSome(vector + row * vector_stride + at, count);
      }
    }
    for (int row = 0; row < kRows; ++row) {
      for (int part = 1; part < kVectors; ++part) sums[row][0] += sums[row][part];
      totals[row] += Total(sums[row][0]);
    }
  }
  for (int row = 0; row < kRows; ++row) out[row] = static_cast<Out>(totals[row]);
}

// A long row is read as several lines too.
template <class T>
T DotOfOneRow(const T* row, const T* vector, int64_t depth) {
  constexpr int kLines = 4;
  const int64_t length = depth < kLongRow ? 0 : depth / (kLines * kLanes) * kLanes;
  double totals[kLines + 1] = {};
  if (length) DotRows<kLines, 2>(totals, row, length, vector, length, length);
  const int64_t done = kLines * length;
  DotRows<1, 8>(totals + kLines, row + done, 0, vector + done, 0, depth - done);
  return static_cast<T>(totals[0] + totals[1] + totals[2] + totals[3] + totals[4]);
}

template <class T>
void AlongRows(T* out, int64_t count, const T* matrix, int64_t stride, const T* vector,
               int64_t depth) {
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) {
    DotRows<4, 2>(out + row, matrix + row * stride, stride, vector, 0, depth);
  }
  for (; row < count; ++row) out[row] = DotOfOneRow(matrix + row * stride, vector, depth);
}

template <int kLines, class T>
void AddLines(T* __restrict out, int64_t count, const T* __restrict matrix, int64_t stride,
              const T* __restrict factors) {
  for (int64_t i = 0; i < count; ++i) {
    T sum = matrix[i] * factors[0];
    for (int line = 1; line < kLines; ++line) sum += matrix[line * stride + i] * factors[line];
    out[i] += sum;
  }
}

template <class T>
void AddRun(T* out, int64_t count, const T* matrix, int64_t stride, const T* vector,
            int64_t depth) {
  std::memset(out, 0, count * sizeof(T));
  int64_t line = 0;
  for (; line + 8 <= depth; line += 8) {
    AddLines<8>(out, count, matrix + line * stride, stride, vector + line);
  }
  for (; line < depth; ++line)
    AddLines<1>(out, count, matrix + line * stride, stride, vector + line);
}

template <class T>
void AlongColumns(T* out, int64_t count, const T* matrix, int64_t stride, const T* vector,
                  int64_t depth) {
  if (depth <= kRunLength) return AddRun(out, count, matrix, stride, vector, depth);
  constexpr int64_t kWidth = 2048;
  for (int64_t first = 0; first < count; first += kWidth) {
    const int64_t width = count - first < kWidth ? count - first : kWidth;
    double totals[kWidth] = {};
    for (int64_t line = 0; line < depth; line += kRunLength) {
      const int64_t lines = depth - line < kRunLength ? depth - line : kRunLength;
      AddRun(out + first, width, matrix + line * stride + first, stride, vector + line, lines);
      for (int64_t i = 0; i < width; ++i) totals[i] += out[first + i];
    }
    for (int64_t i = 0; i < width; ++i) out[first + i] = static_cast<T>(totals[i]);
  }
}

}  // namespace

template <>
const VectorLoopsOf<float>& TableFor<VectorLoopsOf<float>, kIsa>() {
  static constexpr VectorLoopsOf<float> kLoops{AlongRows<float>, AlongColumns<float>};
  return kLoops;
}

template <>
const VectorLoopsOf<double>& TableFor<VectorLoopsOf<double>, kIsa>() {
  static constexpr VectorLoopsOf<double> kLoops{AlongRows<double>, AlongColumns<double>};
  return kLoops;
}

}  // namespace mxlite::native

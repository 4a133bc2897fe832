// Each loop streams several lines of the matrix at once, which memory serves faster than one.
#include "native/products/vector_loops.h"

#include "native/math.h"

namespace mxlite::native {
namespace {

// Longer sums go on in double precision, so that their error does not grow with their length.
constexpr int64_t kRunLength = 4096;

template <int kRows, int kVectors>
void DotRows(float* out, const float* matrix, int64_t stride, const float* vector, int64_t depth) {
  double totals[kRows] = {};
  for (int64_t at = 0; at < depth;) {
    const int64_t end = depth - at < kRunLength ? depth : at + kRunLength;
    Floats sums[kRows][kVectors] = {};
    for (; at + kVectors * kLanes <= end; at += kVectors * kLanes) {
      for (int part = 0; part < kVectors; ++part) {
        const Floats values = Load(vector + at + part * kLanes);
        for (int row = 0; row < kRows; ++row) {
          sums[row][part] += Load(matrix + row * stride + at + part * kLanes) * values;
        }
      }
    }
    for (int64_t count; at < end; at += count) {
      count = end - at < kLanes ? end - at : kLanes;
      const Floats values = LoadFirst(vector + at, count);
      for (int row = 0; row < kRows; ++row) {
        sums[row][0] += LoadFirst(matrix + row * stride + at, count) * values;
      }
    }
    for (int row = 0; row < kRows; ++row) {
      for (int part = 1; part < kVectors; ++part) sums[row][0] += sums[row][part];
      totals[row] += SumLanes(sums[row][0]);
    }
  }
  for (int row = 0; row < kRows; ++row) out[row] = static_cast<float>(totals[row]);
}

void AlongRows(float* out, int64_t count, const float* matrix, int64_t stride, const float* vector,
               int64_t depth) {
  int64_t row = 0;
  for (; row + 4 <= count; row += 4) {
    DotRows<4, 2>(out + row, matrix + row * stride, stride, vector, depth);
  }
  for (; row < count; ++row) DotRows<1, 8>(out + row, matrix + row * stride, stride, vector, depth);
}

template <int kLines>
void AddLines(float* __restrict out, int64_t count, const float* __restrict matrix, int64_t stride,
              const float* __restrict factors) {
  for (int64_t i = 0; i < count; ++i) {
    float sum = matrix[i] * factors[0];
    for (int line = 1; line < kLines; ++line) sum += matrix[line * stride + i] * factors[line];
    out[i] += sum;
  }
}

void AddRun(float* out, int64_t count, const float* matrix, int64_t stride, const float* vector,
            int64_t depth) {
  std::memset(out, 0, count * sizeof(float));
  int64_t line = 0;
  for (; line + 8 <= depth; line += 8) {
    AddLines<8>(out, count, matrix + line * stride, stride, vector + line);
  }
  for (; line < depth; ++line)
    AddLines<1>(out, count, matrix + line * stride, stride, vector + line);
}

void AlongColumns(float* out, int64_t count, const float* matrix, int64_t stride,
                  const float* vector, int64_t depth) {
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
    for (int64_t i = 0; i < width; ++i) out[first + i] = static_cast<float>(totals[i]);
  }
}

}  // namespace

template <>
const VectorLoops& TableFor<VectorLoops, kIsa>() {
  static constexpr VectorLoops kLoops{AlongRows, AlongColumns};
  return kLoops;
}

}  // namespace mxlite::native

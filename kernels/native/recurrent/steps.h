// What the forward and backward kernels share: the order of steps, and their products.
#pragma once

#include "mxlite/parallel.h"
#include "native/products/product.h"
#include "native/recurrent/kernels.h"

namespace mxlite::native {

// The first row of a step, and of the boundaries before and after it in the history.
struct StepRows {
  StepRows(const ScanShape& shape, int64_t turn)
      : step((shape.is_reversed ? shape.steps - 1 - turn : turn) * shape.batch),
        before(shape.is_reversed ? step + shape.batch : step),
        after(shape.is_reversed ? step : step + shape.batch) {}

  int64_t step, before, after;
};

// Calls `body(sequence)` for each sequence of the batch.
template <class Body>
void ForEachSequence(const ScanShape& shape, int threads, const Body& body) {
  constexpr int64_t kThreadGrain = 2048;  // In gates: about 3 microseconds.
  threads = ThreadsFor(shape.batch * shape.width(), kThreadGrain, threads);
  ParallelRanges(shape.batch, threads, [&](int64_t begin, int64_t end, int) {
    const SubnormalsAsZero mode;  // Gradients vanish that far.
    for (int64_t sequence = begin; sequence < end; ++sequence) body(sequence);
  });
}

// A product of contiguous matrices, of which the right one is packed.
inline Product PackedProduct(int64_t rows, int64_t depth, int64_t columns, int threads) {
  return {{{{rows, depth}}, {{0, depth}}, columns, columns, {}, {}, {}}, threads};
}

inline void Multiply(const Product& product, const float* left, const float* right, float* out) {
  product.Run({left, right, out, nullptr, nullptr, nullptr});
}

// In elements that are copied: about 10 microseconds.
inline constexpr int64_t kCopyGrain = 32 << 10;

inline void PackInParallel(const Packer& packer, float* to, const float* from, const Matrix& matrix,
                           int threads) {
  constexpr int64_t kColumns = 64;  // Whole panels of every instruction set.
  threads = ThreadsFor(matrix.rows * matrix.columns, kCopyGrain, threads);
  ParallelTasks(DivideUp(matrix.columns, kColumns), threads, [&](int64_t task, int) {
    const int64_t first = task * kColumns;
    Matrix part = matrix;
    part.columns = std::min(kColumns, matrix.columns - first);
    packer.Pack(to + first * matrix.rows, from + first * matrix.column_stride, part);
  });
}

}  // namespace mxlite::native

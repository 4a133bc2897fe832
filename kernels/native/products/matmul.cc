// Products of two arrays, and of a matrix and a vector.
#include "mxlite/parallel.h"
#include "native/products/kernels.h"
#include "native/products/product.h"
#include "native/products/vector_loops.h"

namespace mxlite::native {
namespace {

// In elements: about 20 microseconds.
constexpr int64_t kPackingGrain = 32 << 10;

class MatrixPacking final : public Kernel {
 public:
  MatrixPacking(const Stack& stack, int threads)
      : matrix_(stack.matrix),
        offset_(stack.offset),
        threads_(ThreadsFor(packer_.Size(matrix_), kPackingGrain, threads)) {
    releases_gil = packer_.Size(matrix_) > kPackingGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const int64_t width = loops_.panel_columns;
    ParallelRanges(
        DivideUp(matrix_.columns, width), threads_, [&](int64_t begin, int64_t end, int) {
          Matrix part = matrix_;
          part.columns = std::min(end * width, matrix_.columns) - begin * width;
          packer_.Pack(
              static_cast<float*>(outputs[0]) + begin * width * part.rows,
              static_cast<const float*>(inputs[0]) + offset_ + begin * width * part.column_stride,
              part);
        });
  }

 private:
  const TileLoops& loops_ = ActiveTable<TileLoops>();
  Packer packer_;
  Matrix matrix_;
  int64_t offset_;
  int threads_;
};

class MatrixProductKernel final : public Kernel {
 public:
  MatrixProductKernel(ProductShape shape, int64_t left_offset, int64_t right_offset,
                      const EpilogueProgram& epilogue, int threads)
      : product_(shape, threads),
        epilogue_(epilogue),
        columns_(shape.columns),
        left_offset_(left_offset),
        right_offset_(right_offset) {
    shape.unpacked.reset();
    if (shape.may_be_packed) of_packed_.emplace(shape, threads);
    ScratchLayout scratch;
    scratch.Reserve(product_.scratch_floats());
    vectors_ = scratch.Reserve(epilogue.IsEmpty() ? 0 : epilogue.ScratchFloats(columns_));
    tiles_ = scratch.Reserve(threads * epilogue.tail.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    std::optional<Epilogue> epilogue;
    if (!epilogue_.IsEmpty()) {
      epilogue = epilogue_.Prepare(columns_, inputs, context.arguments, scratch + vectors_);
    }
    const bool is_packed = of_packed_ && inputs[2];
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    (is_packed ? *of_packed_ : product_)
        .Run({static_cast<const float*>(inputs[0]) + left_offset_,
              static_cast<const float*>(inputs[1 + is_packed]) + (is_packed ? 0 : right_offset_),
              epilogue_.Out(outputs), epilogue ? &*epilogue : nullptr, epilogue_.Residual(inputs),
              scratch, &tail});
  }

 private:
  Product product_;
  std::optional<Product> of_packed_;
  EpilogueProgram epilogue_;
  int64_t columns_, left_offset_, right_offset_, vectors_, tiles_;
};

// In bytes of the matrix: about 5 microseconds.
constexpr int64_t kThreadGrain = 256 << 10;
// Outputs that stay in the first-level cache while lines of the matrix are added to them.
constexpr int64_t kMaxSpanBytes = 16 << 10;

template <class T>
class MatrixVectorKernel final : public Kernel {
 public:
  MatrixVectorKernel(const Stack& matrices, const Stack& vectors, int threads)
      : matrices_(matrices), vectors_(vectors), batch_(Count(matrices.batch)) {
    const Matrix& matrix = matrices.matrix;
    const int64_t work = batch_ * matrix.rows * matrix.columns * kItemSize;
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    // As many for each thread.
    const int64_t parts =
        RoundUp(DivideUp(matrix.rows * kItemSize, kMaxSpanBytes), DivideUp(threads_, batch_));
    span_ = RoundUp(DivideUp(matrix.rows, parts), matrix.column_stride == 1 ? 4 : 16);
    parts_ = DivideUp(matrix.rows, span_);
    threads_ = static_cast<int>(std::min<int64_t>(threads_, batch_ * parts_));
    releases_gil = work > 4 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const Matrix& matrix = matrices_.matrix;
    const auto loop = matrix.column_stride == 1 ? loops_.along_rows : loops_.along_columns;
    ParallelTasks(batch_ * parts_, threads_, [&](int64_t task, int) {
      const int64_t batch = task / parts_, first = task % parts_ * span_;
      loop(static_cast<T*>(outputs[0]) + batch * matrix.rows + first,
           std::min(span_, matrix.rows - first),
           static_cast<const T*>(inputs[0]) + matrices_.offset + OffsetOf(matrices_.batch, batch) +
               first * matrix.row_stride,
           matrix.column_stride == 1 ? matrix.row_stride : matrix.column_stride,
           static_cast<const T*>(inputs[1]) + vectors_.offset + OffsetOf(vectors_.batch, batch),
           matrix.columns);
    });
  }

 private:
  static constexpr int64_t kItemSize = sizeof(T);

  const VectorLoopsOf<T>& loops_ = ActiveTable<VectorLoopsOf<T>>();
  Stack matrices_, vectors_;
  int64_t batch_, span_, parts_;
  int threads_;
};

}  // namespace

LayerKernels MatrixProduct(const Stack& left, const Stack& right, const Stack& out,
                           bool may_be_packed, const EpilogueProgram& epilogue, int threads) {
  const ProductShape shape{.rows = {{left.matrix.rows, left.matrix.row_stride}},
                           .segments = {{0, left.matrix.columns}},
                           .columns = right.matrix.columns,
                           .out_stride = out.matrix.row_stride,
                           .left_batch = left.batch,
                           .right_batch = right.batch,
                           .out_batch = out.batch,
                           .unpacked = right.matrix,
                           .may_be_packed = may_be_packed};
  return {Make<MatrixProductKernel>(shape, left.offset, right.offset, epilogue, threads),
          Make<MatrixPacking>(right, threads),
          Packer().Size(right.matrix) * static_cast<int64_t>(sizeof(float))};
}

Ref<Kernel> MatrixVectorProduct(const Stack& matrices, const Stack& vectors, DType dtype,
                                int threads) {
  if (dtype == DType::kFloat64) return Make<MatrixVectorKernel<double>>(matrices, vectors, threads);
  return Make<MatrixVectorKernel<float>>(matrices, vectors, threads);
}

}  // namespace mxlite::native

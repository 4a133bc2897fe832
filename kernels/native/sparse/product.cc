// Brings every form of a sparse `dot` to a csr matrix, or its transpose, times a dense one.
#include "mxlite/rounding.h"
#include "native/rows.h"
#include "native/sparse/multiplier.h"

namespace mxlite::native {
namespace {

// The entries of a matrix that meet a stored row of a row_sparse operand, renumbered to multiply
// that operand's data.
class Restricted {
 public:
  Restricted(const CsrView& whole, bool is_transposed, const SparseInput& other, int64_t item_bytes)
      : view(whole),
        indptr_(whole.rows + 1),
        indices_(whole.count()),
        values_(whole.count() * item_bytes) {
    int64_t *indptr = indptr_.data(), *indices = indices_.data(), count = 0;
    (is_transposed ? view.rows : view.columns) = other.count();
    for (int64_t index = 0; index < view.rows; ++index) {
      const int64_t row = is_transposed ? other.indices()[index] : index;
      indptr[index] = count;
      for (int64_t entry = whole.indptr[row]; entry < whole.indptr[row + 1]; ++entry) {
        const int64_t column = whole.indices[entry];
        indices[count] = is_transposed ? column : FindRow(other, whole.columns, column);
        if (indices[count] < 0) continue;
        CopyItem(values_.data(), count++, whole.values, entry, item_bytes);
      }
    }
    indptr[view.rows] = count;
    view.indptr = indptr, view.indices = indices, view.values = values_.data();
  }

  CsrView view;

 private:
  Temporary<int64_t> indptr_, indices_;
  Temporary<std::byte> values_;
};

class ProductKernel final : public Kernel {
 public:
  ProductKernel(const SparseProduct& form, int threads)
      : form_(form),
        multiplier_(form.matrix.dtype, threads),
        copy_plane_(ActiveTable<CopyLoops>().find_plane(form.matrix.item_bytes())),
        threads_(threads),
        item_bytes_(form.matrix.item_bytes()),
        inner_(form.transposes_matrix ? form.matrix.rows : form.matrix.columns),
        outer_(form.transposes_matrix ? form.matrix.columns : form.matrix.rows) {
    // A vector is its own transpose.
    form_.transposes_other &= form.width > 1;
    form_.transposes_result &= form.width > 1 && form.result == Stype::kDefault;
    if (form_.transposes_other) result_offset_ = RoundUp(inner_ * form.width * item_bytes_, 64);
    scratch_bytes = result_offset_ + form_.transposes_result * outer_ * form.width * item_bytes_;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const SparseInput matrix(inputs[0], form_.matrix.offsets());
    CsrProduct product{{form_.matrix.rows, form_.matrix.columns, matrix.indptr(), matrix.indices(),
                        matrix.data<std::byte>()},
                       inputs[1],
                       form_.width,
                       form_.transposes_result ? context.scratch + result_offset_ : outputs[0]};
    if (form_.transposes_other) {
      Transpose(inputs[1], form_.width, inner_, context.scratch);
      product.other = context.scratch;
    }
    std::unique_ptr<Restricted> restricted;
    if (form_.other == Stype::kRowSparse) {
      const SparseInput other(inputs[1], 0);
      product.other = other.data<std::byte>();
      if (other.count() < inner_) {
        restricted = std::make_unique<Restricted>(product.matrix, form_.transposes_matrix, other,
                                                  item_bytes_);
        product.matrix = restricted->view;
      }
    }
    if (form_.result == Stype::kRowSparse) return multiplier_.TransposedToRows(product, context);
    if (form_.result == Stype::kCsr) return MakeCsr(product, context);
    form_.transposes_matrix ? multiplier_.Transposed(product) : multiplier_.Plain(product);
    if (form_.transposes_result) Transpose(product.out, outer_, form_.width, outputs[0]);
  }

 private:
  // The transpose of the row_sparse product, so every row stores the same columns.
  void MakeCsr(const CsrProduct& product, const Context& context) const {
    Intermediate transpose;
    multiplier_.TransposedToRows(product, transpose.context());
    const SparseInput columns(transpose.data(), 0);
    const int64_t rows = form_.width, length = columns.count();
    const SparseOutput out = AllocateSparse(context, 0, rows + 1, rows * length, item_bytes_);
    for (int64_t row = 0; row <= rows; ++row) out.indptr()[row] = row * length;
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(columns.indices(), length, out.indices() + row * length);
    }
    Transpose(columns.data<std::byte>(), length, rows, out.data<std::byte>());
  }

  void Transpose(const void* from, int64_t rows, int64_t columns, void* to) const {
    const int64_t height = 256 / item_bytes_, length = kCopyBlockBytes / 256;
    const int64_t across = DivideUp(columns, length), blocks = DivideUp(rows, height) * across;
    const int threads = ThreadsFor(2 * rows * columns * item_bytes_, kBytesPerThread, threads_);
    ParallelRanges(blocks, threads, [&](int64_t begin, int64_t end, int) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t row = block / across * height, column = block % across * length;
        copy_plane_(Bytes(to) + (column * rows + row) * item_bytes_,
                    Bytes(from) + (row * columns + column) * item_bytes_,
                    {std::min(length, columns - column), std::min(height, rows - row), rows, 1, 1,
                     columns});
      }
    });
  }

  SparseProduct form_;
  Multiplier multiplier_;
  PlaneLoop copy_plane_;
  int threads_;
  int64_t item_bytes_;
  int64_t inner_, outer_;  // The rows of the other operand, and of the result.
  int64_t result_offset_ = 0;
};

}  // namespace

Ref<Kernel> MakeSparseProduct(const SparseProduct& product, int threads) {
  return Make<ProductKernel>(product, threads);
}

}  // namespace mxlite::native

// Products of two arrays. Neither is a weight, so the right one is packed anew on each run.
#include "loops/gemm/plans.h"
#include "loops/gemm/product.h"
#include "mxlite/parallel.h"

namespace mxlite::loops {
namespace {

class MatrixProductPlan final : public Plan {
 public:
  MatrixProductPlan(const Stack& left, const Stack& right, const Pieces& right_index,
                    const Stack& out, const EpilogueRecipe& epilogue, int threads)
      : right_batch_(right.batch),
        packer_(right.matrix),
        panel_count_(packer_.panel_count()),
        packed_size_(packer_.size()),
        product_({{{left.matrix.rows, left.matrix.row_stride}},
                  {{0, left.matrix.columns}},
                  right.matrix.columns,
                  out.matrix.row_stride,
                  left.batch,
                  right_index,
                  out.batch,
                  false,
                  false},
                 threads),
        epilogue_(epilogue) {
    ScratchLayout scratch;
    scratch.Reserve(Count(right_batch_) * packed_size_);
    vectors_ = scratch.Reserve(epilogue.IsEmpty() ? 0 : epilogue.ScratchFloats(out.matrix.columns));
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* packed = reinterpret_cast<float*>(context.scratch);
    Pack(packed, static_cast<const float*>(inputs[1]));
    Epilogue epilogue;
    if (!epilogue_.IsEmpty()) {
      epilogue =
          epilogue_.Prepare(packer_.matrix().columns, inputs, context.arguments, packed + vectors_);
    }
    product_.Run(static_cast<const float*>(inputs[0]), packed, static_cast<float*>(outputs[0]),
                 epilogue_.IsEmpty() ? nullptr : &epilogue, epilogue_.Residual(inputs));
  }

 private:
  void Pack(float* packed, const float* right) const {
    const int64_t count = Count(right_batch_) * panel_count_;
    ParallelRanges(count, product_.threads(), [&](int64_t begin, int64_t end, int) {
      int64_t matrix = begin ? begin / panel_count_ : 0, panel = begin - matrix * panel_count_;
      for (int64_t index = begin; index < end; ++index) {
        float* to =
            packed + matrix * packed_size_ + packer_.FirstColumn(panel) * packer_.matrix().rows;
        packer_.PackPanel(to, right + OffsetOf(right_batch_, matrix), panel);
        if (++panel == panel_count_) ++matrix, panel = 0;
      }
    });
  }

  Pieces right_batch_;
  Packer packer_;
  int64_t panel_count_, packed_size_;
  Product product_;
  EpilogueRecipe epilogue_;
  int64_t vectors_;
};

}  // namespace

Ref<Plan> MatrixProduct(const Stack& left, const Stack& right, const Pieces& right_index,
                        const Stack& out, const EpilogueRecipe& epilogue, int threads) {
  return Make<MatrixProductPlan>(left, right, right_index, out, epilogue, threads);
}

}  // namespace mxlite::loops

// Walks a scan's steps backwards, and then takes the gradients of its data and of each weight with
// one large product.
#include "native/recurrent/steps.h"

namespace mxlite::native {
namespace {

// The positions of the inputs, and of the outputs.
enum Input {
  kData,
  kInputWeight,
  kRecurrentWeight,
  kGates = 5,
  kStates,
  kCells,
  kOutputGrad,
  kLastStateGrad,
  kLastCellGrad
};
enum Output {
  kDataGrad,
  kInputWeightGrad,
  kRecurrentWeightGrad,
  kInputBiasGrad,
  kRecurrentBiasGrad,
  kStateGrad,
  kCellGrad
};

class ScanGradientKernel final : public Kernel {
 public:
  ScanGradientKernel(const ScanShape& shape, int threads)
      : shape_(shape),
        recurrence_(PackedProduct(shape.batch, shape.width(), shape.size, threads)),
        data_(PackedProduct(shape.rows(), shape.width(), shape.features, threads)),
        input_weight_(PackedProduct(shape.width(), shape.rows(), shape.features, threads)),
        recurrent_weight_(PackedProduct(shape.width(), shape.rows(), shape.size, threads)),
        threads_(threads) {
    const int64_t sums = shape.rows() * shape.width();
    ScratchLayout scratch;
    input_grad_ = scratch.Reserve(sums);
    recurrent_grad_ = shape.kind == CellKind::kGru ? scratch.Reserve(sums) : input_grad_;
    carried_ = scratch.Reserve(shape.batch * shape.size);
    const int64_t columns = packer_.Padded(std::max(shape.size, shape.features));
    by_gate_ = scratch.Reserve(shape.width() * std::max(shape.rows(), columns));
    by_step_ = scratch.Reserve(shape.rows() * columns);
    scratch_bytes = scratch.bytes();
    releases_gil = data_.is_long() || recurrent_weight_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const auto in = [&](Input input) { return static_cast<const float*>(inputs[input]); };
    const auto out = [&](Output output) { return static_cast<float*>(outputs[output]); };
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    float *by_gate = scratch + by_gate_, *by_step = scratch + by_step_;
    const auto pack = [&](float* to, const float* from, int64_t rows, int64_t columns) {
      PackInParallel(packer_, to, from, {rows, columns, columns, 1}, threads_);
    };
    const int64_t size = shape_.size, width = shape_.width(), count = shape_.batch * size;

    float* carried = shape_.kind == CellKind::kLstm ? out(kCellGrad) : scratch + carried_;
    if (shape_.kind == CellKind::kLstm) {
      std::copy_n(in(kLastCellGrad), count, carried);
    } else {
      std::fill_n(carried, count, 0.0f);
    }
    std::copy_n(in(kLastStateGrad), count, out(kStateGrad));
    pack(by_gate, in(kRecurrentWeight), width, size);
    for (int64_t turn = shape_.steps - 1; turn >= 0; --turn) {
      const StepRows rows(shape_, turn);
      ForEachSequence(shape_, threads_, [&](int64_t sequence) {
        const int64_t step = rows.step + sequence;
        loops_.backward[static_cast<int>(shape_.kind)]({
            .size = size,
            .gates = in(kGates) + step * width,
            .state = in(kStates) + (rows.before + sequence) * size,
            .cell = in(kCells) + (rows.before + sequence) * size,
            .next_cell = in(kCells) + (rows.after + sequence) * size,
            .output_grad = in(kOutputGrad) + step * size,
            .state_grad = out(kStateGrad) + sequence * size,
            .carried = carried + sequence * size,
            .input_grad = scratch + input_grad_ + step * width,
            .recurrent_grad = scratch + recurrent_grad_ + step * width,
        });
      });
      Multiply(recurrence_, scratch + recurrent_grad_ + rows.step * width, by_gate,
               out(kStateGrad));
    }
    if (shape_.kind == CellKind::kGru) {
      for (int64_t i = 0; i < count; ++i) out(kStateGrad)[i] += carried[i];
    }

    pack(by_gate, in(kInputWeight), width, shape_.features);
    Multiply(data_, scratch + input_grad_, by_gate, out(kDataGrad));
    TransposeAndSum(scratch + input_grad_, by_gate, out(kInputBiasGrad));
    pack(by_step, in(kData), shape_.rows(), shape_.features);
    Multiply(input_weight_, by_gate, by_step, out(kInputWeightGrad));
    if (recurrent_grad_ == input_grad_) {
      std::copy_n(out(kInputBiasGrad), width, out(kRecurrentBiasGrad));
    } else {
      TransposeAndSum(scratch + recurrent_grad_, by_gate, out(kRecurrentBiasGrad));
    }
    pack(by_step, in(kStates) + (shape_.is_reversed ? count : 0), shape_.rows(), size);
    Multiply(recurrent_weight_, by_gate, by_step, out(kRecurrentWeightGrad));
  }

 private:
  // Gives each gate of each unit a row, and sums it while it is in the cache.
  void TransposeAndSum(const float* grads, float* transposed, float* sums) const {
    constexpr int64_t kBand = 64;
    const int64_t rows = shape_.rows(), width = shape_.width();
    const int threads = ThreadsFor(rows * width, kCopyGrain, threads_);
    ParallelTasks(DivideUp(width, kBand), threads, [&](int64_t band, int) {
      const int64_t first = band * kBand, end = std::min(first + kBand, width);
      copy_(transposed + first * rows, grads + first, {end - first, rows, rows, 1, 1, width});
      for (int64_t gate = first; gate < end; ++gate)
        sums[gate] = loops_.sum(transposed + gate * rows, rows);
    });
  }

  const GateLoops& loops_ = ActiveTable<GateLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  Packer packer_;
  ScanShape shape_;
  Product recurrence_, data_, input_weight_, recurrent_weight_;
  int threads_;
  // Offsets in the scratch. `by_gate_` holds each packed weight and each transposed gradient in
  // turn, and `by_step_` the packed data and then the packed states.
  int64_t input_grad_, recurrent_grad_, carried_, by_gate_, by_step_;
};

}  // namespace

Ref<Kernel> ScanGradient(const ScanShape& shape, int threads) {
  return Make<ScanGradientKernel>(shape, threads);
}

}  // namespace mxlite::native

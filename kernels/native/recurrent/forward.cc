// Each cell takes one large product with its input, and then a small one and its gates at each
// step.
#include "native/recurrent/steps.h"

namespace mxlite::native {
namespace {

// Lays out the packed weights, and writes them.
class PackKernel final : public Kernel {
 public:
  struct Offsets {
    int64_t input, recurrent, input_bias, recurrent_bias;
  };

  PackKernel(const Network& network, int threads) : cells_(network.cells), threads_(threads) {
    for (const NetworkCell& cell : cells_) {
      const ScanShape& shape = cell.shape;
      const int64_t columns = packer_.Padded(shape.width());
      offsets.push_back({layout.Reserve(shape.features * columns),
                         layout.Reserve(shape.size * columns), layout.Reserve(columns),
                         layout.Reserve(columns)});
    }
    releases_gil = layout.size() > 2 * kCopyGrain;
  }

  void Run(Inputs sources, Outputs outputs, const Context&) const override {
    auto* packed = static_cast<float*>(outputs[0]);
    for (size_t index = 0; index < cells_.size(); ++index) {
      const ScanShape& shape = cells_[index].shape;
      const auto from = [&](int weight) {
        const auto [source, offset] = cells_[index].weights[weight];
        return static_cast<const float*>(sources[source]) + offset;
      };
      const Offsets& to = offsets[index];
      PackInParallel(packer_, packed + to.input, from(0),
                     {shape.features, shape.width(), 1, shape.features}, threads_);
      PackInParallel(packer_, packed + to.recurrent, from(1),
                     {shape.size, shape.width(), 1, shape.size}, threads_);
      std::copy_n(from(2), shape.width(), packed + to.input_bias);
      std::copy_n(from(3), shape.width(), packed + to.recurrent_bias);
    }
  }

  ScratchLayout layout;
  std::vector<Offsets> offsets;  // For each cell.

 private:
  Packer packer_;
  std::vector<NetworkCell> cells_;
  int threads_;
};

class NetworkKernel final : public Kernel {
 public:
  NetworkKernel(const Network& network, Ref<PackKernel> pack, int threads)
      : network_(network),
        shape_(network.cells[0].shape),
        pack_(pack),
        state_count_(shape_.kind == CellKind::kLstm ? 2 : 1),
        recurrence_(PackedProduct(shape_.batch, shape_.size, shape_.width(), threads)),
        threads_(threads) {
    for (const NetworkCell& cell : network.cells) {
      projections_.push_back(
          PackedProduct(shape_.rows(), cell.shape.features, shape_.width(), threads));
    }
    ScratchLayout scratch;
    recurrent_ = scratch.Reserve(shape_.batch * shape_.width());
    if (network.saves) {
      packed_ = scratch.Reserve(pack->layout.size());
    } else {
      const int64_t boundaries = (shape_.rows() + shape_.batch) * shape_.size;
      history_ = {scratch.Reserve(shape_.rows() * shape_.width()), scratch.Reserve(boundaries),
                  scratch.Reserve(boundaries)};
    }
    if (std::ssize(network.cells) > network.directions)
      spare_ = scratch.Reserve(shape_.rows() * network.directions * shape_.size);
    scratch_bytes = scratch.bytes();
    releases_gil = shape_.rows() * pack->layout.size() > kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Inputs weights = inputs.subspan(1 + state_count_);
    Arrays arrays{.data = static_cast<const float*>(inputs[0]),
                  .packed = static_cast<const float*>(weights[0]),
                  .recurrent = scratch + recurrent_};
    for (int part = 0; part < 3; ++part) {
      arrays.history[part] =
          network_.saves ? static_cast<float*>(outputs.last(3)[part]) : scratch + history_[part];
    }
    if (network_.saves) {
      void* packed[] = {scratch + packed_};
      pack_->Run(weights, packed, context);
      arrays.packed = scratch + packed_;
    }

    const int64_t directions = network_.directions, cells = std::ssize(network_.cells);
    const int64_t count = shape_.batch * shape_.size;
    for (int64_t index = 0; index < cells; ++index) {
      const ScanShape& shape = network_.cells[index].shape;
      const int64_t first = StepRows(shape, 0).before * shape.size;
      const int64_t last = StepRows(shape, shape.steps - 1).after * shape.size;
      // Layers write the output and a spare by turns, so that the last one writes the output.
      const int64_t later_layers = (cells - 1 - index) / directions;
      float* result = later_layers % 2 ? scratch + spare_ : static_cast<float*>(outputs[0]);
      arrays.output = result + index % directions * shape.size;

      std::fill_n(arrays.history[2] + first, count, 0.0f);
      for (int state = 1; state <= state_count_; ++state) {
        std::copy_n(static_cast<const float*>(inputs[state]) + index * count, count,
                    arrays.history[state] + first);
      }
      Scan(index, arrays);
      for (int state = 1; network_.returns_states && state <= state_count_; ++state) {
        std::copy_n(arrays.history[state] + last, count,
                    static_cast<float*>(outputs[state]) + index * count);
      }
      if ((index + 1) % directions == 0) arrays.data = result;
    }
  }

 private:
  // In multiply-adds: about 20 microseconds, for products of few rows.
  static constexpr int64_t kLongRun = 200'000;

  struct Arrays {
    const float *data, *packed;
    float* recurrent;
    float* output = nullptr;
    std::array<float*, 3> history = {};
  };

  void Scan(int64_t index, const Arrays& arrays) const {
    const ScanShape& shape = network_.cells[index].shape;
    const PackKernel::Offsets& weights = pack_->offsets[index];
    const int64_t size = shape.size, width = shape.width();
    float *gates = arrays.history[0], *states = arrays.history[1], *cells = arrays.history[2];
    Multiply(projections_[index], arrays.data, arrays.packed + weights.input, gates);
    for (int64_t turn = 0; turn < shape.steps; ++turn) {
      const StepRows rows(shape, turn);
      Multiply(recurrence_, states + rows.before * size, arrays.packed + weights.recurrent,
               arrays.recurrent);
      ForEachSequence(shape, threads_, [&](int64_t sequence) {
        const int64_t step = rows.step + sequence;
        const int64_t before = (rows.before + sequence) * size;
        const int64_t after = (rows.after + sequence) * size;
        loops_.forward[static_cast<int>(shape.kind)]({
            .size = size,
            .gates = gates + step * width,
            .recurrent = arrays.recurrent + sequence * width,
            .input_bias = arrays.packed + weights.input_bias,
            .recurrent_bias = arrays.packed + weights.recurrent_bias,
            .state = states + before,
            .cell = cells + before,
            .next_state = states + after,
            .next_cell = cells + after,
            .output = arrays.output + step * network_.directions * size,
        });
      });
    }
  }

  const GateLoops& loops_ = ActiveTable<GateLoops>();
  Network network_;
  ScanShape shape_;  // That of every cell, but for its features and its direction.
  Ref<PackKernel> pack_;
  int state_count_;
  std::vector<Product> projections_;  // Of each cell's input.
  Product recurrence_;
  int threads_;
  // Offsets in the scratch.
  int64_t recurrent_, packed_ = 0, spare_ = 0;
  std::array<int64_t, 3> history_ = {};
};

}  // namespace

LayerKernels RecurrentNetwork(const Network& network, int threads) {
  const Ref<PackKernel> pack = Make<PackKernel>(network, threads);
  return {Make<NetworkKernel>(network, pack, threads), pack, pack->layout.bytes()};
}

}  // namespace mxlite::native

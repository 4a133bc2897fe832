// Packs a recurrent network's parameters, and runs a primitive for each layer. oneDNN's own
// stacking keeps the two directions apart, where MXNet joins them after every layer.
#include "onednn/recurrent.h"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "onednn/guards.h"
#include "onednn/replay.h"
#include "onednn/scan.h"

namespace mxlite::onednn {
namespace {

using dnnl::memory;

constexpr int64_t kFloatBytes = sizeof(float);

// The packed parameters begin with a bool: whether they are all tame.
constexpr int64_t kHeaderBytes = WholeLines(sizeof(bool));

// No sum of products of such values overflows, even through a projection: with fewer than 2^31
// weights, it stays under 2^31 * 1e24.
constexpr float kMaxTame = 1e12f;

// Extends a region of `total` bytes by `bytes`, and returns where they begin.
int64_t Reserve(int64_t& total, int64_t bytes) {
  return std::exchange(total, total + WholeLines(bytes));
}

// Gathers each of the primitives' tensors from the sources, and reorders it.
class Packer final : public Kernel {
 public:
  explicit Packer(const Dims& source_sizes) : source_sizes_(source_sizes) { releases_gil = true; }

  // `offsets` locate the equal chunks of a tensor in the layout `plain`. Returns where it goes.
  int64_t Add(const Dims& offsets, const Dims& addends, memory::format_tag plain,
              const memory::desc& packed) {
    const memory::desc gathered(packed.get_dims(), memory::data_type::f32, plain);
    const int64_t count = gathered.get_size() / kFloatBytes;
    const Ref<Kernel> reorder = Create<dnnl::reorder>({DNNL_ARG_SRC}, gathered, Engine(), packed);
    const int64_t staging = WholeLines(reorder->scratch_bytes);
    scratch_bytes = std::max(scratch_bytes, staging + count * kFloatBytes);
    tensors_.push_back(
        {offsets, addends, count, reorder, staging, Reserve(bytes, packed.get_size())});
    return tensors_.back().destination;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    bool are_tame = true;
    for (const Tensor& tensor : tensors_) {
      float* staged = reinterpret_cast<float*>(context.scratch + tensor.staging);
      Gather(tensor, inputs, staged);
      are_tame &=
          !Any(staged, staged + tensor.count, [](float x) { return !(std::abs(x) <= kMaxTame); });
      const void* source[] = {staged};
      void* destination[] = {static_cast<std::byte*>(outputs[0]) + tensor.destination};
      tensor.reorder->Run(source, destination, context);
    }
    *static_cast<bool*>(outputs[0]) = are_tame;
  }

  int64_t bytes = kHeaderBytes;

 private:
  struct Tensor {
    Dims offsets;
    Dims addends;
    int64_t count;
    Ref<Kernel> reorder;
    int64_t staging;
    int64_t destination;
  };

  const float* Locate(Inputs sources, int64_t offset) const {
    size_t source = 0;
    while (offset >= source_sizes_[source]) offset -= source_sizes_[source++];
    return static_cast<const float*>(sources[source]) + offset;
  }

  void Gather(const Tensor& tensor, Inputs sources, float* out) const {
    const int64_t length = tensor.count / std::ssize(tensor.offsets);
    for (size_t chunk = 0; chunk < tensor.offsets.size(); ++chunk, out += length) {
      const float* values = Locate(sources, tensor.offsets[chunk]);
      // Subnormals become zeros, as in FlushSubnormals.
#pragma omp simd
      for (int64_t i = 0; i < length; ++i) {
        out[i] = std::abs(values[i]) < std::numeric_limits<float>::min() ? 0 : values[i];
      }
      if (tensor.addends.empty() || tensor.addends[chunk] < 0) continue;
      const float* addends = Locate(sources, tensor.addends[chunk]);
      for (int64_t i = 0; i < length; ++i) out[i] += addends[i];
    }
  }

  Dims source_sizes_;
  std::vector<Tensor> tensors_;
};

dnnl::rnn_primitive_desc_base DescribeLayer(const RecurrentNetwork& network,
                                            const RecurrentLayer& layer, int64_t features) {
  constexpr dnnl::prop_kind kInference = dnnl::prop_kind::forward_inference;
  const int64_t directions = network.directions, size = network.state_size;
  const int64_t gates = std::ssize(layer.input_weights) / directions;
  const auto direction = directions == 2       ? dnnl::rnn_direction::bidirectional_concat
                         : network.is_reversed ? dnnl::rnn_direction::unidirectional_right2left
                                               : dnnl::rnn_direction::unidirectional_left2right;
  const memory::desc data = DescribeDense({network.steps, network.batch, features});
  const memory::desc out =
      DescribeDense({network.steps, network.batch, directions * network.output_size});
  const memory::desc state = DescribeDense({1, directions, network.batch, network.output_size});
  const memory::desc input_weights = DescribeAnyLayout({1, directions, features, gates, size});
  const memory::desc state_weights =
      DescribeAnyLayout({1, directions, network.output_size, gates, size});
  const memory::desc bias =
      DescribeDense({1, directions, std::ssize(layer.biases) / directions, size});
  if (network.mode == "lstm") {
    const memory::desc cell = DescribeDense({1, directions, network.batch, size}), none;
    const memory::desc projection =
        layer.projections.empty() ? none
                                  : DescribeAnyLayout({1, directions, size, network.output_size});
    return dnnl::lstm_forward::primitive_desc(Engine(), kInference, direction, data, state, cell,
                                              input_weights, state_weights, /*peephole=*/none,
                                              projection, bias, out, state, cell, Attributes());
  }
  if (network.mode == "gru") {
    return dnnl::lbr_gru_forward::primitive_desc(Engine(), kInference, direction, data, state,
                                                 input_weights, state_weights, bias, out, state,
                                                 Attributes());
  }
  const auto activation =
      network.mode == "rnn_tanh" ? dnnl::algorithm::eltwise_tanh : dnnl::algorithm::eltwise_relu;
  return dnnl::vanilla_rnn_forward::primitive_desc(Engine(), kInference, activation, direction,
                                                   data, state, input_weights, state_weights, bias,
                                                   out, state, /*alpha=*/0.0f, Attributes());
}

class Stack final : public Kernel {
 public:
  Stack(const RecurrentNetwork& network, Packer& packer)
      : data_count_(network.steps * network.batch * network.features),
        output_count_(network.steps * network.batch * network.directions * network.output_size),
        first_state_(network.first_state),
        returns_states_(network.returns_states) {
    const int64_t rows = network.directions * network.batch;
    states_.push_back({rows * network.output_size});
    if (network.mode == "lstm") states_.push_back({rows * network.state_size});
    for (const RecurrentLayer& layer : network.layers) AddLayer(network, layer, packer);

    // The primitives' own scratch comes first.
    for (const Layer& layer : layers_) {
      scratch_bytes = std::max(scratch_bytes, WholeLines(layer.primitive->scratch_bytes));
      releases_gil |= layer.primitive->releases_gil;
    }
    if (layers_.size() > 1) spare_sequence_ = Reserve(scratch_bytes, output_count_ * kFloatBytes);
    for (State& state : states_) state.spare = Reserve(scratch_bytes, state.count * kFloatBytes);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const std::byte* packed = static_cast<const std::byte*>(inputs[0]);
    const void* sequence = inputs[1];
    const Inputs first_states = inputs.subspan(1 + first_state_);
    if (!*static_cast<const bool*>(inputs[0])) throw Distrusted();
    RequireTame(sequence, data_count_);
    for (size_t index = 0; index < layers_.size(); ++index) {
      // Layers write the output and a spare by turns, so that the last one writes the output.
      void* result = (layers_.size() - index) % 2 ? outputs[0] : context.scratch + spare_sequence_;
      SmallVector<const void*, 8> reads = {sequence};
      SmallVector<void*, 4> writes = {result};
      for (size_t i = 0; i < states_.size(); ++i) {
        const int64_t offset = index * states_[i].count;
        reads.push_back(static_cast<const float*>(first_states[i]) + offset);
        RequireTame(reads.back(), states_[i].count);
        void* spare = context.scratch + states_[i].spare;
        writes.push_back(returns_states_ ? static_cast<float*>(outputs[1 + i]) + offset : spare);
      }
      for (int64_t offset : layers_[index].tensors) reads.push_back(packed + offset);
      layers_[index].primitive->Run(reads, writes, context);
      // Each step's output is the next one's state, and nothing bounds that of a ReLU.
      RequireTame(result, output_count_);
      sequence = result;
    }
  }

  const std::string& implementation() const { return layers_.back().primitive->implementation; }

  Dims format;  // Of the packed parameters.

 private:
  struct Layer {
    Ref<Primitive> primitive;
    Dims tensors;  // Offsets into the packed parameters.
  };

  struct State {
    int64_t count;      // In one layer.
    int64_t spare = 0;  // Where in the scratch it goes if it is not returned.
  };

  void AddLayer(const RecurrentNetwork& network, const RecurrentLayer& source, Packer& packer) {
    const int64_t features =
        layers_.empty() ? network.features : network.directions * network.output_size;
    const dnnl::rnn_primitive_desc_base descriptor = DescribeLayer(network, source, features);
    std::vector<int> reads = {DNNL_ARG_SRC_LAYER, DNNL_ARG_SRC_ITER};
    std::vector<int> writes = {DNNL_ARG_DST_LAYER, DNNL_ARG_DST_ITER};
    if (states_.size() == 2) {
      reads.push_back(DNNL_ARG_SRC_ITER_C);
      writes.push_back(DNNL_ARG_DST_ITER_C);
    }

    Layer& layer = layers_.emplace_back();
    const auto pack = [&](int id, memory::format_tag plain, const Dims& offsets,
                          const Dims& addends) {
      if (offsets.empty()) return;
      const memory::desc packed = descriptor.query_md(dnnl::query::exec_arg_md, id);
      reads.push_back(id);
      layer.tensors.push_back(packer.Add(offsets, addends, plain, packed));
      // oneDNN does not say what its opaque layouts are, so only equal calls can share one.
      const Dims own = packed.get_format_kind() == memory::format_kind::blocked
                           ? BlockedFormat(packed)
                           : Dims{-1, network.steps, network.batch, omp_get_max_threads()};
      format.append(own.begin(), own.end());
    };
    using enum memory::format_tag;
    pack(DNNL_ARG_WEIGHTS_LAYER, ldgoi, source.input_weights, {});
    pack(DNNL_ARG_WEIGHTS_ITER, ldgoi, source.state_weights, {});
    pack(DNNL_ARG_WEIGHTS_PROJECTION, ldoi, source.projections, {});
    pack(DNNL_ARG_BIAS, ldgo, source.biases, source.added_biases);

    layer.primitive = Replay(descriptor, reads, writes);
  }

  int64_t data_count_;
  int64_t output_count_;
  int64_t first_state_;
  bool returns_states_;
  int64_t spare_sequence_ = 0;
  std::vector<State> states_;
  std::vector<Layer> layers_;
};

}  // namespace

void RequireTame(const void* data, int64_t count) { RequireWithin(data, count, kMaxTame); }

RecurrentKernels Recurrent(const RecurrentNetwork& network) try {
  const Ref<Packer> packer = Make<Packer>(network.source_sizes);
  const Ref<Stack> stack = Make<Stack>(network, *packer);
  return {stack, stack->implementation(), {packer, packer->bytes, stack->format}};
} catch (const dnnl::error& error) {
  throw Unsupported(std::string("oneDNN ") + error.what());
}

}  // namespace mxlite::onednn

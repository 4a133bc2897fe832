// The gradient of one scan. oneDNN's backward primitive reads a workspace of its own making, so
// the forward one runs first. That lets any backend have served the scan itself.
#include <algorithm>
#include <map>

#include "onednn/recurrent.h"
#include "onednn/replay.h"

namespace mxlite::onednn {
namespace {

using dnnl::memory;

// The positions of the inputs, and of the outputs.
enum Input {
  kData,
  kWeights,
  kBiases = 3,
  kGates = 5,
  kStates,
  kCells,
  kOutputGrad,
  kLastStateGrad,
  kLastCellGrad
};
enum Output { kDataGrad, kWeightGrads, kBiasGrads = 3, kStateGrad = 5, kCellGrad };

struct Descriptors {
  dnnl::rnn_primitive_desc_base forward, backward;
};

// `leading` come before the direction, `tensors` are the forward pass's, and `trailing` follow
// them.
template <class Forward, class Backward, class Leading, class Tensors, class... Trailing>
Descriptors DescribeBoth(const Leading& leading, const Tensors& tensors, Trailing... trailing) {
  const auto make = [](auto* kind, dnnl::prop_kind pass, const auto& parameters) {
    using Descriptor = typename std::remove_pointer_t<decltype(kind)>::primitive_desc;
    return std::apply([&](const auto&... each) { return Descriptor(Engine(), pass, each...); },
                      parameters);
  };
  const auto forward =
      make(static_cast<Forward*>(nullptr), dnnl::prop_kind::forward_training,
           std::tuple_cat(leading, tensors, std::tuple(trailing..., Attributes())));
  return {forward, make(static_cast<Backward*>(nullptr), dnnl::prop_kind::backward,
                        std::tuple_cat(leading, tensors, tensors,
                                       std::tuple(trailing..., forward, Attributes())))};
}

Descriptors DescribeScan(const RecurrentScan& scan) {
  const auto direction = scan.is_reversed ? dnnl::rnn_direction::unidirectional_right2left
                                          : dnnl::rnn_direction::unidirectional_left2right;
  const memory::desc data = DescribeDense({scan.steps, scan.batch, scan.features});
  const memory::desc out = DescribeDense({scan.steps, scan.batch, scan.size});
  const memory::desc state = DescribeDense({1, 1, scan.batch, scan.size});
  const memory::desc input = DescribeAnyLayout({1, 1, scan.features, scan.gates, scan.size});
  const memory::desc recurrent = DescribeAnyLayout({1, 1, scan.size, scan.gates, scan.size});
  const memory::desc bias = DescribeDense({1, 1, scan.gates + (scan.mode == "gru"), scan.size});
  if (scan.mode == "lstm") {
    return DescribeBoth<dnnl::lstm_forward, dnnl::lstm_backward>(
        std::tuple(direction),
        std::tuple(data, state, state, input, recurrent, bias, out, state, state));
  }
  const std::tuple tensors(data, state, input, recurrent, bias, out, state);
  if (scan.mode == "gru") {
    return DescribeBoth<dnnl::lbr_gru_forward, dnnl::lbr_gru_backward>(std::tuple(direction),
                                                                       tensors);
  }
  const auto activation =
      scan.mode == "rnn_tanh" ? dnnl::algorithm::eltwise_tanh : dnnl::algorithm::eltwise_relu;
  return DescribeBoth<dnnl::vanilla_rnn_forward, dnnl::vanilla_rnn_backward>(
      std::tuple(activation, direction), tensors, /*alpha=*/0.0f);
}

class ScanGradientKernel final : public Kernel {
 public:
  ScanGradientKernel(const RecurrentScan& scan, const Dims& input_sizes)
      : scan_(scan), input_sizes_(input_sizes), is_gru_(scan.mode == "gru") {
    const auto [forward, backward] = DescribeScan(scan);
    const auto with_cell = [&](std::vector<int> ids, std::initializer_list<int> more) {
      if (scan.mode == "lstm") ids.insert(ids.end(), more);
      return ids;
    };
    forward_.reads = with_cell({DNNL_ARG_SRC_LAYER, DNNL_ARG_SRC_ITER, DNNL_ARG_WEIGHTS_LAYER,
                                DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS},
                               {DNNL_ARG_SRC_ITER_C});
    forward_.writes = with_cell({DNNL_ARG_DST_LAYER, DNNL_ARG_DST_ITER, DNNL_ARG_WORKSPACE},
                                {DNNL_ARG_DST_ITER_C});
    backward_.reads =
        with_cell({DNNL_ARG_DIFF_DST_LAYER, DNNL_ARG_DIFF_DST_ITER}, {DNNL_ARG_DIFF_DST_ITER_C});
    for (const std::vector<int>& ids : {forward_.reads, forward_.writes})
      backward_.reads.insert(backward_.reads.end(), ids.begin(), ids.end());
    backward_.writes =
        with_cell({DNNL_ARG_DIFF_SRC_LAYER, DNNL_ARG_DIFF_SRC_ITER, DNNL_ARG_DIFF_WEIGHTS_LAYER,
                   DNNL_ARG_DIFF_WEIGHTS_ITER, DNNL_ARG_DIFF_BIAS},
                  {DNNL_ARG_DIFF_SRC_ITER_C});
    Prepare(forward_, forward);
    Prepare(backward_, backward);

    for (int id : forward_.writes) Reserve(id, Argument(forward, id).get_size());
    for (int id : {DNNL_ARG_BIAS, DNNL_ARG_DIFF_BIAS})
      Reserve(id, Argument(backward, id).get_size());
    for (int weight = 0; weight < 2; ++weight) {
      const memory::desc grad = Argument(backward, kWeightGradIds[weight]);
      const memory::desc plain(grad.get_dims(), memory::data_type::f32, memory::format_tag::ldgoi);
      for (const auto& [pass, descriptor] :
           {std::pair(&forward_, forward), {&backward_, backward}}) {
        const memory::desc packed = Argument(descriptor, kWeightIds[weight]);
        pass->packers[weight] = Reorder(plain, packed);
        Reserve(kWeightIds[weight], packed.get_size());
      }
      unpackers_[weight] = Reorder(grad, plain);
      Reserve(kWeightGradIds[weight], grad.get_size());
      Reserve(kStaging, plain.get_size());
    }
    for (auto& [id, region] : regions_) {
      region.offset = WholeLines(scratch_bytes);
      scratch_bytes = region.offset + region.bytes;
    }
    releases_gil = backward_.primitive->releases_gil;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    for (size_t i = 0; i < inputs.size(); ++i) RequireTame(inputs[i], input_sizes_[i]);
    const auto in = [&](int input) { return static_cast<const float*>(inputs[input]); };
    const auto out = [&](int output) { return static_cast<float*>(outputs[output]); };
    const auto region = [&](int id) {
      return reinterpret_cast<float*>(context.scratch + regions_.at(id).offset);
    };
    const int64_t size = scan_.size,
                  first = scan_.is_reversed ? scan_.steps * scan_.batch * size : 0;
    const auto source = [&](int id) -> const void* {
      switch (id) {
        case DNNL_ARG_SRC_LAYER:
          return in(kData);
        case DNNL_ARG_SRC_ITER:
          return in(kStates) + first;
        case DNNL_ARG_SRC_ITER_C:
          return in(kCells) + first;
        case DNNL_ARG_DIFF_DST_LAYER:
          return in(kOutputGrad);
        case DNNL_ARG_DIFF_DST_ITER:
          return in(kLastStateGrad);
        case DNNL_ARG_DIFF_DST_ITER_C:
          return in(kLastCellGrad);
        default:
          return region(id);
      }
    };
    const auto destination = [&](int id) -> void* {
      return id == DNNL_ARG_DIFF_SRC_LAYER    ? out(kDataGrad)
             : id == DNNL_ARG_DIFF_SRC_ITER   ? out(kStateGrad)
             : id == DNNL_ARG_DIFF_SRC_ITER_C ? out(kCellGrad)
                                              : region(id);
    };
    const auto reorder = [&](const Kernel& kernel, const void* from, void* to) {
      kernel.Run({&from, 1}, {&to, 1}, context);
    };

    JoinBiases(in(kBiases), in(kBiases + 1), region(DNNL_ARG_BIAS));
    // The primitive adds to these.
    for (int id : {kWeightGradIds[0], kWeightGradIds[1], DNNL_ARG_DIFF_BIAS})
      std::fill_n(region(id), regions_.at(id).bytes / sizeof(float), 0.0f);
    const int64_t gate_lengths[] = {size * scan_.features, size * size};
    for (const Pass* pass : {&forward_, &backward_}) {
      for (int weight = 0; weight < 2; ++weight) {
        CopyGates(in(kWeights + weight), region(kStaging), gate_lengths[weight]);
        reorder(*pass->packers[weight], region(kStaging), region(kWeightIds[weight]));
      }
      SmallVector<const void*, 16> reads;
      SmallVector<void*, 8> writes;
      for (int id : pass->reads) reads.push_back(source(id));
      for (int id : pass->writes) writes.push_back(destination(id));
      pass->primitive->Run(reads, writes, context);
    }
    for (int weight = 0; weight < 2; ++weight) {
      reorder(*unpackers_[weight], region(kWeightGradIds[weight]), region(kStaging));
      CopyGates(region(kStaging), out(kWeightGrads + weight), gate_lengths[weight]);
      CopyGates(region(DNNL_ARG_DIFF_BIAS), out(kBiasGrads + weight), size);
    }
    if (is_gru_)
      std::copy_n(region(DNNL_ARG_DIFF_BIAS) + 3 * size, size, out(kBiasGrads + 1) + 2 * size);
  }

  const std::string& implementation() const { return backward_.primitive->implementation; }

 private:
  static constexpr int kWeightIds[] = {DNNL_ARG_WEIGHTS_LAYER, DNNL_ARG_WEIGHTS_ITER};
  static constexpr int kWeightGradIds[] = {DNNL_ARG_DIFF_WEIGHTS_LAYER, DNNL_ARG_DIFF_WEIGHTS_ITER};
  static constexpr int kStaging = -1;  // A weight in oneDNN's order of gates.

  struct Pass {
    std::vector<int> reads, writes;
    Ref<Primitive> primitive;
    Ref<Kernel> packers[2];
  };

  // A part of the scratch, after that which the primitives use themselves.
  struct Region {
    int64_t offset = 0, bytes = 0;
  };

  static memory::desc Argument(const dnnl::primitive_desc_base& descriptor, int id) {
    return descriptor.query_md(dnnl::query::exec_arg_md, id);
  }

  void Reserve(int id, int64_t bytes) { regions_[id].bytes = std::max(regions_[id].bytes, bytes); }

  void Prepare(Pass& pass, const dnnl::primitive_desc_base& descriptor) {
    pass.primitive = Replay(descriptor, pass.reads, pass.writes);
    scratch_bytes = std::max(scratch_bytes, pass.primitive->scratch_bytes);
  }

  Ref<Kernel> Reorder(const memory::desc& from, const memory::desc& to) {
    const Ref<Kernel> reorder = Create<dnnl::reorder>({DNNL_ARG_SRC}, from, Engine(), to);
    scratch_bytes = std::max(scratch_bytes, reorder->scratch_bytes);
    return reorder;
  }

  // In oneDNN's GRU the update gate comes before the reset gate. This converts either way.
  int64_t OtherPlace(int64_t gate) const { return is_gru_ && gate < 2 ? 1 - gate : gate; }

  void CopyGates(const float* from, float* to, int64_t length) const {
    for (int64_t gate = 0; gate < scan_.gates; ++gate)
      std::copy_n(from + gate * length, length, to + OtherPlace(gate) * length);
  }

  // A GRU's reset gate scales the candidate's second bias, so that one stays apart.
  void JoinBiases(const float* input, const float* recurrent, float* joined) const {
    const int64_t size = scan_.size;
    CopyGates(input, joined, size);
    if (is_gru_) std::copy_n(recurrent + 2 * size, size, joined + 3 * size);
    for (int64_t gate = 0; gate < scan_.gates - is_gru_; ++gate) {
      for (int64_t i = 0; i < size; ++i)
        joined[OtherPlace(gate) * size + i] += recurrent[gate * size + i];
    }
  }

  RecurrentScan scan_;
  Dims input_sizes_;
  bool is_gru_;
  Pass forward_, backward_;
  Ref<Kernel> unpackers_[2];
  std::map<int, Region> regions_;  // By DNNL_ARG_*.
};

}  // namespace

std::pair<Ref<Kernel>, std::string> RecurrentGradient(const RecurrentScan& scan,
                                                      const Dims& input_sizes) try {
  const Ref<ScanGradientKernel> kernel = Make<ScanGradientKernel>(scan, input_sizes);
  return {kernel, kernel->implementation()};
} catch (const dnnl::error& error) {
  throw Unsupported(std::string("oneDNN ") + error.what());
}

}  // namespace mxlite::onednn

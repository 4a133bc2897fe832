// One thin factory for each oneDNN primitive.
#include "onednn/primitives.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <string_view>
#include <utility>

#include "onednn/replay.h"
#include "onednn/wrap.h"

namespace mxlite::onednn {
namespace {

using dnnl::algorithm;
using dnnl::memory;

constexpr dnnl::prop_kind kInference = dnnl::prop_kind::forward_inference;
constexpr dnnl::prop_kind kTraining = dnnl::prop_kind::forward_training;

constexpr std::pair<std::string_view, algorithm> kAlgorithms[] = {
    {"binary_add", algorithm::binary_add},
    {"binary_div", algorithm::binary_div},
    {"binary_mul", algorithm::binary_mul},
    {"binary_sub", algorithm::binary_sub},
    {"eltwise_elu", algorithm::eltwise_elu},
    {"eltwise_gelu_erf", algorithm::eltwise_gelu_erf},
    {"eltwise_hardsigmoid", algorithm::eltwise_hardsigmoid},
    {"eltwise_linear", algorithm::eltwise_linear},
    {"eltwise_logistic", algorithm::eltwise_logistic},
    {"eltwise_relu", algorithm::eltwise_relu},
    {"eltwise_soft_relu", algorithm::eltwise_soft_relu},
    {"eltwise_tanh", algorithm::eltwise_tanh},
    {"pooling_avg_exclude_padding", algorithm::pooling_avg_exclude_padding},
    {"pooling_avg_include_padding", algorithm::pooling_avg_include_padding},
    {"pooling_max", algorithm::pooling_max},
    {"softmax_accurate", algorithm::softmax_accurate},
    {"softmax_log", algorithm::softmax_log},
};

algorithm Algorithm(const std::string& name) {
  for (const auto& [known, value] : kAlgorithms) {
    if (known == name) return value;
  }
  throw std::invalid_argument("no oneDNN algorithm is named " + name);
}

// oneDNN counts the gaps between taps.
memory::dims Gaps(const Window& window) { return WindowDims(window.dilation, -1); }

// A kernel for the layer or product `Kind`, which ends in `steps`.
template <class Kind, class... Parameters>
Ref<Primitive> CreateFused(bool has_bias, const PostOps& steps, const Parameters&... parameters) {
  std::vector<int> inputs = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS};
  if (has_bias) inputs.push_back(DNNL_ARG_BIAS);
  try {
    dnnl::post_ops post_ops;
    for (const auto& [name, operand, alpha] : steps) {
      if (operand) {
        inputs.push_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(post_ops.len()) | DNNL_ARG_SRC_1);
        post_ops.append_binary(Algorithm(name), Describe(*operand));
      } else {
        post_ops.append_eltwise(Algorithm(name), alpha, 0);
      }
    }
    dnnl::primitive_attr attributes = Attributes();
    attributes.set_post_ops(post_ops);
    return Replay(typename Kind::primitive_desc(Engine(), parameters..., attributes), inputs);
  } catch (const dnnl::error& error) {
    throw Unsupported(std::string("oneDNN ") + error.what());
  }
}

memory::desc Bias(bool has_bias, const Spec& out) {
  return has_bias ? Describe({{out.shape[1]}, out.dtype, {}, {}}) : memory::desc();
}

std::vector<int> MultipleInputs(size_t count) {
  // Further ids would be taken for other kinds of argument.
  if (count > DNNL_ARG_MULTIPLE_DST - DNNL_ARG_MULTIPLE_SRC) {
    throw Unsupported(std::to_string(count) + " inputs are more than oneDNN takes");
  }
  std::vector<int> inputs(count);
  std::iota(inputs.begin(), inputs.end(), DNNL_ARG_MULTIPLE_SRC);
  return inputs;
}

// Two primitives, of which the first leaves something in scratch memory for the second.
class TwoSteps : public Primitive {
 public:
  TwoSteps(Ref<Primitive> first, Ref<Primitive> second, const memory::desc& between)
      : first_(first), second_(second), room_(WholeLines(between.get_size())) {
    scratch_bytes = room_ + std::max(first->scratch_bytes, second->scratch_bytes);
    releases_gil = first->releases_gil || second->releases_gil;
    implementation = first->implementation + "+" + second->implementation;
  }

 protected:
  Context Beyond(Context context) const {
    context.scratch += room_;
    return context;
  }

  Ref<Primitive> first_, second_;

 private:
  int64_t room_;
};

class ThenReorder final : public TwoSteps {
 public:
  ThenReorder(Ref<Primitive> kernel, const memory::desc& from, const memory::desc& to)
      : TwoSteps(kernel, Create<dnnl::reorder>({DNNL_ARG_SRC}, from, Engine(), to), from) {
    implementation = kernel->implementation;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    void* const between = context.scratch;
    first_->Run(inputs, {&between, 1}, Beyond(context));
    second_->Run({&between, 1}, outputs, Beyond(context));
  }
};

// The tape does not keep where each maximum was, so a forward pass first finds that again. Its
// result goes after those places.
class MaximumGradient final : public TwoSteps {
 public:
  MaximumGradient(const dnnl::pooling_forward::primitive_desc& forward,
                  const dnnl::pooling_backward::primitive_desc& backward)
      : TwoSteps(Replay(forward, {DNNL_ARG_SRC}, {DNNL_ARG_DST, DNNL_ARG_WORKSPACE}),
                 Replay(backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_WORKSPACE}, {DNNL_ARG_DIFF_SRC}),
                 forward.workspace_desc()),
        maxima_(WholeLines(scratch_bytes)) {
    scratch_bytes = maxima_ + forward.dst_desc().get_size();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    void* const written[] = {context.scratch + maxima_, context.scratch};
    first_->Run(inputs.subspan(1), written, Beyond(context));
    const void* const read[] = {inputs[0], context.scratch};
    second_->Run(read, outputs, Beyond(context));
  }

 private:
  int64_t maxima_;
};

// Converts the first input of a layer.
class AfterReorder final : public TwoSteps {
 public:
  AfterReorder(const memory::desc& from, const memory::desc& to, Ref<Primitive> layer)
      : TwoSteps(Create<dnnl::reorder>({DNNL_ARG_SRC}, from, Engine(), to), layer, to) {
    implementation = layer->implementation;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    void* const between = context.scratch;
    first_->Run(inputs, {&between, 1}, Beyond(context));
    SmallVector<const void*, 12> operands;
    operands.append(inputs.begin(), inputs.end());
    operands[0] = between;
    second_->Run(operands, outputs, Beyond(context));
  }

  Packing PackWeights(const Spec& weights) const override { return second_->PackWeights(weights); }
};

class Scales final : public Kernel {
 public:
  Scales(int64_t channels, bool has_gamma, float epsilon)
      : channels_(channels), has_gamma_(has_gamma), epsilon_(epsilon) {}

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    for (int64_t i = 0; i < channels_; ++i) {
      const double variance = static_cast<const float*>(inputs[0])[i];
      const double gamma = has_gamma_ ? static_cast<const float*>(inputs[1])[i] : 1;
      static_cast<float*>(outputs[0])[i] =
          static_cast<float>(gamma / std::sqrt(variance + epsilon_));
    }
  }

 private:
  int64_t channels_;
  bool has_gamma_;
  float epsilon_;
};

// `create(data, weights, bias, out)` makes the primitive from those descriptors.
Ref<Primitive> CreateLayer(const Layer& layer, const auto& create) {
  const memory::desc given = Describe(layer.data);
  const auto type = layer.in_bfloat16 ? memory::data_type::bf16 : memory::data_type::f32;
  const memory::desc data = Describe(layer.data, type);
  const Ref<Primitive> primitive = create(data, DescribeAnyLayout(layer.weights, type),
                                          Bias(layer.has_bias, layer.out), Describe(layer.out));
  if (!layer.in_bfloat16) return primitive;
  return Make<AfterReorder>(given, data, primitive);
}

template <class Kind>
Ref<Primitive> Convolve(algorithm direct, const Layer& layer, const Window& window) {
  return CreateLayer(layer, [&](const auto&... arrays) {
    return CreateFused<Kind>(layer.has_bias, layer.post_ops, kInference, direct, arrays...,
                             WindowDims(window.stride), Gaps(window), WindowDims(window.pad_before),
                             WindowDims(window.pad_after));
  });
}

}  // namespace

bool HasBfloat16() { return HasIsa(dnnl::cpu_isa::avx512_core_bf16); }

Ref<Primitive> Convolution(const Layer& layer, const Window& window) {
  return Convolve<dnnl::convolution_forward>(algorithm::convolution_direct, layer, window);
}

Ref<Primitive> Deconvolution(const Layer& layer, const Window& window) {
  return Convolve<dnnl::deconvolution_forward>(algorithm::deconvolution_direct, layer, window);
}

Ref<Primitive> InnerProduct(const Layer& layer) {
  return CreateLayer(layer, [&](const auto&... arrays) {
    return CreateFused<dnnl::inner_product_forward>(layer.has_bias, layer.post_ops, kInference,
                                                    arrays...);
  });
}

Ref<Primitive> MatmulLayer(const Layer& layer) {
  const memory::desc bias =
      layer.has_bias ? DescribeDense({1, layer.out.shape[1]}) : memory::desc();
  return CreateLayer(
      layer, [&](const auto& data, const auto& weights, const auto&, const auto& out) {
        return CreateFused<dnnl::matmul>(layer.has_bias, layer.post_ops, data, weights, bias, out);
      });
}

Ref<Primitive> Matmul(const Spec& lhs, const Spec& rhs, const Spec& out, const PostOps& post_ops) {
  return CreateFused<dnnl::matmul>(false, post_ops, Describe(lhs), Describe(rhs), Describe(out));
}

Ref<Primitive> MatmulOneByOne(int64_t count, const Spec& lhs, const Spec& rhs, const Spec& out) {
  const int64_t steps[] = {lhs.bytes(), rhs.bytes(), out.bytes()};
  return Wrap(Matmul(lhs, rhs, out, {}), [=](const Kernel& inner, Inputs inputs, Outputs outputs,
                                             const Context& context) {
    for (int64_t i = 0; i < count; ++i) {
      const void* const operands[] = {static_cast<const std::byte*>(inputs[0]) + i * steps[0],
                                      static_cast<const std::byte*>(inputs[1]) + i * steps[1]};
      void* const result = static_cast<std::byte*>(outputs[0]) + i * steps[2];
      inner.Run(operands, {&result, 1}, context);
    }
  });
}

Ref<Primitive> Pooling(const std::string& algorithm, const Spec& data, const Spec& out,
                       const Dims& kernel, const Window& window) {
  return Create<dnnl::pooling_forward>({DNNL_ARG_SRC}, kInference, Algorithm(algorithm),
                                       Describe(data), Describe(out), WindowDims(window.stride),
                                       WindowDims(kernel), Gaps(window),
                                       WindowDims(window.pad_before), WindowDims(window.pad_after));
}

Ref<Primitive> FilterGradient(const Spec& out, const Spec& data, const Spec& weights,
                              const Window& window) {
  const memory::desc image = Describe(data), filters = DescribeAnyLayout(weights.shape);
  const memory::dims stride = WindowDims(window.stride), gaps = Gaps(window);
  const memory::dims before = WindowDims(window.pad_before), after = WindowDims(window.pad_after);
  const auto forward =
      Descriptor<dnnl::convolution_forward>(kTraining, algorithm::convolution_direct, image,
                                            filters, Describe(out), stride, gaps, before, after);
  const auto backward = Descriptor<dnnl::convolution_backward_weights>(
      algorithm::convolution_direct, image, filters, Describe(out), stride, gaps, before, after,
      forward);
  return Make<ThenReorder>(
      Replay(backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC}, {DNNL_ARG_DIFF_WEIGHTS}),
      backward.diff_weights_desc(), Describe(weights));
}

Ref<Primitive> PoolingGradient(const std::string& algorithm, const Spec& out, const Spec& data,
                               const Dims& kernel, const Window& window) {
  const dnnl::algorithm kind = Algorithm(algorithm);
  const memory::dims stride = WindowDims(window.stride), taps = WindowDims(kernel);
  const memory::dims before = WindowDims(window.pad_before), after = WindowDims(window.pad_after);
  const auto forward = Descriptor<dnnl::pooling_forward>(
      kTraining, kind, Describe(data), Describe(out), stride, taps, Gaps(window), before, after);
  const auto backward = Descriptor<dnnl::pooling_backward>(
      kind, Describe(data), Describe(out), stride, taps, Gaps(window), before, after, forward);
  if (kind == dnnl::algorithm::pooling_max) return Make<MaximumGradient>(forward, backward);
  return Replay(backward, {DNNL_ARG_DIFF_DST}, {DNNL_ARG_DIFF_SRC});
}

Ref<Kernel> BatchNormScales(int64_t channels, bool has_gamma, float epsilon) {
  return Make<Scales>(channels, has_gamma, epsilon);
}

Ref<Primitive> Lrn(const Spec& data, int64_t size, float alpha, float beta, float k) {
  const memory::desc both = Describe(data);
  return Create<dnnl::lrn_forward>({DNNL_ARG_SRC}, kInference, algorithm::lrn_across_channels, both,
                                   both, WindowDims({size})[0], alpha, beta, k);
}

Ref<Primitive> Eltwise(const std::string& algorithm, const Spec& data, float alpha, float beta) {
  const memory::desc both = Describe(data);
  const Ref<Primitive> kernel = Create<dnnl::eltwise_forward>(
      {DNNL_ARG_SRC}, kInference, Algorithm(algorithm), both, both, alpha, beta);
  kernel->runs_in_place = true;
  return kernel;
}

Ref<Primitive> Softmax(const std::string& algorithm, const Spec& data, int axis) {
  const memory::desc both = Describe(data);
  return Create<dnnl::softmax_forward>({DNNL_ARG_SRC}, kInference, Algorithm(algorithm), both, both,
                                       axis);
}

Ref<Primitive> Binary(const std::string& algorithm, const Spec& lhs, const Spec& rhs,
                      const Spec& out) {
  // oneDNN lets only the first operand be the destination, so the second is copied if it is.
  const auto run = [bytes = out.bytes()](const Kernel& inner, Inputs inputs, Outputs outputs,
                                         const Context& context) {
    if (inputs[1] != outputs[0]) return inner.Run(inputs, outputs, context);
    const Ref<Buffer> copy = Buffer::AllocateEncoded(bytes);  // The pool needs the GIL.
    const void* const operands[] = {inputs[0], std::memcpy(copy->data(), inputs[1], bytes)};
    inner.Run(operands, outputs, context);
  };
  const Ref<Primitive> kernel =
      Wrap(Create<dnnl::binary>({DNNL_ARG_SRC_0, DNNL_ARG_SRC_1}, Algorithm(algorithm),
                                Describe(lhs), Describe(rhs), Describe(out)),
           run);
  kernel->runs_in_place = true;
  return kernel;
}

Ref<Primitive> Sum(const Spec& each, int count) {
  const memory::desc all = Describe(each);
  return Create<dnnl::sum>(MultipleInputs(count), all, std::vector<float>(count, 1.0f),
                           std::vector<memory::desc>(count, all));
}

Ref<Primitive> Concat(const std::vector<Spec>& parts, int axis, const Spec& out) {
  std::vector<memory::desc> sources;
  for (const Spec& part : parts) sources.push_back(Describe(part));
  return Create<dnnl::concat>(MultipleInputs(parts.size()), Describe(out), axis, sources);
}

Ref<Primitive> Reorder(const Spec& from, const Spec& to) {
  return Create<dnnl::reorder>({DNNL_ARG_SRC}, Describe(from), Engine(), Describe(to));
}

}  // namespace mxlite::onednn

// The factories of primitives.h for BatchNorm and LayerNorm, and for the gradient of softmax.
#include "onednn/replay.h"
#include "onednn/wrap.h"

namespace mxlite::onednn {
namespace {

using dnnl::memory;
using dnnl::prop_kind;
using Flags = dnnl::normalization_flags;

Flags Affine(bool has_gamma) {
  return has_gamma ? Flags::use_scale | Flags::use_shift : Flags::use_shift;
}

std::vector<int> WithGamma(bool has_gamma, std::vector<int> arguments) {
  if (!has_gamma) std::erase(arguments, DNNL_ARG_SCALE), std::erase(arguments, DNNL_ARG_DIFF_SCALE);
  return arguments;
}

}  // namespace

Ref<Primitive> BatchNorm(const Spec& data, bool has_gamma, float epsilon) {
  const memory::desc both = Describe(data);
  return Create<dnnl::batch_normalization_forward>(
      WithGamma(has_gamma,
                {DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE}),
      prop_kind::forward_inference, both, both, epsilon,
      Affine(has_gamma) | Flags::use_global_stats);
}

Ref<Primitive> LayerNorm(const Spec& data, float epsilon) {
  const memory::desc both = Describe(data);
  return Create<dnnl::layer_normalization_forward>({DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT},
                                                   prop_kind::forward_inference, both, both,
                                                   epsilon, Affine(true));
}

Ref<Primitive> BatchNormTraining(const Spec& data, bool has_gamma, float epsilon) {
  const memory::desc all = Describe(data);
  return Replay(Descriptor<dnnl::batch_normalization_forward>(prop_kind::forward_training, all, all,
                                                              epsilon, Affine(has_gamma)),
                WithGamma(has_gamma, {DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT}),
                {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
}

Ref<Primitive> BatchNormBackward(const Spec& data, bool has_gamma, bool use_global_stats,
                                 float epsilon) {
  const memory::desc all = Describe(data);
  const Flags flags =
      Affine(has_gamma) | (use_global_stats ? Flags::use_global_stats : Flags::none);
  const auto forward = Descriptor<dnnl::batch_normalization_forward>(prop_kind::forward_training,
                                                                     all, all, epsilon, flags);
  return Replay(
      Descriptor<dnnl::batch_normalization_backward>(prop_kind::backward, all, all, all, epsilon,
                                                     flags, forward),
      WithGamma(has_gamma, {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_MEAN,
                            DNNL_ARG_VARIANCE}),
      WithGamma(has_gamma, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SHIFT, DNNL_ARG_DIFF_SCALE}));
}

Ref<Primitive> LayerNormBackward(const Spec& data, float epsilon) {
  const memory::desc all = Describe(data);
  const auto forward = Descriptor<dnnl::layer_normalization_forward>(
      prop_kind::forward_training, all, all, epsilon, Flags::none);
  const auto backward = Descriptor<dnnl::layer_normalization_backward>(
      prop_kind::backward, all, all, all, epsilon, Affine(true), forward);
  // The tape keeps no statistics, so a forward pass first finds them again. Its result goes where
  // the gradient will.
  const Ref<Primitive> first =
      Replay(forward, {DNNL_ARG_SRC}, {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
  const int64_t room = WholeLines(data.shape[0] * sizeof(float));  // For one statistic.
  const auto run = [=](const Kernel& second, Inputs inputs, Outputs outputs, Context context) {
    void *mean = context.scratch, *variance = context.scratch + room;
    context.scratch += 2 * room;
    void* const written[] = {outputs[0], mean, variance};
    first->Run(inputs.subspan(1, 1), written, context);
    // oneDNN demands a beta, which it never reads, so gamma stands in.
    const void* const read[] = {inputs[0], inputs[1], inputs[2], inputs[2], mean, variance};
    second.Run(read, outputs, context);
  };
  const Ref<Primitive> both =
      Wrap(Replay(backward,
                  {DNNL_ARG_DIFF_DST, DNNL_ARG_SRC, DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN,
                   DNNL_ARG_VARIANCE},
                  {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT}),
           run);
  both->scratch_bytes = 2 * room + std::max(first->scratch_bytes, both->scratch_bytes);
  return both;
}

Ref<Primitive> SoftmaxBackward(const Spec& data, bool logarithm) {
  const memory::desc all = Describe(data);
  const auto kind = logarithm ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate;
  const auto forward =
      Descriptor<dnnl::softmax_forward>(prop_kind::forward_training, kind, all, all, 1);
  return Replay(Descriptor<dnnl::softmax_backward>(kind, all, all, all, 1, forward),
                {DNNL_ARG_DST, DNNL_ARG_DIFF_DST}, {DNNL_ARG_DIFF_SRC});
}

}  // namespace mxlite::onednn

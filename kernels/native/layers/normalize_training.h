// Float32 kernels for the private operators of training. Each takes its operator's inputs in order.
#pragma once

#include "native/layers/normalize.h"

namespace mxlite::native {

// `shape` lies around the channels.
Ref<Kernel> MakeBatchNormTrainingKernel(AroundAxis shape, double eps, bool fix_gamma, int threads);
Ref<Kernel> MakeBatchNormBackwardKernel(AroundAxis shape, double eps, bool fix_gamma,
                                        bool use_global_stats, int threads);

Ref<Kernel> MakeLayerNormBackwardKernel(int64_t rows, int64_t width, double eps, int threads);

// How SoftmaxOutput turns a probability into a gradient: (probability - target) * factor.
struct CrossEntropy {
  float labelled_target, other_target;
  double factor;
  double ignore_label;
  bool use_ignore;
  bool divides_by_valid;  // By the number of labels that are not `ignore_label`.
};

// `shape` lies around the classes.
Ref<Kernel> MakeSoftmaxOutputBackwardKernel(AroundAxis shape, const CrossEntropy& loss,
                                            int threads);

// The buffer is `shape`, and the array in C order has its last two axes exchanged, as with
// channels last. Unless `extent` is 1, their product is under 2^32. The seed is the one argument.
Ref<Kernel> MakeDropoutKernel(AroundAxis shape, uint32_t threshold, float scale, int threads);

}  // namespace mxlite::native

// Kernels for softmax, LayerNorm, L2Normalization and BatchNorm, all in float32.
#pragma once

#include "mxlite/kernel.h"

namespace mxlite::native {

// An array seen around the one axis that an operator works along.
struct AroundAxis {
  int64_t outer, extent, inner;
};

// Of the data times `scale`, which is finite and not zero.
Ref<Kernel> MakeSoftmaxKernel(AroundAxis shape, float scale, bool logarithm, int threads);

// Reads the gradient of such a softmax, and its result.
Ref<Kernel> MakeSoftmaxBackwardKernel(AroundAxis shape, float scale, bool logarithm, int threads);

// Reads data, gamma and beta.
Ref<Kernel> MakeLayerNormKernel(AroundAxis shape, float eps, int threads);

Ref<Kernel> MakeL2NormKernel(AroundAxis shape, double eps, int threads);

// BatchNorm sees its data as `outer` times `groups` runs of `length` elements. Each group has a set
// of coefficients for `period` elements, which repeats along the run.
struct ChannelRuns {
  int64_t outer, groups, length, period;
  // Element i of a run of group g is in channel `g * width + i / spread % width`, or is padding if
  // there is no such channel.
  int64_t channels, width, spread;
};

// Turns gamma, beta, mean and variance into `groups * 3 * period` floats.
Ref<Kernel> MakeBatchNormPacker(const ChannelRuns& runs, double eps, bool fix_gamma);

// Reads data and those floats.
Ref<Kernel> MakeBatchNormKernel(const ChannelRuns& runs, int threads);

}  // namespace mxlite::native

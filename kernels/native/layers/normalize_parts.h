// Float32 kernels for InstanceNorm, GroupNorm and moments, which take statistics of parts of an
// array.
#pragma once

#include "mxlite/kernel.h"

namespace mxlite::native {

// An array of shape (samples, pixels, groups, width). A part is one group of one sample, and they
// are numbered in that order. So in dense images, each part is a sample with one channel.
struct Parts {
  int64_t samples, pixels, groups, width;
  int64_t parameters;  // Part `i` has parameter `i % parameters`.
};

// Reads data, gamma and beta. Writes the means, the scales and then the shifts, in which the value
// for each part comes `copies` times.
Ref<Kernel> MakePartCoefficientsKernel(const Parts& parts, int64_t copies, double eps, int threads);

// Reads data and those coefficients, and writes (data - mean) * scale + shift.
Ref<Kernel> MakePartNormKernel(const Parts& parts, int64_t copies, int threads);

// Reads the result's gradient, data and gamma. Writes the gradients of data, gamma and beta.
Ref<Kernel> MakePartNormBackwardKernel(const Parts& parts, double eps, int threads);

// Writes the mean and the variance of all the parts that have each parameter.
Ref<Kernel> MakeMomentsKernel(const Parts& parts, int threads);

}  // namespace mxlite::native

// Epilogues for the float32 values that oneDNN gets wrong or is slow on. Each scans for such a
// value at memory speed, and does more only where it finds one.
#pragma once

#include <string>

#include "mxlite/kernel.h"

namespace mxlite::onednn {

// Zeroes the subnormals among the `count` outputs. Each multiplication by one would take a
// microcode assist on many CPUs, and changing the floating-point mode would affect the caller.
Ref<Kernel> FlushSubnormals(Ref<Kernel> kernel, int64_t count);

// A function's values where its argument is not finite.
struct Limits {
  float at_nan;
  float at_minus_infinity;
  float at_plus_infinity;
};

// For a function of each of `count` elements. oneDNN clamps arguments, which loses NaN.
Ref<Kernel> RestoreLimits(Ref<Kernel> kernel, int64_t count, Limits limits);

// For the same. Where the result is small, some of oneDNN's formulas cancel or underflow, so those
// elements are computed again. Returns `kernel` itself if `algorithm` is not one of them.
Ref<Kernel> RestoreSmallResults(Ref<Kernel> kernel, int64_t count, const std::string& algorithm,
                                float alpha);

}  // namespace mxlite::onednn

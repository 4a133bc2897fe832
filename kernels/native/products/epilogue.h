// What a product does to its sums: an epilogue in registers, and then a tail of any other calls.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "native/products/attached.h"
#include "native/products/tiles.h"

namespace mxlite::native {

// An input of the kernel, a run-time argument, or a constant.
struct Operand {
  int input = -1;
  bool per_channel = false;  // Otherwise the input has one element.
  int argument = -1;
  float constant = 0;
};

// A change to one of the epilogue's vectors, which start as 0, 1 and 0.
struct Stage {
  enum class Target { kBefore, kScale, kAfter };
  enum class Change { kAdd, kSubtract, kMultiply, kDivide, kDivideByRoot };

  Target target;
  Change change;
  Operand operand;
  float epsilon = 0;  // Added under the root.
};

// The vectors are cheap enough to make on every run, so they cannot go stale.
struct EpilogueProgram {
  bool IsEmpty() const { return stages.empty() && residual < 0 && !clips; }
  static int64_t ScratchFloats(int64_t channels);
  Epilogue Prepare(int64_t channels, Inputs inputs, const Scalar* arguments, float* scratch) const;
  const float* Residual(Inputs inputs) const {
    return residual < 0 ? nullptr : static_cast<const float*>(inputs[residual]);
  }
  float* Out(Outputs outputs) const { return static_cast<float*>(outputs[output]); }

  std::vector<Stage> stages;
  int residual = -1;  // An input in the form of the output.
  bool clips = false;
  Operand low, high;
  Attached tail;
  int output = 0;  // The one of the kernel's outputs that takes the sums.
};

}  // namespace mxlite::native

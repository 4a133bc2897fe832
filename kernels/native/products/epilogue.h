// Turns the operators that a product absorbed into the per-channel values of its epilogue.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "native/products/tiles.h"

namespace mxlite::native {

// An input of the kernel, a run-time argument, or a constant.
struct Operand {
  int input = -1;
  bool per_channel = false;  // Otherwise the input has one element.
  int argument = -1;
  float constant = 0;
};

// A change to one of the epilogue's vectors, which start as 0, 1, 0 and 1.
struct Stage {
  enum class Target { kBefore, kScale, kAfter, kSlope };
  enum class Change { kAdd, kSubtract, kMultiply, kDivide, kDivideByRoot };

  Target target;
  Change change;
  Operand operand;
  float epsilon = 0;  // Added under the root.
};

// The vectors are cheap enough to make on every run, so they cannot go stale.
struct EpilogueProgram {
  bool IsEmpty() const { return stages.empty() && residual < 0 && activation == Activation::kNone; }
  static int64_t ScratchFloats(int64_t channels);
  Epilogue Prepare(int64_t channels, Inputs inputs, const Scalar* arguments, float* scratch) const;
  const float* Residual(Inputs inputs) const {
    return residual < 0 ? nullptr : static_cast<const float*>(inputs[residual]);
  }

  std::vector<Stage> stages;
  int residual = -1;  // An input in the form of the output.
  Activation activation = Activation::kNone;
  Operand low, high;
};

}  // namespace mxlite::native

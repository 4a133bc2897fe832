// What a product does to its sums: an epilogue in registers, and then a tail of any other calls.
#pragma once

#include <vector>

#include "mxlite/dtype.h"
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

// What one of a layer's arrays holds: float32, codes, or for the output plain int32 sums.
struct Coding {
  bool has_codes() const { return SizeOf(dtype) == 1; }
  uint8_t flip() const { return dtype == DType::kInt8 ? 0x80 : 0; }
  // Of the codes once they have been flipped, which makes them unsigned.
  Grid GridIn(const Scalar* arguments) const {
    return {arguments[argument].As<float>(), arguments[argument + 1].As<int32_t>() + flip()};
  }

  DType dtype = DType::kFloat32;
  int argument = -1;  // The scale of its codes, after which comes their zero point.
};

// The vectors are cheap enough to make on every run, so they cannot go stale.
struct EpilogueProgram {
  bool IsEmpty() const { return stages.empty() && residual < 0 && !clips; }
  static int64_t ScratchFloats(int64_t channels);
  Epilogue Prepare(int64_t channels, Inputs inputs, const Scalar* arguments, float* scratch) const;
  // The same for int8, where `before` is zero: it multiplies the terms out, with the weights'
  // scales and those of any codes. Completes the residual and output of `codes`.
  Epilogue PrepareForCodes(int64_t channels, Inputs inputs, Outputs outputs,
                           const Scalar* arguments, const float* weight_scales, float data_scale,
                           Codes& codes, float* scratch) const;
  const float* Residual(Inputs inputs) const {
    const bool is_absent = residual < 0 || residual_coding.has_codes();
    return is_absent ? nullptr : static_cast<const float*>(inputs[residual]);
  }
  float* Out(Outputs outputs) const {
    return out_coding.has_codes() ? nullptr : static_cast<float*>(outputs[output]);
  }

  std::vector<Stage> stages;
  int residual = -1;  // An input in the form of the output.
  bool clips = false;
  Operand low, high;
  Attached tail;
  int output = 0;  // The one of the kernel's outputs that takes the sums.
  Coding data_coding, residual_coding, out_coding;  // An output of codes has no tail.
};

}  // namespace mxlite::native

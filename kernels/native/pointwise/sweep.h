// The kernel behind every elementwise function, cast, copy and fill.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "mxlite/shape.h"
#include "native/rows.h"

namespace mxlite::native {

// An operand that a row loop cannot use where it lies passes through a buffer of this size. Four of
// them fit the smallest L1 cache of current processors.
inline constexpr int64_t kTileBytes = 8192;

// Where an operand's values come from.
struct Source {
  // A bound is an argument that saturates in a narrow integer type, where others wrap.
  enum class Kind { kArray, kArgument, kBound, kConstant };
  Kind kind = Kind::kArray;
  int position = 0;  // Among the kernel's inputs, outputs or run-time arguments.
  double constant = 0;
};

struct SweepOperand {
  Source source;
  DType dtype;
  int64_t offset;  // In elements, like the strides.
  Dims strides;
};

// One loop nest over an output, or a part of it. The last axis is the output's fastest.
struct Pass {
  Dims shape;
  // The extents of the boxes that it handles at a time, and that threads share out.
  Dims block;
  RowLoop function;  // Null to copy the one input.
  SweepOperand output;
  std::vector<SweepOperand> inputs;
};

// The passes write disjoint parts of the outputs. Throws if it has no loop for one.
Ref<Kernel> MakeSweep(const std::vector<Pass>& passes, int threads);

}  // namespace mxlite::native

// A pass: one loop nest, and the short program that it runs at each point.
#pragma once

#include <functional>
#include <vector>

#include "mxlite/shape.h"
#include "native/pointwise/chains.h"
#include "native/rows.h"

namespace mxlite::native {

// Where an operand's values come from, or go.
struct Source {
  enum class Kind {
    kArray,
    kBlock,  // Memory of the product that runs the pass.
    // Outputs of one element, for all of a sweep's values. A sum is divided by `constant`.
    kSum,
    kMaximum,
    kMinimum,
    kConstant,
    kArgument,
    kBound,         // An argument that saturates in a narrow integer type, where others wrap.
    kHalf,          // An argument that is first rounded to float16,
    kHalfIfNormal,  // or only if float16 holds it with all its digits.
  };

  bool is_total() const { return kind >= Kind::kSum && kind <= Kind::kMinimum; }
  bool is_scalar() const { return kind >= Kind::kConstant; }

  Kind kind = Kind::kArray;
  int position = 0;  // Among the kernel's inputs, outputs or run-time arguments.
  double constant = 0;
};

struct PassOperand {
  Source source;
  DType dtype;
  int64_t offset;  // In elements, like the strides.
  Dims strides;
  bool is_per_row = false;  // It has one value for each row, which is a run along the last axis.
};

struct Instruction {
  // For `rows` adjacent rows. It may be given a long row in parts, unless it `needs_whole_rows`.
  using TileLoop = std::function<void(void* out, RowInputs inputs, int64_t rows, int64_t columns)>;

  // With no loop, it spreads a value for each row along that row.
  bool is_spread() const { return !row_loop && !tile_loop && !chain_loop; }

  RowLoop row_loop = nullptr;
  TileLoop tile_loop = {};
  // Cheap arithmetic can also run as a chain of `links`.
  ChainLoop chain_loop = nullptr;
  SmallVector<Link, 16> links = {};
  bool takes_uniform = false;
  bool needs_whole_rows = false;
  DType dtype = DType::kFloat32;  // Of its result.
  bool is_per_row = false;
  // Values are numbered: the pass's inputs, and then the result of each instruction.
  SmallVector<int, 4> operands = {};
};

// The last axis is the fastest. With no instruction, it copies its one input to its one output.
struct Pass {
  Dims shape;
  std::vector<PassOperand> inputs;
  std::vector<Instruction> instructions;
  // Only the first may be the very memory of an input.
  std::vector<PassOperand> outputs;
  std::vector<int> results;  // For each output, the value that it takes: that of an instruction.
};

}  // namespace mxlite::native

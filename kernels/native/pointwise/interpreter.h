// Runs a pass one instruction at a time over blocks that fit the first-level cache, on the vector
// loops that single calls use. So it needs no compiler, and gives the values that those calls give.
#pragma once

#include "native/pointwise/blocks.h"
#include "native/pointwise/locator.h"

namespace mxlite::native {

// Throws unless the pass is well formed.
void Check(const Pass& pass);

// A pass, with a tile assigned to each result. A tile is room for a block in a thread's scratch.
class Interpreter {
 public:
  explicit Interpreter(Pass pass);

  const Pass& pass() const { return pass_; }
  // Enough for any walk.
  int64_t scratch_bytes() const;

 private:
  friend class Walk;

  struct Value {
    int64_t item_size;
    PlaneLoop copy;
    bool is_per_row;
    bool may_be_uniform = true;  // Whether all that read it take one value for a whole row.
    int tile = -1;
  };

  void AssignTiles();

  Pass pass_;
  std::vector<Locator> locators_;
  std::vector<Value> values_;
  int result_tiles_ = 0;
  int64_t widest_item_ = 1, capacity_;  // That of a block, in elements.
  int64_t long_row_bytes_;
  bool needs_whole_rows_ = false, may_transpose_;
};

// The way through a box of a pass's indices, with all that can be decided before a run.
class Walk {
 public:
  explicit Walk(const Interpreter& interpreter)
      : Walk(interpreter, Dims(interpreter.pass_.shape.size(), 0), interpreter.pass_.shape) {}
  Walk(const Interpreter& interpreter, const Dims& start, const Dims& shape);

  int64_t blocks() const { return blocks_; }
  int64_t scratch_bytes() const { return tiles_ * tile_bytes_; }
  void Run(const Memory& memory, std::byte* scratch, int64_t begin, int64_t end) const;

 private:
  // How a loop sees one block of a value.
  enum class Access : uint8_t {
    kContiguous,
    kUniform,      // One value serves the whole block.
    kRows,         // Each row is contiguous,
    kUniformRows,  // or is one value.
    kStaged,       // It is copied to or from a tile.
  };

  struct Form {
    Access access = Access::kContiguous;
    int tile = -1;
    int output = -1;  // Where an instruction writes in place of its tile.
    // For an instruction: whether one call of its loop serves a block, and which operands are
    // uniform.
    bool is_flat = true;
    uint32_t uniform = 0;
  };

  struct Array {
    int64_t offset;  // Of the box, in bytes.
    int64_t row_step;
    Access access;
    BlockCopier copy;
  };

  class Runner;

  void ChooseBlock();
  Array Place(const PassOperand& operand, const Dims& start, int value, bool is_output) const;
  void PlaceResult(size_t instruction);
  bool has_long_rows(int64_t item_size) const;

  const Interpreter& interpreter_;
  const Pass& pass_;
  Dims shape_, block_;
  int64_t blocks_ = 1, tile_bytes_;
  int tiles_;
  SmallVector<Array, 4> inputs_;
  SmallVector<Array, 1> outputs_;
  SmallVector<Form, 16> forms_;
};

}  // namespace mxlite::native

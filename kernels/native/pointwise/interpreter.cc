// Chooses blocks, decides how each operand reaches the loops, and runs them.
#include "native/pointwise/interpreter.h"

#include "native/pointwise/instructions.h"

namespace mxlite::native {
namespace {

// The tiles of a program and the rows that it reads must fit the smallest first-level cache.
// With half as much, a LayerNorm that is written out takes 1.2 times as long (one thread, Zen 5).
constexpr int64_t kTileBytes = 8192, kLeastTileBytes = 2048, kAllTilesBytes = 24576;
// From this length on, a call for each row costs less than copying the rows together.
// A chain takes all the rows in one call.
constexpr int64_t kLongRowBytes = 256, kLongChainRowBytes = 128;
// A row that every block repeats is copied only once, which pays up to this length. Adding one to
// 2000 rows takes 0.18 ns an element for gathered rows of 300, and 0.14 for rows of 512 one by one.
constexpr int64_t kLongRepeatedRowBytes = 2048;
// Blocks of 64x64 transpose 1000x1000 floats in 0.19 ns an element on one thread of Zen 3. No other
// up to 256x256 did better.
constexpr int64_t kTransposedRunBytes = 256;
constexpr int64_t kCacheLine = 64;

// A block's extent, up to `limit`, that leaves no sliver and is whole vectors where it can be.
int64_t EvenShare(int64_t extent, int64_t limit) {
  if (extent <= limit) return extent;
  const int64_t unit = limit >= 16 ? 16 : 1;
  return RoundUp(DivideUp(extent, DivideUp(extent, limit - limit % unit)), unit);
}

}  // namespace

void Check(const Pass& pass) {
  const size_t rank = pass.shape.size();
  const auto has_rank = [&](const PassOperand& operand) { return operand.strides.size() == rank; };
  Require(rank >= 1 && rank < kMaxAxes && std::ranges::all_of(pass.outputs, has_rank) &&
              std::ranges::all_of(pass.inputs, has_rank),
          "one rank throughout");
  Require(Product(pass.shape) > 0 && !pass.inputs.empty() && !pass.outputs.empty(),
          "something to do");
  int values = static_cast<int>(pass.inputs.size());
  for (const Instruction& instruction : pass.instructions) {
    for (int operand : instruction.operands)
      Require(operand >= 0 && operand < values, "each value before its use");
    ++values;
  }
  const int first = pass.instructions.empty() ? 0 : static_cast<int>(pass.inputs.size());
  Require(pass.results.size() == pass.outputs.size() &&
              std::ranges::all_of(pass.results, [&](int at) { return at >= first && at < values; }),
          "an instruction for each output");
}

Interpreter::Interpreter(Pass pass) : pass_(std::move(pass)) {
  JoinChains(pass_);
  const auto add = [&](DType dtype, bool is_per_row) {
    values_.push_back(
        {SizeOf(dtype), ActiveTable<CopyLoops>().find_plane(SizeOf(dtype)), is_per_row});
    Require(values_.back().copy, "a loop for its dtype");
    widest_item_ = std::max(widest_item_, SizeOf(dtype));
  };
  values_.reserve(pass_.inputs.size() + pass_.instructions.size());
  locators_.reserve(pass_.inputs.size());
  for (const PassOperand& input : pass_.inputs) {
    locators_.emplace_back(input);
    add(input.dtype, input.is_per_row);
  }
  for (const Instruction& instruction : pass_.instructions) {
    add(instruction.dtype, instruction.is_per_row);
    needs_whole_rows_ |= instruction.needs_whole_rows;
    for (int operand : instruction.operands)
      values_[operand].may_be_uniform &= instruction.takes_uniform;
  }
  for (int result : pass_.results) values_[result].may_be_uniform = false;
  const auto is_scattered = [](const PassOperand& operand) {
    return std::abs(operand.strides.back()) > 1;
  };
  may_transpose_ = pass_.shape.size() > 2 || std::ranges::any_of(pass_.inputs, is_scattered) ||
                   std::ranges::any_of(pass_.outputs, is_scattered);
  long_row_bytes_ = std::ranges::all_of(pass_.instructions, &Instruction::chain_loop)
                        ? kLongChainRowBytes
                        : kLongRowBytes;
  AssignTiles();
  // One more tile's worth goes to the inputs.
  const int64_t tile_bytes =
      std::clamp(kAllTilesBytes / (result_tiles_ + 1), kLeastTileBytes, kTileBytes);
  capacity_ = (pass_.instructions.empty() ? kCopyBlockBytes : tile_bytes) / widest_item_;
  capacity_ = std::max(capacity_, needs_whole_rows_ ? pass_.shape.back() : 1);
}

// A tile is free again after the last instruction that reads it.
void Interpreter::AssignTiles() {
  const int first = static_cast<int>(pass_.inputs.size()), end = static_cast<int>(values_.size());
  SmallVector<int, 16> last_use(end, 0), holders;
  for (int result : pass_.results) last_use[result] = end;
  for (int value = end; value-- > first;) {
    const Instruction& instruction = pass_.instructions[value - first];
    // A spread may only point at its operand.
    const int until = instruction.is_spread() ? last_use[value] + 1 : value;
    for (int operand : instruction.operands) last_use[operand] = std::max(last_use[operand], until);
  }
  for (int value = first; value < end; ++value) {
    Value& result = values_[value];
    const auto is_free = [&](int holder) {
      const bool is_alike = values_[holder].item_size == result.item_size &&
                            values_[holder].is_per_row == result.is_per_row;
      return last_use[holder] < value || (last_use[holder] == value && is_alike);
    };
    result.tile = static_cast<int>(std::ranges::find_if(holders, is_free) - holders.begin());
    holders.resize(std::max<size_t>(holders.size(), result.tile + 1));
    holders[result.tile] = value;
  }
  result_tiles_ = static_cast<int>(holders.size());
}

int64_t Interpreter::scratch_bytes() const {
  return (result_tiles_ + pass_.inputs.size()) * RoundUp(capacity_ * widest_item_, kCacheLine);
}

Walk::Walk(const Interpreter& interpreter, const Dims& start, const Dims& shape)
    : interpreter_(interpreter),
      pass_(interpreter.pass_),
      shape_(shape),
      block_(shape.size(), 1),
      tiles_(interpreter.result_tiles_),
      forms_(interpreter.values_.size()) {
  ChooseBlock();
  for (size_t axis = 0; axis < shape_.size(); ++axis)
    blocks_ *= DivideUp(shape_[axis], block_[axis]);
  tile_bytes_ = RoundUp(Product(block_) * interpreter.widest_item_, kCacheLine);
  inputs_.reserve(pass_.inputs.size());
  for (size_t index = 0; index < pass_.inputs.size(); ++index) {
    const Access access =
        inputs_.emplace_back(Place(pass_.inputs[index], start, index, false)).access;
    const bool has_tile = access == Access::kStaged && !pass_.instructions.empty();
    forms_[index] = {has_tile ? Access::kContiguous : access, has_tile ? tiles_++ : -1};
  }
  for (size_t index = 0; index < pass_.outputs.size(); ++index) {
    const int value = pass_.results[index];
    Array& output = outputs_.emplace_back(Place(pass_.outputs[index], start, value, true));
    if (output.access != Access::kStaged) forms_[value].output = static_cast<int>(index);
  }
  for (size_t index = 0; index < pass_.instructions.size(); ++index) PlaceResult(index);
}

bool Walk::has_long_rows(int64_t item_size) const {
  const auto is_one = [](int64_t extent) { return extent == 1; };
  return block_.size() >= 2 && block_.back() * item_size >= interpreter_.long_row_bytes_ &&
         std::all_of(block_.begin(), block_.end() - 2, is_one);
}

// Chooses a box that stays in the cache, and uses whole cache lines of the outputs and the inputs.
void Walk::ChooseBlock() {
  using Axes = SmallVector<size_t, 5>;
  const auto grow = [&](const Axes& order, int64_t limit) {
    for (size_t axis : order) {
      const int64_t room = limit / (Product(block_) / block_[axis]);
      block_[axis] = std::max(block_[axis], EvenShare(shape_[axis], std::max<int64_t>(room, 1)));
      if (block_[axis] < shape_[axis]) return;
    }
  };
  const auto is_transposed = [&](const PassOperand& operand) {
    Axes order;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if (operand.strides[axis] != 0 && shape_[axis] > 1) order.push_back(axis);
    }
    const auto stride = [&](size_t axis) { return std::abs(operand.strides[axis]); };
    if (std::ranges::is_sorted(order, {}, stride)) return false;
    std::ranges::sort(order, {}, stride);
    grow(order, kTransposedRunBytes / interpreter_.widest_item_);
    return true;
  };
  if (interpreter_.needs_whole_rows_) {
    block_.back() = shape_.back();
  } else if (interpreter_.may_transpose_ && !std::ranges::any_of(pass_.inputs, is_transposed)) {
    static_cast<void>(std::ranges::any_of(pass_.outputs, is_transposed));
  }
  // Long rows are read where they lie, if one step leads from each to the next.
  const bool is_plane = !pass_.instructions.empty() && shape_.size() > 2 &&
                        shape_.back() * interpreter_.widest_item_ >= interpreter_.long_row_bytes_;
  Axes inside_out;
  for (size_t axis = shape_.size(); axis-- > (is_plane ? shape_.size() - 2 : 0);)
    inside_out.push_back(axis);
  grow(inside_out, interpreter_.capacity_);
}

Walk::Array Walk::Place(const PassOperand& operand, const Dims& start, int value,
                        bool is_output) const {
  const Interpreter::Value& facts = interpreter_.values_[value];
  if (operand.source.is_scalar() && facts.may_be_uniform) return {0, 0, Access::kUniform, {}};
  if (operand.source.is_total()) return {0, 0, Access::kStaged, {}};
  Dims block = block_;
  if (operand.is_per_row) block.back() = 1;
  bool is_uniform = facts.may_be_uniform, is_contiguous = true, is_whole = true;
  int64_t stride = 1, offset = 0;
  for (size_t axis = block.size(); axis-- > 0;) {
    offset += start[axis] * operand.strides[axis];
    if (block[axis] == 1) continue;
    is_uniform &= operand.strides[axis] == 0;
    is_contiguous &= is_whole && operand.strides[axis] == stride;
    // A block at the edge is smaller, which changes the strides of the axes further out.
    is_whole &= block[axis] == shape_[axis];
    stride *= block[axis];
  }
  Array array{offset * facts.item_size, 0, Access::kStaged, {}};
  if (is_contiguous || is_uniform) {
    array.access = is_uniform ? Access::kUniform : Access::kContiguous;
  } else if (!operand.is_per_row && has_long_rows(facts.item_size)) {
    array.row_step = operand.strides[block.size() - 2] * facts.item_size;
    const bool is_worth_a_copy = array.row_step == 0 && blocks_ > 4 &&
                                 block.back() == shape_.back() &&
                                 block.back() * facts.item_size < kLongRepeatedRowBytes;
    if (operand.strides.back() == 1 && !is_worth_a_copy) array.access = Access::kRows;
    if (operand.strides.back() == 0 && facts.may_be_uniform) array.access = Access::kUniformRows;
  }
  // An input that it overwrites may still be wanted.
  if (&operand == &pass_.outputs[0] && value + 1 != std::ssize(forms_))
    array.access = Access::kStaged;
  if (array.access == Access::kStaged || (pass_.instructions.empty() && !is_output)) {
    array.copy = {block, is_output ? ContiguousStrides(block) : operand.strides, facts.copy,
                  facts.item_size};
  }
  return array;
}

void Walk::PlaceResult(size_t index) {
  const Instruction& instruction = pass_.instructions[index];
  const Interpreter::Value& facts = interpreter_.values_[pass_.inputs.size() + index];
  Form& form = forms_[pass_.inputs.size() + index];
  form.tile = facts.tile;
  if (form.output >= 0) form.access = outputs_[form.output].access;
  if (instruction.is_spread() && facts.may_be_uniform) {
    if (has_long_rows(facts.item_size)) form.access = Access::kUniformRows;
    if (Product(block_) == block_.back()) form.access = Access::kUniform;
  }
  form.is_flat = form.access != Access::kRows;
  for (size_t place = 0; place < instruction.operands.size(); ++place) {
    const Access access = forms_[instruction.operands[place]].access;
    if (access == Access::kUniform || access == Access::kUniformRows) form.uniform |= 1u << place;
    form.is_flat &= access == Access::kContiguous || access == Access::kUniform;
  }
}

// One thread's way through some blocks.
class Walk::Runner {
 public:
  Runner(const Walk& walk, const Memory& memory, std::byte* scratch, int64_t first_block)
      : walk_(walk),
        pass_(walk.pass_),
        facts_(walk.interpreter_.values_.data()),
        scratch_(scratch),
        totals_(memory.totals),
        at_(walk.shape_, walk.block_, first_block),
        inputs_(pass_.inputs.size()),
        values_(walk.forms_.size()) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      Input& input = inputs_[index];
      input.origin = walk.interpreter_.locators_[index](memory, input.slot);
      values_[index].data = const_cast<std::byte*>(input.origin);
      if (!pass_.inputs[index].source.is_scalar() || walk.forms_[index].access != Access::kUniform)
        moving_.push_back(static_cast<int>(index));
    }
    for (const PassOperand& output : pass_.outputs) {
      const bool is_block = output.source.kind == Source::Kind::kBlock;
      const uintptr_t array =
          is_block ? memory.block
                   : reinterpret_cast<uintptr_t>(memory.outputs[output.source.position]);
      outputs_.push_back(
          reinterpret_cast<std::byte*>(array + output.offset * SizeOf(output.dtype)));
    }
  }

  void Copy() {
    walk_.inputs_[0].copy(at_.extents(), OutputAt(0), pass_.outputs[0].strides.data(), InputAt(0),
                          pass_.inputs[0].strides.data());
  }

  void Compute() {
    columns_ = at_.extents()[walk_.shape_.size() - 1];
    rows_ = at_.count() == columns_ ? 1 : at_.count() / columns_;
    for (int index : moving_) Load(index);
    for (size_t index = 0; index < pass_.instructions.size(); ++index) Apply(index);
    Total* total = totals_;
    for (size_t index = 0; index < outputs_.size(); ++index) {
      if (walk_.outputs_[index].access != Access::kStaged) continue;
      if (pass_.outputs[index].source.is_total()) {
        total++->Add(values_[pass_.results[index]].data, at_.count());
        continue;
      }
      const Tile tile(*this, pass_.outputs[index].is_per_row);
      walk_.outputs_[index].copy(tile.extents, OutputAt(index), pass_.outputs[index].strides.data(),
                                 values_[pass_.results[index]].data, tile.strides);
    }
  }

  void Advance() { at_.Advance(); }

 private:
  struct Input {
    const std::byte* origin;
    Locator::Slot slot;
    // A broadcast operand often shows every block the same elements, and is then gathered once.
    const std::byte* staged = nullptr;
    uint64_t edges;
  };

  // The geometry of the present block in a tile.
  struct Tile {
    Tile(const Runner& runner, bool is_per_row)
        : extents(runner.at_.extents()), strides(runner.at_.tile_strides()) {
      if (!is_per_row) return;
      own_extents.append(extents, extents + runner.walk_.shape_.size());
      own_extents.back() = 1;
      own_strides = ContiguousStrides(own_extents);
      extents = own_extents.data(), strides = own_strides.data();
    }

    const int64_t *extents, *strides;
    Dims own_extents, own_strides;
  };

  const std::byte* InputAt(size_t index) const {
    return inputs_[index].origin + walk_.inputs_[index].offset +
           at_.Offset(pass_.inputs[index].strides) * facts_[index].item_size;
  }

  std::byte* OutputAt(size_t index) const {
    return outputs_[index] + walk_.outputs_[index].offset +
           at_.Offset(pass_.outputs[index].strides) * facts_[pass_.results[index]].item_size;
  }

  Rows Contiguous(std::byte* data, size_t value) const {
    return {data, (facts_[value].is_per_row ? 1 : columns_) * facts_[value].item_size};
  }

  std::byte* TileOf(size_t value) const {
    return scratch_ + walk_.forms_[value].tile * walk_.tile_bytes_;
  }

  void Load(size_t index) {
    const Array& array = walk_.inputs_[index];
    std::byte* from = const_cast<std::byte*>(InputAt(index));
    if (array.access != Access::kStaged) {
      values_[index] = array.access == Access::kContiguous ? Contiguous(from, index)
                                                           : Rows{from, array.row_step};
      return;
    }
    values_[index] = Contiguous(TileOf(index), index);
    Input& input = inputs_[index];
    if (input.staged == from && input.edges == at_.edges()) return;
    const Tile tile(*this, facts_[index].is_per_row);
    array.copy(tile.extents, TileOf(index), tile.strides, from, pass_.inputs[index].strides.data());
    input.staged = from, input.edges = at_.edges();
  }

  void Apply(size_t index) {
    const Instruction& instruction = pass_.instructions[index];
    const size_t value = inputs_.size() + index;
    const Form& form = walk_.forms_[value];
    Rows& result = values_[value];
    result = Contiguous(form.output < 0 ? TileOf(value) : OutputAt(form.output), value);
    if (form.access == Access::kRows) result.step = walk_.outputs_[form.output].row_step;
    if (instruction.is_spread()) return Spread(values_[instruction.operands[0]], value);

    const uint32_t count = instruction.operands.size();
    const int64_t columns = instruction.is_per_row && !instruction.needs_whole_rows ? 1 : columns_;
    if (instruction.chain_loop && !(instruction.row_loop && form.is_flat)) {
      Rows operands[kMostChainOperands];
      for (uint32_t place = 0; place < count; ++place)
        operands[place] = values_[instruction.operands[place]];
      return instruction.chain_loop({instruction.links.begin(), instruction.links.end(), operands,
                                     form.uniform, result, form.is_flat ? 1 : rows_,
                                     form.is_flat ? rows_ * columns : columns});
    }
    pointers_.resize(count);
    const void** pointers = pointers_.data();
    for (uint32_t place = 0; place < count; ++place)
      pointers[place] = values_[instruction.operands[place]].data;
    const RowInputs operands{pointers, count, form.uniform};
    const int64_t calls = form.is_flat ? 1 : rows_, rows = form.is_flat ? rows_ : 1;
    std::byte* out = result.data;
    for (int64_t call = 1;; ++call, out += result.step) {
      if (instruction.row_loop) {
        instruction.row_loop(out, operands, rows * columns);
      } else {
        instruction.tile_loop(out, operands, rows, columns);
      }
      if (call == calls) return;
      for (uint32_t place = 0; place < count; ++place) {
        pointers[place] = static_cast<const std::byte*>(pointers[place]) +
                          values_[instruction.operands[place]].step;
      }
    }
  }

  void Spread(Rows source, size_t value) {
    const Access access = walk_.forms_[value].access;
    Rows& result = values_[value];
    if (access == Access::kUniform || access == Access::kUniformRows) {
      result = source;
    } else {
      const int64_t size = facts_[value].item_size;
      facts_[value].copy(result.data, source.data,
                         {rows_, columns_, result.step / size, 1, source.step / size, 0});
    }
  }

  const Walk& walk_;
  const Pass& pass_;
  const Interpreter::Value* facts_;
  std::byte* scratch_;
  Total* totals_;
  Cursor at_;
  int64_t rows_ = 0, columns_ = 0;
  SmallVector<Input, 24> inputs_;
  SmallVector<int, 24> moving_;  // The inputs that differ from block to block.
  SmallVector<std::byte*, 4> outputs_;
  SmallVector<Rows, 64> values_;
  SmallVector<const void*, 4> pointers_;
};

void Walk::Run(const Memory& memory, std::byte* scratch, int64_t begin, int64_t end) const {
  Runner runner(*this, memory, scratch, begin);
  for (const bool is_copy = pass_.instructions.empty();; runner.Advance()) {
    is_copy ? runner.Copy() : runner.Compute();
    if (++begin == end) return;
  }
}

}  // namespace mxlite::native

// Walks strided operands block by block, and hands contiguous rows to the inner loops.
#include "native/pointwise/sweep.h"

#include <algorithm>
#include <cstdlib>

#include "mxlite/error.h"
#include "mxlite/parallel.h"
#include "mxlite/rounding.h"

namespace mxlite::native {
namespace {

// Of a strided pass, and of scalars in any pass.
constexpr size_t kMaxInputs = 3;
// Axes of extent 1 are dropped, so more would overflow the element count.
constexpr size_t kMaxAxes = 64;

void Require(bool condition, const char* what) {
  if (!condition) throw Error(ErrorKind::kValue, std::string("a sweep needs ") + what);
}

// Finds the first element of an input during a run.
class Locator {
 public:
  explicit Locator(const SweepOperand& operand)
      : source_(operand.source), offset_(operand.offset * SizeOf(operand.dtype)) {
    if (source_.kind == Source::Kind::kArray) return;
    // As in Scalar::As, integers come from the exact value and the other dtypes from the real one.
    is_integer_ = operand.dtype >= DType::kInt8 && operand.dtype <= DType::kUInt64;
    cast_ =
        ActiveTable<CastLoops>().find(operand.dtype, is_integer_ ? DType::kInt64 : DType::kFloat64);
    Require(cast_, "a cast to the dtype of its scalar");
    if (source_.kind == Source::Kind::kBound && is_integer_ && SizeOf(operand.dtype) < 8) {
      const int64_t values = int64_t{1} << 8 * SizeOf(operand.dtype);
      lowest_ = operand.dtype >= DType::kUInt8 ? 0 : -values / 2;
      highest_ = lowest_ + values - 1;
    }
    const Scalar constant = {source_.constant,
                             static_cast<int64_t>(is_integer_ ? source_.constant : 0), false};
    Convert(constant, constant_);
  }

  // Room for a scalar of any dtype.
  struct alignas(8) Slot {
    std::byte bytes[8];
  };

  const std::byte* operator()(Inputs inputs, const Context& context, Slot& slot) const {
    if (source_.kind == Source::Kind::kArray) {
      return static_cast<const std::byte*>(inputs[source_.position]) + offset_;
    }
    if (source_.kind == Source::Kind::kConstant) return constant_.bytes;
    Convert(context.arguments[source_.position], slot);
    return slot.bytes;
  }

 private:
  void Convert(const Scalar& scalar, Slot& slot) const {
    const int64_t integer = std::clamp(scalar.integer, lowest_, highest_);
    const void* value = is_integer_ ? static_cast<const void*>(&integer) : &scalar.real;
    cast_(slot.bytes, {&value, 1, 0}, 1);
  }

  Source source_;
  int64_t offset_;
  bool is_integer_ = false;
  int64_t lowest_ = INT64_MIN, highest_ = INT64_MAX;
  RowLoop cast_ = nullptr;
  Slot constant_{};
};

// How a row loop sees one block of an operand.
enum class Access { kContiguous, kUniform, kStaged };

Access AccessTo(const SweepOperand& operand, const Pass& pass, const Dims& block) {
  bool is_uniform = operand.dtype == pass.output.dtype && &operand != &pass.output;
  bool is_contiguous = true, is_whole = true;
  int64_t stride = 1;
  for (size_t axis = block.size(); axis-- > 0;) {
    if (block[axis] == 1) continue;
    is_uniform &= operand.strides[axis] == 0;
    is_contiguous &= is_whole && operand.strides[axis] == stride;
    // A block at the edge is smaller, which changes the strides of the axes further out.
    is_whole &= block[axis] == pass.shape[axis];
    stride *= block[axis];
  }
  return is_contiguous ? Access::kContiguous : is_uniform ? Access::kUniform : Access::kStaged;
}

// One contiguous row: most calls, and nearly all tiny ones.
class FlatSweep final : public Kernel {
 public:
  static bool Fits(const Pass& pass) {
    const auto is_direct = [&](const SweepOperand& operand) {
      return AccessTo(operand, pass, pass.shape) != Access::kStaged;
    };
    return pass.shape.size() == 1 && pass.output.source.position == 0 && pass.output.offset == 0 &&
           is_direct(pass.output) && std::ranges::all_of(pass.inputs, is_direct);
  }

  FlatSweep(const Pass& pass, int threads)
      : function_(pass.function),
        count_(pass.shape[0]),
        item_size_(SizeOf(pass.output.dtype)),
        threads_(threads) {
    if (!function_) function_ = ActiveTable<CopyLoops>().find_row(item_size_);
    Require(function_, "a loop for its dtype");
    for (const SweepOperand& input : pass.inputs) {
      const size_t index = inputs_.size();
      const bool is_uniform = AccessTo(input, pass, pass.shape) == Access::kUniform;
      const bool is_array = input.source.kind == Source::Kind::kArray;
      Require(index < kMaxInputs || (is_array && !is_uniform),
              "its scalars among the first inputs");
      if (is_uniform) uniform_ |= 1 << index;
      takes_inputs_as_given_ &=
          is_array && input.source.position == static_cast<int>(index) && input.offset == 0;
      inputs_.push_back({Locator(input), is_uniform ? 0 : SizeOf(input.dtype)});
    }
    // Each thread then lists the addresses of its rows there.
    if (inputs_.size() > kMaxInputs) scratch_bytes = threads * inputs_.size() * sizeof(void*);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    if (threads_ > 1) return RunInParallel(inputs, outputs[0], context);
    if (!takes_inputs_as_given_) return RunRange(inputs, outputs[0], context, 0, count_, 0);
    function_(outputs[0], {inputs.data(), static_cast<uint32_t>(inputs_.size()), uniform_}, count_);
  }

 private:
  struct Input {
    Locator locate;
    int64_t step;  // In bytes.
  };

  [[gnu::noinline]] void RunInParallel(Inputs inputs, void* out, const Context& context) const {
    // Threads then share no cache line, whatever the dtype.
    constexpr int64_t kUnit = 64;
    ParallelRanges(DivideUp(count_, kUnit), threads_, [&](int64_t begin, int64_t end, int thread) {
      RunRange(inputs, out, context, begin * kUnit, std::min(end * kUnit, count_), thread);
    });
  }

  [[gnu::noinline]] void RunRange(Inputs inputs, void* out, const Context& context, int64_t begin,
                                  int64_t end, int thread) const {
    const uint32_t size = inputs_.size();
    Locator::Slot slots[kMaxInputs];
    const void* few[kMaxInputs];
    const void** rows =
        size > kMaxInputs ? reinterpret_cast<const void**>(context.scratch) + thread * size : few;
    for (size_t i = 0; i < size; ++i) {
      rows[i] = inputs_[i].locate(inputs, context, slots[std::min(i, kMaxInputs - 1)]) +
                begin * inputs_[i].step;
    }
    function_(static_cast<std::byte*>(out) + begin * item_size_, {rows, size, uniform_},
              end - begin);
  }

  RowLoop function_;
  int64_t count_, item_size_;
  int threads_;
  uint32_t uniform_ = 0;
  bool takes_inputs_as_given_ = true;
  std::vector<Input> inputs_;
};

// Copies a block, as planes along the two axes that suit its strides.
class BlockCopier {
 public:
  BlockCopier(const Dims& block, const Dims& from_strides, DType dtype)
      : loop_(ActiveTable<CopyLoops>().find_plane(SizeOf(dtype))), item_size_(SizeOf(dtype)) {
    Require(loop_, "a loop for its dtype");
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (block[axis] > 1) outer_.push_back(axis);
    }
    if (outer_.empty()) return;
    column_ = outer_.back();
    outer_.pop_back();
    if (outer_.empty()) return;
    // The source's own fastest axis makes a transpose. Failing that, the longest makes fewest
    // planes.
    const bool is_scattered = std::abs(from_strides[column_]) > 1;
    const auto row = std::ranges::max_element(outer_, {}, [&](size_t axis) {
      return std::tuple(is_scattered && from_strides[axis] == 1, block[axis], axis);
    });
    row_ = *row;
    outer_.erase(row);
  }

  void operator()(const int64_t* extents, std::byte* to, const int64_t* to_strides,
                  const std::byte* from, const int64_t* from_strides) const {
    Plane plane = {1, extents[column_], 0, to_strides[column_], 0, from_strides[column_]};
    if (row_ != kMaxAxes) {
      plane.rows = extents[row_];
      plane.to_row = to_strides[row_];
      plane.from_row = from_strides[row_];
    }
    if (outer_.empty()) return loop_(to, from, plane);
    CopyPlanes({plane, extents, to_strides, from_strides}, 0, to, from);
  }

 private:
  struct Planes {
    Plane plane;
    const int64_t *extents, *to_strides, *from_strides;
  };

  void CopyPlanes(const Planes& planes, size_t depth, std::byte* to, const std::byte* from) const {
    if (depth == outer_.size()) return loop_(to, from, planes.plane);
    const size_t axis = outer_[depth];
    for (int64_t i = 0; i < planes.extents[axis]; ++i) {
      CopyPlanes(planes, depth + 1, to + i * planes.to_strides[axis] * item_size_,
                 from + i * planes.from_strides[axis] * item_size_);
    }
  }

  PlaneLoop loop_;
  int64_t item_size_;
  size_t row_ = kMaxAxes, column_ = 0;
  std::vector<size_t> outer_;
};

// Steps through the blocks of a pass in C order.
class Cursor {
 public:
  Cursor(const Dims& shape, const Dims& block, int64_t index) : shape_(shape), block_(block) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t blocks = index ? DivideUp(shape[axis], block[axis]) : 1;
      start_[axis] = index ? index % blocks * block[axis] : 0;
      if (index) index /= blocks;
    }
    Measure();
  }

  void Advance() {
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if ((start_[axis] += block_[axis]) < shape_[axis]) break;
      start_[axis] = 0;
    }
    Measure();
  }

  int64_t Offset(const Dims& strides) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) offset += start_[axis] * strides[axis];
    return offset;
  }

  const int64_t* extents() const { return extents_; }
  // Of the block, were it contiguous.
  const int64_t* tile_strides() const { return tile_strides_; }
  int64_t count() const { return count_; }
  // A bit for each axis whose edge cuts the block short.
  uint64_t edges() const { return edges_; }

 private:
  void Measure() {
    int64_t count = 1;
    uint64_t edges = 0;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      const int64_t extent = std::min(block_[axis], shape_[axis] - start_[axis]);
      extents_[axis] = extent;
      tile_strides_[axis] = count;
      count *= extent;
      edges = edges << 1 | (extent < block_[axis]);
    }
    count_ = count;
    edges_ = edges;
  }

  const Dims &shape_, &block_;
  int64_t count_;
  uint64_t edges_;
  int64_t start_[kMaxAxes], extents_[kMaxAxes], tile_strides_[kMaxAxes];
};

// A Pass, with all that can be decided before a run.
class BlockedPass {
 public:
  explicit BlockedPass(const Pass& pass)
      : shape_(pass.shape),
        block_(pass.block),
        function_(pass.function),
        output_position_(pass.output.source.position),
        output_(pass.output, pass, ContiguousStrides(pass.block)) {
    Require(pass.inputs.size() <= kMaxInputs, "at most three strided inputs");
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      blocks_ *= DivideUp(shape_[axis], block_[axis]);
    for (const SweepOperand& input : pass.inputs) {
      const size_t index = inputs_.size();
      if (inputs_.emplace_back(input, pass, input.strides).access == Access::kUniform)
        uniform_ |= 1 << index;
    }
  }

  int64_t blocks() const { return blocks_; }

  void Run(Inputs inputs, Outputs outputs, const Context& context, int64_t begin,
           int64_t end) const {
    Locator::Slot slots[kMaxInputs];
    const std::byte* origins[kMaxInputs];
    for (size_t i = 0; i < inputs_.size(); ++i)
      origins[i] = inputs_[i].locate(inputs, context, slots[i]);
    std::byte* out = static_cast<std::byte*>(outputs[output_position_]) + output_.offset;
    if (function_) return Compute(out, origins, begin, end);

    const Walked& input = inputs_[0];
    for (Cursor at(shape_, block_, begin); begin < end; ++begin, at.Advance()) {
      input.copy(at.extents(), out + output_.Offset(at), output_.strides.data(),
                 origins[0] + input.Offset(at), input.strides.data());
    }
  }

 private:
  struct Walked {
    Walked(const SweepOperand& operand, const Pass& pass, const Dims& copied_strides)
        : locate(operand),
          item_size(SizeOf(operand.dtype)),
          offset(operand.offset * item_size),
          strides(operand.strides),
          access(AccessTo(operand, pass, pass.block)),
          copy(pass.block, copied_strides, operand.dtype) {
      const bool needs_tile = pass.function && access == Access::kStaged;
      Require(!needs_tile || Product(pass.block) * item_size <= kTileBytes,
              "blocks that fit a tile");
    }

    int64_t Offset(const Cursor& at) const { return at.Offset(strides) * item_size; }

    Locator locate;
    int64_t item_size, offset;
    Dims strides;
    Access access;
    BlockCopier copy;
  };

  // A broadcast operand often shows every block the same elements, and is then gathered once.
  struct Tile {
    alignas(64) std::byte bytes[kTileBytes];
    const std::byte* source = nullptr;
    uint64_t edges = 0;
  };

  void Compute(std::byte* out, const std::byte* const* origins, int64_t begin, int64_t end) const {
    Tile tiles[kMaxInputs], result;
    const void* rows[kMaxInputs];
    const RowInputs row_inputs = {rows, static_cast<uint32_t>(inputs_.size()), uniform_};
    for (Cursor at(shape_, block_, begin); begin < end; ++begin, at.Advance()) {
      for (size_t i = 0; i < row_inputs.size; ++i) {
        const Walked& input = inputs_[i];
        const std::byte* from = origins[i] + input.Offset(at);
        Tile& tile = tiles[i];
        const bool is_staged = input.access == Access::kStaged;
        if (is_staged && (tile.source != from || tile.edges != at.edges())) {
          input.copy(at.extents(), tile.bytes, at.tile_strides(), from, input.strides.data());
          tile.source = from;
          tile.edges = at.edges();
        }
        rows[i] = is_staged ? tile.bytes : from;
      }
      std::byte* to = out + output_.Offset(at);
      if (output_.access == Access::kStaged) {
        function_(result.bytes, row_inputs, at.count());
        output_.copy(at.extents(), to, output_.strides.data(), result.bytes, at.tile_strides());
      } else {
        function_(to, row_inputs, at.count());
      }
    }
  }

  Dims shape_, block_;
  RowLoop function_;
  int output_position_;
  Walked output_;
  std::vector<Walked> inputs_;
  int64_t blocks_ = 1;
  uint32_t uniform_ = 0;
};

class BlockedSweep final : public Kernel {
 public:
  BlockedSweep(const std::vector<Pass>& passes, int threads)
      : passes_(passes.begin(), passes.end()), threads_(threads) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    if (threads_ == 1) {
      for (const BlockedPass& pass : passes_) pass.Run(inputs, outputs, context, 0, pass.blocks());
      return;
    }
    ParallelRanges(threads_, threads_, [&](int64_t first, int64_t last, int) {
      for (int64_t share = first; share < last; ++share) RunShare(inputs, outputs, context, share);
    });
  }

 private:
  // A thread takes the same share of each pass, so that it keeps to its own rows of a
  // concatenation. Passes too small to share out go round the threads instead.
  void RunShare(Inputs inputs, Outputs outputs, const Context& context, int64_t share) const {
    for (size_t i = 0; i < passes_.size(); ++i) {
      const int64_t blocks = passes_[i].blocks();
      const int64_t turn = blocks < threads_ ? (share + i) % threads_ : share;
      const int64_t begin = blocks * turn / threads_, end = blocks * (turn + 1) / threads_;
      if (begin < end) passes_[i].Run(inputs, outputs, context, begin, end);
    }
  }

  std::vector<BlockedPass> passes_;
  int threads_;
};

void Check(const Pass& pass) {
  const size_t rank = pass.shape.size();
  const auto has_rank = [&](const SweepOperand& operand) { return operand.strides.size() == rank; };
  Require(rank >= 1 && rank < kMaxAxes && pass.block.size() == rank && has_rank(pass.output) &&
              std::ranges::all_of(pass.inputs, has_rank),
          "one rank throughout a pass");
  Require(Product(pass.block) > 0 && !pass.inputs.empty(), "something to do in each pass");
}

}  // namespace

Ref<Kernel> MakeSweep(const std::vector<Pass>& passes, int threads) {
  std::ranges::for_each(passes, Check);
  if (passes.size() == 1 && FlatSweep::Fits(passes[0])) return Make<FlatSweep>(passes[0], threads);
  return Make<BlockedSweep>(passes, threads);
}

}  // namespace mxlite::native

// Shares the blocks of passes among threads.
#include "native/pointwise/sweep.h"

#include "mxlite/parallel.h"
#include "native/pointwise/interpreter.h"

namespace mxlite::native {
namespace {

// Only add_n takes more, and those are whole arrays.
constexpr size_t kMaxInputs = 3;

// One contiguous row: most calls, and nearly all tiny ones.
class FlatSweep final : public Kernel {
 public:
  static bool Fits(const Pass& pass) {
    if (pass.shape.size() != 1 || pass.instructions.size() > 1) return false;
    const PassOperand& output = pass.outputs[0];
    const Instruction* only = pass.instructions.empty() ? nullptr : &pass.instructions[0];
    const auto is_dense = [&](const PassOperand& operand) {
      return pass.shape[0] == 1 || operand.strides[0] == 1;
    };
    const auto is_direct = [&](const PassOperand& input) {
      return is_dense(input) || (input.strides[0] == 0 && (!only || only->takes_uniform));
    };
    return (!only || only->row_loop) && output.source.kind == Source::Kind::kArray &&
           output.source.position == 0 && output.offset == 0 && is_dense(output) &&
           std::ranges::all_of(pass.inputs, is_direct);
  }

  FlatSweep(const Pass& pass, int threads)
      : count_(pass.shape[0]), item_size_(SizeOf(pass.outputs[0].dtype)), threads_(threads) {
    const bool is_copy = pass.instructions.empty();
    function_ =
        is_copy ? ActiveTable<CopyLoops>().find_row(item_size_) : pass.instructions[0].row_loop;
    Require(function_, "a loop for its dtype");
    const SmallVector<int, 4> first{0};
    for (int operand : is_copy ? first : pass.instructions[0].operands) {
      const PassOperand& input = pass.inputs[operand];
      const size_t index = inputs_.size();
      const bool is_uniform = count_ > 1 && input.strides[0] == 0;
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
    const Memory memory{inputs, {}, context.arguments};
    const void* few[kMaxInputs];
    const void** rows =
        size > kMaxInputs ? reinterpret_cast<const void**>(context.scratch) + thread * size : few;
    for (size_t i = 0; i < size; ++i) {
      rows[i] =
          inputs_[i].locate(memory, slots[std::min(i, kMaxInputs - 1)]) + begin * inputs_[i].step;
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

class BlockedSweep final : public Kernel {
 public:
  BlockedSweep(std::vector<Pass> passes, int threads) : threads_(threads) {
    for (const PassOperand& output : passes[0].outputs) {
      if (output.source.is_total()) totals_.emplace_back(output);
    }
    interpreters_.reserve(passes.size()), walks_.reserve(passes.size());
    for (Pass& pass : passes) {
      const Interpreter& interpreter = interpreters_.emplace_back(std::move(pass));
      own_bytes_ = std::max(own_bytes_, walks_.emplace_back(interpreter).scratch_bytes());
    }
    scratch_bytes = threads * own_bytes_;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    std::vector<Total> totals;
    for (int share = 0; share < threads_ && !totals_.empty(); ++share)
      totals.insert(totals.end(), totals_.begin(), totals_.end());
    const auto memory_of = [&](int share) {
      return Memory{inputs, outputs, context.arguments, 0, totals.data() + share * totals_.size()};
    };
    if (threads_ == 1) {
      for (const Walk& walk : walks_) walk.Run(memory_of(0), context.scratch, 0, walk.blocks());
    } else {
      ParallelShares(threads_,
                     [&](int share) { RunShare(memory_of(share), context.scratch, share); });
    }
    for (size_t index = totals.size(); index-- > 0;) {
      if (index < totals_.size()) {
        totals[index].Write(outputs.data());
      } else {
        totals[index % totals_.size()].Add(totals[index]);
      }
    }
  }

 private:
  // A thread takes the same share of each pass, so that it keeps to its own rows of a
  // concatenation. Passes too small to share out go round the threads instead.
  void RunShare(const Memory& memory, std::byte* scratch, int64_t share) const {
    for (size_t i = 0; i < walks_.size(); ++i) {
      const int64_t blocks = walks_[i].blocks();
      const int64_t turn = blocks < threads_ ? (share + i) % threads_ : share;
      const int64_t begin = blocks * turn / threads_, end = blocks * (turn + 1) / threads_;
      if (begin < end) walks_[i].Run(memory, scratch + share * own_bytes_, begin, end);
    }
  }

  std::vector<Interpreter> interpreters_;
  std::vector<Walk> walks_;
  std::vector<Total> totals_;  // As they start.
  int threads_;
  int64_t own_bytes_ = 0;
};

}  // namespace

Ref<Kernel> MakeSweep(std::vector<Pass> passes, int threads) {
  std::ranges::for_each(passes, Check);
  if (passes.size() == 1 && FlatSweep::Fits(passes[0])) return Make<FlatSweep>(passes[0], threads);
  return Make<BlockedSweep>(std::move(passes), threads);
}

}  // namespace mxlite::native

// Shares the stages of a reduction among threads, and chains them through scratch memory.
#include "native/reductions/reduce.h"

#include <atomic>
#include <cmath>
#include <vector>

#include "mxlite/error.h"
#include "mxlite/parallel.h"
#include "mxlite/rounding.h"

namespace mxlite::native {
namespace {

// This many float32 values take from 8 microseconds, for a sum of long rows, to 130 for a product
// or a search of short rows (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 17;

bool IsLong(const ReduceStage& stage) { return stage.outer * stage.length >= kLongRun; }

int64_t ResultsOf(const ReduceStage& stage) { return stage.outer * stage.parts * stage.width; }

// Calls `body(matrices, from, to, first_row)` for each piece, with offsets in elements.
template <class Body>
void ForEachPiece(const ReduceStage& stage, const Body& body) {
  const int64_t length = stage.length, width = stage.width;
  const int64_t parts = stage.parts, strips = stage.strips;
  ParallelRanges(stage.outer * parts * strips, stage.threads, [&](int64_t begin, int64_t end, int) {
    if (parts * strips == 1) {
      return body(Matrices{end - begin, length, width, width}, begin * length, begin * width, 0);
    }
    const int64_t rows = length / width;
    for (int64_t piece = begin; piece < end; ++piece) {
      const int64_t strip = piece % strips, result = piece / strips, part = result % parts;
      const int64_t row = rows * part / parts, column = width * strip / strips;
      const int64_t stop = part + 1 == parts ? length : rows * (part + 1) / parts * width;
      body(Matrices{1, stop - row * width, width, width * (strip + 1) / strips - column},
           result / parts * length + row * width + column, result * width + column, row);
    }
  });
}

class FoldKernel final : public Kernel {
 public:
  FoldKernel(Fold fold, DType dtype, const std::vector<ReduceStage>& stages, int64_t divisor)
      : dtype_(dtype), takes_root_(fold == Fold::kSumOfSquares), divisor_(divisor) {
    if (fold == Fold::kSum || fold == Fold::kNanSum) {
      const Fold shrunk = fold == Fold::kSum ? Fold::kShrunkSum : Fold::kShrunkNanSum;
      shrunk_loop_ = ActiveTable<ReduceLoops>().fold(shrunk, dtype);
      sum_loop_ = ActiveTable<ReduceLoops>().fold(Fold::kSum, dtype);
    }
    const DType total = takes_root_ ? DType::kFloat64 : dtype;
    total_size_ = SizeOf(total);
    for (const ReduceStage& stage : stages) {
      const bool is_output = &stage == &stages.back() && !takes_root_;
      steps_.push_back({stage, ActiveTable<ReduceLoops>().fold(fold, dtype), SizeOf(dtype),
                        is_output ? kOutput : scratch_bytes});
      if (!is_output) scratch_bytes += WholeLines(ResultsOf(stage) * total_size_);
      fold = FoldOfTotals(fold);
      dtype = total;
    }
    releases_gil = IsLong(stages[0]);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const void* from = RunSteps(steps_[0].loop, inputs[0], outputs[0], context);
    if (takes_root_) {
      Finish<double, float>(from, outputs[0], [](double sum) { return std::sqrt(sum); });
    } else if (divisor_ != 1 && dtype_ == DType::kFloat32) {
      Finish<float, float>(from, outputs[0], [n = float(divisor_)](float sum) { return sum / n; });
    } else if (divisor_ != 1) {
      Finish<double, double>(from, outputs[0], [n = divisor_](double sum) { return sum / n; });
    }
    if (!shrunk_loop_) return;
    if (dtype_ == DType::kFloat32) return RedoOverflows<float>(inputs[0], outputs[0], context);
    RedoOverflows<double>(inputs[0], outputs[0], context);
  }

 private:
  static constexpr int64_t kOutput = -1;

  struct Step {
    ReduceStage stage;
    FoldLoop loop;
    int64_t item_size;  // Of what it reads.
    int64_t offset;     // Of its results in scratch memory, or kOutput.
  };

  static Fold FoldOfTotals(Fold fold) {
    const bool is_sum =
        fold == Fold::kNanSum || fold == Fold::kSumOfMagnitudes || fold == Fold::kSumOfSquares;
    return is_sum ? Fold::kSum : fold;
  }

  // Returns where the last totals are.
  const void* RunSteps(FoldLoop first_loop, const void* input, void* output,
                       const Context& context) const {
    const auto* from = static_cast<const std::byte*>(input);
    for (const Step& step : steps_) {
      const FoldLoop loop = &step == &steps_[0] ? first_loop : step.loop;
      std::byte* to =
          step.offset == kOutput ? static_cast<std::byte*>(output) : context.scratch + step.offset;
      ForEachPiece(step.stage, [&](const Matrices& matrices, int64_t read, int64_t write, int64_t) {
        loop(matrices, from + read * step.item_size, to + write * total_size_);
      });
      from = to;
    }
    return from;
  }

  // A sum or mean that is not finite may have overflowed only on its way.
  template <class T>
  void RedoOverflows(const void* input, void* output, const Context& context) const {
    T* results = static_cast<T*>(output);
    std::atomic<bool> is_finite = true;
    ForEachRangeOfResults([&](int64_t begin, int64_t end, int) {
      T total = 0;
      if (begin < end) sum_loop_({1, end - begin, 1, 1}, results + begin, &total);
      if (!std::isfinite(total)) is_finite.store(false, std::memory_order_relaxed);
    });
    if (is_finite) return;
    std::vector<T> shrunk(ResultsOf(steps_.back().stage));
    RunSteps(shrunk_loop_, input, shrunk.data(), context);
    for (size_t i = 0; i < shrunk.size(); ++i) {
      if (!std::isfinite(results[i])) results[i] = shrunk[i] / T(divisor_) / kShrinking;
    }
  }

  void ForEachRangeOfResults(const auto& body) const {
    const ReduceStage& last = steps_.back().stage;
    ParallelRanges(ResultsOf(last), ThreadsFor(ResultsOf(last), kLongRun / 8, last.threads), body);
  }

  template <class Total, class Result>
  void Finish(const void* totals, void* results, auto finish) const {
    ForEachRangeOfResults([=](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        static_cast<Result*>(results)[i] = finish(static_cast<const Total*>(totals)[i]);
      }
    });
  }

  std::vector<Step> steps_;
  FoldLoop shrunk_loop_ = nullptr, sum_loop_ = nullptr;  // For floating-point sums.
  DType dtype_;
  bool takes_root_;
  int64_t divisor_;
  int64_t total_size_;
};

class SearchKernel final : public Kernel {
 public:
  SearchKernel(SearchLoops loops, DType dtype, const ReduceStage& stage)
      : loops_(loops), item_size_(SizeOf(dtype)), stage_(stage) {
    if (stage.parts > 1) scratch_bytes = 2 * WholeLines(ResultsOf(stage) * item_size_);
    releases_gil = IsLong(stage);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const bool merges = stage_.parts > 1;
    const auto* from = static_cast<const std::byte*>(inputs[0]);
    std::byte* indices = merges ? context.scratch : static_cast<std::byte*>(outputs[0]);
    std::byte* winners = indices + scratch_bytes / 2;
    ForEachPiece(stage_, [&](const Matrices& matrices, int64_t read, int64_t write, int64_t row) {
      loops_.search(matrices, row, from + read * item_size_, indices + write * item_size_,
                    merges ? winners + write * item_size_ : nullptr);
    });
    if (!merges) return;
    const int64_t width = stage_.width;
    loops_.merge({stage_.outer, stage_.parts * width, width, width}, indices, winners, outputs[0]);
  }

 private:
  SearchLoops loops_;
  int64_t item_size_;
  ReduceStage stage_;
};

}  // namespace

bool CanFold(Fold fold, DType dtype) { return ActiveTable<ReduceLoops>().fold(fold, dtype); }

Ref<Kernel> MakeFoldKernel(Fold fold, DType dtype, const std::vector<ReduceStage>& stages,
                           int64_t divisor) {
  const bool is_floating = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  if (!CanFold(fold, dtype) || stages.empty() || (divisor != 1 && !is_floating)) {
    throw Error(ErrorKind::kValue, std::string("no such reduction of ") + NameOf(dtype));
  }
  return Make<FoldKernel>(fold, dtype, stages, divisor);
}

Ref<Kernel> MakeSearchKernel(Fold fold, DType dtype, const ReduceStage& stage) {
  const SearchLoops loops = ActiveTable<ReduceLoops>().search(fold, dtype);
  if (!loops.search) {
    throw Error(ErrorKind::kValue, std::string("no such search of ") + NameOf(dtype));
  }
  return Make<SearchKernel>(loops, dtype, stage);
}

}  // namespace mxlite::native

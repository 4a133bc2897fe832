// Attention in one pass: a few rows of scores are made, weighed and used while still in cache.
#include "native/products/attention.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "mxlite/parallel.h"
#include "native/products/attention_loops.h"

namespace mxlite::native {
namespace {

// The scores of a step take up to this many floats, or else one tile's rows.
constexpr int64_t kStepFloats = 4 << 10;
constexpr int64_t kMaxStepRows = 8 * kTileRows;
constexpr int64_t kTasksPerThread = 4;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 200'000;

// Finds how many keys of each query come before the end that a mask hides.
class Horizons {
 public:
  explicit Horizons(const AttentionMask& mask) : mask_(mask), places_(mask.stack.batch) {
    // Heads that share a mask share its horizons.
    for (size_t piece = places_.size(); piece-- > 0;) {
      auto& [extent, stride] = places_[piece];
      if (stride == 0) continue;
      distinct_.insert(distinct_.begin(), {extent, stride});
      stride = std::exchange(count_, count_ * extent);
    }
  }

  // Returns nothing if this run's mask hides nothing.
  std::vector<int64_t> Find(Inputs inputs, const Context& context, int threads) const {
    const void* data = inputs[mask_.input];
    if (mask_.fill < 0) return Scan(static_cast<const float*>(data), -INFINITY, threads);
    if (context.arguments[mask_.fill].real != -INFINITY) return {};
    return Scan(static_cast<const uint8_t*>(data), uint8_t{mask_.hides}, threads);
  }

  int64_t Farthest(const std::vector<int64_t>& found, int64_t head, Range queries) const {
    const int64_t* first = found.data() + OffsetOf(places_, head) * rows();
    return rows() == 1 ? *first : *std::max_element(first + queries.begin, first + queries.end);
  }

 private:
  static constexpr int64_t kRun = 16, kScanGrain = 64 << 10;

  int64_t rows() const { return mask_.stack.matrix.row_stride ? mask_.stack.matrix.rows : 1; }

  template <class T>
  std::vector<int64_t> Scan(const T* data, T hidden, int threads) const {
    const Matrix& matrix = mask_.stack.matrix;
    std::vector<int64_t> found(count_ * rows());
    T run[kRun];
    std::fill_n(run, kRun, hidden);
    threads = ThreadsFor(count_ * rows() * matrix.columns, kScanGrain, threads);
    ParallelRanges(count_ * rows(), threads, [&](int64_t begin, int64_t end, int) {
      for (int64_t index = begin; index < end; ++index) {
        const T* row = data + mask_.stack.offset + OffsetOf(distinct_, index / rows()) +
                       index % rows() * matrix.row_stride;
        int64_t seen = matrix.columns;
        while (seen > kRun && std::memcmp(row + seen - kRun, run, sizeof run) == 0) seen -= kRun;
        while (seen > 1 && row[seen - 1] == hidden) --seen;
        found[index] = seen;
      }
    });
    return found;
  }

  AttentionMask mask_;
  Pieces places_, distinct_;  // Each head's number among the distinct masks, and where those lie.
  int64_t count_ = 1;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const AttentionShape& shape, const std::optional<AttentionMask>& mask,
                  const Attached& weigh, int threads)
      : shape_(shape),
        weigh_(weigh),
        horizons_(mask),
        keys_(shape.keys.matrix),
        values_(shape.values.matrix),
        heads_(Count(shape.out.batch)),
        group_(shape.HeadsInGroup()),
        queries_(shape.queries.matrix.rows),
        length_(shape.keys.matrix.columns),
        step_rows_(std::clamp<int64_t>(kStepFloats / length_ / kTileRows * kTileRows, kTileRows,
                                       kMaxStepRows)) {
    const int64_t work = heads_ * std::max<int64_t>(queries_, kTileRows) *
                         (packer_.Size(keys_) + packer_.Size(values_));
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    // Each thread that shares a head packs its keys and values again.
    const int64_t tasks = kTasksPerThread * threads_ * (heads_ % threads_ ? 2 : 1);
    parts_ = threads_ == 1 ? 1 : std::min(DivideUp(tasks, heads_), DivideUp(queries_, step_rows_));
    ScratchLayout own, all;
    own.Reserve(packer_.Size(keys_));
    packed_values_ = own.Reserve(packer_.Size(values_));
    weights_ = own.Reserve(step_rows_ * length_);
    own_size_ = own.size();
    all.Reserve(threads_ * own_size_);
    weighing_ = all.Reserve(threads_ * weigh.scratch_floats());
    scratch_bytes = all.bytes();
    releases_gil = work > 2 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Attached::Bound weigh(weigh_, inputs, outputs, context, scratch + weighing_);
    std::vector<int64_t> horizons;
    if (horizons_) horizons = horizons_->Find(inputs, context, threads_);
    const bool hides =
        std::ranges::any_of(horizons, [&](int64_t seen) { return Columns(seen) < length_; });
    std::vector<Prepared> prepared(threads_);
    ParallelTasks(heads_ * parts_, threads_, [&](int64_t task, int thread) {
      float *keys = scratch + thread * own_size_, *values = keys + packed_values_;
      float* weights = keys + weights_;
      const int64_t head = task / parts_;
      const auto at = [&](int input, const Stack& stack, int64_t row) {
        return static_cast<const float*>(inputs[input]) + RowOffset(stack, head, row);
      };
      if (std::exchange(prepared[thread].group, head / group_) != head / group_) {
        packer_.Pack(keys, at(1, shape_.keys, 0), keys_);
        packer_.Pack(values, at(2, shape_.values, 0), values_);
        // A hidden NaN or infinity still spoils its sums.
        prepared[thread].may_skip = hides && loops_.are_finite(keys, packer_.Size(keys_)) &&
                                    loops_.are_finite(values, packer_.Size(values_));
      }
      const auto [begin, end] = Range{0, queries_}.Part(task % parts_, parts_);
      for (int64_t row = begin, count; row < end; row += count) {
        count = DivideUp(end - row, DivideUp(end - row, step_rows_));
        const int64_t seen = prepared[thread].may_skip
                                 ? Columns(horizons_->Farthest(horizons, head, {row, row + count}))
                                 : length_;
        Multiply(at(0, shape_.queries, row), shape_.queries.matrix.row_stride,
                 {.row_count = count,
                  .depth = keys_.rows,
                  .panels = keys,
                  .panel_depth = keys_.rows,
                  .columns = seen,
                  .out = weights,
                  .out_stride = length_});
        {
          // Far smaller weights than the largest are common, and would be slow if left subnormal.
          const SubnormalsAsZero mode;
          const int64_t first = head * queries_ + row;
          // Where the scores of the first query of all would be.
          const uintptr_t origin =
              reinterpret_cast<uintptr_t>(weights) - first * length_ * sizeof(float);
          weigh.OnBlock(reinterpret_cast<float*>(origin), {first, first + count}, {0, seen},
                        thread);
        }
        float* out = static_cast<float*>(outputs[shape_.output]) + RowOffset(shape_.out, head, row);
        Multiply(weights, length_,
                 {.row_count = count,
                  .depth = seen,
                  .panels = values,
                  .panel_depth = length_,
                  .columns = values_.columns,
                  .out = out,
                  .out_stride = shape_.out.matrix.row_stride});
      }
    });
  }

 private:
  // What a thread has packed.
  struct alignas(64) Prepared {
    int64_t group = -1;
    bool may_skip = false;
  };

  // A block without its left rows.
  struct Step {
    int64_t row_count, depth;
    const float* panels;
    int64_t panel_depth, columns;
    float* out;
    int64_t out_stride;
  };

  // Whole panels that hold so many keys.
  int64_t Columns(int64_t keys) const {
    return std::min(RoundUp(keys, tiles_.panel_columns), length_);
  }

  void Multiply(const float* left, int64_t left_stride, const Step& step) const {
    const float* rows[kMaxStepRows];
    for (int64_t row = 0; row < step.row_count; ++row) rows[row] = left + row * left_stride;
    const Segment segment{0, step.depth};
    tiles_.multiply({
        .rows = rows,
        .row_count = step.row_count,
        .segments = &segment,
        .segments_end = &segment + 1,
        .depth = step.depth,
        .panels = step.panels,
        .panel_depth = step.panel_depth,
        .columns = step.columns,
        .out = step.out,
        .out_stride = step.out_stride,
    });
  }

  const TileLoops& tiles_ = ActiveTable<TileLoops>();
  const AttentionLoops& loops_ = ActiveTable<AttentionLoops>();
  AttentionShape shape_;
  Attached weigh_;
  std::optional<Horizons> horizons_;
  Packer packer_;
  Matrix keys_, values_;
  int64_t heads_, group_, queries_, length_, step_rows_, parts_;
  int threads_;
  // Each thread's scratch holds the packed keys, the packed values, and a step's scores.
  int64_t packed_values_, weights_, own_size_, weighing_;
};

int64_t Repeats(const Pieces& batch) {
  int64_t count = 1;
  for (size_t piece = batch.size(); piece-- > 0 && batch[piece].second == 0;)
    count *= batch[piece].first;
  return count;
}

}  // namespace

int64_t AttentionShape::HeadsInGroup() const {
  return std::gcd(Repeats(keys.batch), Repeats(values.batch));
}

Ref<Kernel> Attention(const AttentionShape& shape, const std::optional<AttentionMask>& mask,
                      const Attached& weigh, int threads) {
  return Make<AttentionKernel>(shape, mask, weigh, threads);
}

}  // namespace mxlite::native

// Attention in one pass: a few rows of scores are made, weighed and used while still in cache.
#include "mxlite/parallel.h"
#include "native/products/kernels.h"
#include "native/products/vector_loops.h"

namespace mxlite::native {
namespace {

// The scores of a step take up to this many floats, or else one tile's rows.
constexpr int64_t kStepFloats = 4 << 10;
constexpr int64_t kMaxStepRows = 8 * kTileRows;
constexpr int64_t kTasksPerThread = 4;
// So few queries do not repay packing the keys and values.
constexpr int64_t kFewQueries = 2;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 200'000;

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const AttentionShape& shape, const Attached& weigh, int threads)
      : shape_(shape),
        weigh_(weigh),
        keys_(shape.keys.matrix),
        values_(shape.values.matrix),
        heads_(Count(shape.out.batch)),
        queries_(shape.queries.matrix.rows),
        length_(shape.keys.matrix.columns),
        step_rows_(std::clamp<int64_t>(kStepFloats / length_ / kTileRows * kTileRows, kTileRows,
                                       kMaxStepRows)),
        packs_(queries_ > kFewQueries || !HasLines(keys_) || !HasLines(values_)) {
    const int64_t work = heads_ * std::max<int64_t>(queries_, kTileRows) *
                         (packer_.Size(keys_) + packer_.Size(values_));
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    // Each thread that shares a head packs its keys and values again.
    const int64_t wanted = threads_ == 1 ? 1 : DivideUp(kTasksPerThread * threads_, heads_);
    parts_ = std::min(wanted, DivideUp(queries_, step_rows_));
    ScratchLayout own, all;
    own.Reserve(packs_ ? packer_.Size(keys_) : 0);
    packed_values_ = own.Reserve(packs_ ? packer_.Size(values_) : 0);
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
    std::vector<Held> packed_head(threads_);
    ParallelTasks(heads_ * parts_, threads_, [&](int64_t task, int thread) {
      float* own = scratch + thread * own_size_;
      const int64_t head = task / parts_, part = task % parts_;
      const auto at = [&](const void* data, const Stack& stack, int64_t row) {
        return static_cast<const float*>(data) + Offset(stack, head, row);
      };
      const float *keys = at(inputs[1], shape_.keys, 0), *values = at(inputs[2], shape_.values, 0);
      if (packs_) {
        if (std::exchange(packed_head[thread].index, head) != head) {
          packer_.Pack(own, keys, keys_);
          packer_.Pack(own + packed_values_, values, values_);
        }
        keys = own, values = own + packed_values_;
      }
      float* weights = own + weights_;
      const int64_t end = queries_ * (part + 1) / parts_;
      for (int64_t row = queries_ * part / parts_, count; row < end; row += count) {
        count = DivideUp(end - row, DivideUp(end - row, step_rows_));
        Multiply(at(inputs[0], shape_.queries, row), shape_.queries.matrix.row_stride, count, keys,
                 keys_, weights, length_);
        {
          // Far smaller weights than the largest are common, and would be slow if left subnormal.
          const SubnormalsAsZero mode;
          const int64_t first = head * queries_ + row;
          weigh.OnRows(weights, {first, first + count}, length_, thread);
        }
        Multiply(weights, length_, count, values, values_,
                 static_cast<float*>(outputs[shape_.output]) + Offset(shape_.out, head, row),
                 shape_.out.matrix.row_stride);
      }
    });
  }

 private:
  static bool HasLines(const Matrix& matrix) {
    return matrix.row_stride == 1 || matrix.column_stride == 1;
  }

  static int64_t Offset(const Stack& stack, int64_t head, int64_t row) {
    return stack.offset + OffsetOf(stack.batch, head) + row * stack.matrix.row_stride;
  }

  void Multiply(const float* left, int64_t left_stride, int64_t count, const float* panels,
                const Matrix& right, float* out, int64_t out_stride) const {
    if (!packs_) {
      const bool is_by_dots = right.row_stride == 1;
      for (int64_t row = 0; row < count; ++row) {
        (is_by_dots ? vectors_.along_rows : vectors_.along_columns)(
            out + row * out_stride, right.columns, panels,
            is_by_dots ? right.column_stride : right.row_stride, left + row * left_stride,
            right.rows);
      }
      return;
    }
    const float* rows[kMaxStepRows];
    for (int64_t row = 0; row < count; ++row) rows[row] = left + row * left_stride;
    const Segment segment{0, right.rows};
    tiles_.multiply({
        .rows = rows,
        .row_count = count,
        .segments = &segment,
        .segments_end = &segment + 1,
        .depth = right.rows,
        .panels = panels,
        .panel_depth = right.rows,
        .columns = right.columns,
        .out = out,
        .out_stride = out_stride,
    });
  }

  const TileLoops& tiles_ = ActiveTable<TileLoops>();
  const VectorLoops& vectors_ = ActiveTable<VectorLoops>();
  AttentionShape shape_;
  Attached weigh_;
  Packer packer_;
  Matrix keys_, values_;
  int64_t heads_, queries_, length_, step_rows_;
  bool packs_;
  int64_t parts_;
  int threads_;
  // Each thread's scratch holds the packed keys, the packed values, and a step's scores.
  int64_t packed_values_, weights_, own_size_, weighing_;
};

}  // namespace

Ref<Kernel> Attention(const AttentionShape& shape, const Attached& weigh, int threads) {
  return Make<AttentionKernel>(shape, weigh, threads);
}

}  // namespace mxlite::native

// Attention of few queries, which is bound by reading the keys and values. There may be fewer heads
// than threads, so tasks are spans of keys, and all the scores are made before any is weighed.
#include "mxlite/parallel.h"
#include "native/products/attention.h"
#include "native/products/attention_loops.h"

namespace mxlite::native {
namespace {

// Spans do not depend on the number of threads, and so neither does the order of a sum.
constexpr int64_t kLongestSpan = 256;
// Each is about 2 microseconds: in keys and values that come from memory, and in scores.
constexpr int64_t kReadingGrain = 12 << 10, kWeighingGrain = 2 << 10;

class StreamingAttentionKernel final : public Kernel {
 public:
  StreamingAttentionKernel(const AttentionShape& shape, DType keys, DType values,
                           const Attached& weigh, int threads)
      : shape_(shape),
        weigh_(weigh),
        keys_(shape.keys, keys),
        values_(shape.values, values),
        queries_(shape.queries.matrix.rows),
        rows_(Count(shape.out.batch) * queries_),
        group_rows_(shape.HeadsInGroup() * queries_),
        bands_(DivideUp(group_rows_, int64_t{Streamed::kMostRows})),
        depth_(shape.keys.matrix.rows),
        length_(shape.keys.matrix.columns),
        width_(shape.values.matrix.columns),
        spans_(std::min(length_, 2 * DivideUp(length_, 2 * kLongestSpan))),
        tasks_(rows_ / group_rows_ * spans_ * bands_) {
    const int64_t work = tasks_ / spans_ * length_ * (depth_ + width_);
    threads_ = ThreadsFor(std::min(work / kReadingGrain, tasks_), 1, threads);
    weighing_threads_ = ThreadsFor(std::min(rows_ * length_ / kWeighingGrain, rows_), 1, threads_);
    ScratchLayout scratch;
    scratch.Reserve(rows_ * length_);
    parts_ = scratch.Reserve(spans_ * rows_ * width_);
    weighing_ = scratch.Reserve(weighing_threads_ * weigh.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = work > 10 * kReadingGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* weights = reinterpret_cast<float*>(context.scratch);
    float* parts = weights + parts_;
    ParallelTasks(tasks_, threads_, [&](int64_t index, int) {
      const auto [rows, keys, span] = TaskAt(index);
      Streamed work{{},
                    rows.size(),
                    depth_,
                    keys.size(),
                    nullptr,
                    0,
                    weights + rows.begin * length_ + keys.begin,
                    length_};
      for (int64_t row = rows.begin; row < rows.end; ++row)
        work.rows[row - rows.begin] =
            static_cast<const float*>(inputs[0]) + At(shape_.queries, row);
      keys_.Multiply(work, inputs[1], rows.begin / queries_, 0, keys.begin);
    });
    const Attached::Bound weigh(weigh_, inputs, outputs, context, weights + weighing_);
    ParallelRanges(rows_, weighing_threads_, [&](int64_t begin, int64_t end, int thread) {
      // Far smaller weights than the largest are common, and would be slow if left subnormal.
      const SubnormalsAsZero mode;
      weigh.OnRows(weights + begin * length_, {begin, end}, length_, thread);
    });
    ParallelTasks(tasks_, threads_, [&](int64_t index, int) {
      const auto [rows, keys, span] = TaskAt(index);
      Streamed work{{},
                    rows.size(),
                    keys.size(),
                    width_,
                    nullptr,
                    0,
                    parts + (span * rows_ + rows.begin) * width_,
                    width_};
      for (int64_t row = rows.begin; row < rows.end; ++row)
        work.rows[row - rows.begin] = weights + row * length_ + keys.begin;
      values_.Multiply(work, inputs[2], rows.begin / queries_, keys.begin, 0);
    });
    AddParts(parts, static_cast<float*>(outputs[shape_.output]));
  }

 private:
  // The keys or the values.
  class Operand {
   public:
    Operand(const Stack& stack, DType dtype) : stack_(stack), item_size_(SizeOf(dtype)) {
      const AttentionLoops& loops = ActiveTable<AttentionLoops>();
      const auto& streams = dtype == DType::kFloat16 ? loops.of_float16 : loops.of_float32;
      const Matrix& matrix = stack.matrix;
      const bool is_by_dots = matrix.rows > 1 && matrix.row_stride == 1;
      loop_ = is_by_dots ? streams.along_rows : streams.along_columns;
      stride_ = is_by_dots ? matrix.column_stride : matrix.row_stride;
    }

    // Completes `work` with the part of a head's matrix that begins at `row` and `column`.
    void Multiply(Streamed& work, const void* data, int64_t head, int64_t row,
                  int64_t column) const {
      const int64_t offset = RowOffset(stack_, head, row) + column * stack_.matrix.column_stride;
      work.matrix = static_cast<const std::byte*>(data) + offset * item_size_;
      work.stride = stride_;
      loop_(work);
    }

   private:
    Stack stack_;
    int64_t item_size_, stride_;
    void (*loop_)(const Streamed&);
  };

  struct Task {
    Range rows, keys;
    int64_t span;
  };

  // The bands of a group's rows come in turn, while their span is in the cache.
  Task TaskAt(int64_t index) const {
    const int64_t span = index / bands_ % spans_, first = index / bands_ / spans_ * group_rows_;
    return {Range{first, first + group_rows_}.Part(index % bands_, bands_),
            Range{0, length_}.Part(span, spans_), span};
  }

  int64_t At(const Stack& stack, int64_t row) const {
    return RowOffset(stack, row / queries_, row % queries_);
  }

  // In pairs, so that the error hardly grows with the length.
  void AddParts(float* parts, float* out) const {
    const int64_t size = rows_ * width_;
    for (int64_t count = spans_; count > 1; count -= count / 2) {
      const float* others = parts + (count - count / 2) * size;
      for (int64_t i = 0; i < count / 2 * size; ++i) parts[i] += others[i];
    }
    for (int64_t row = 0; row < rows_; ++row)
      std::copy_n(parts + row * width_, width_, out + At(shape_.out, row));
  }

  AttentionShape shape_;
  Attached weigh_;
  Operand keys_, values_;
  // A row is one query of one head. A group's rows share their keys and values.
  int64_t queries_, rows_, group_rows_, bands_, depth_, length_, width_, spans_, tasks_;
  int threads_, weighing_threads_;
  // The scratch holds the scores, each span's part of the result, and room for weighing.
  int64_t parts_, weighing_;
};

}  // namespace

Ref<Kernel> StreamingAttention(const AttentionShape& shape, DType keys, DType values,
                               const Attached& weigh, int threads) {
  return Make<StreamingAttentionKernel>(shape, keys, values, weigh, threads);
}

}  // namespace mxlite::native

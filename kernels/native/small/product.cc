// A product with small weights. A few rows are bound by memory, and meet the weights in registers.
// Many rows meet them a panel at a time, which is decoded into the cache for the float32 tiles.
#include <optional>

#include "mxlite/parallel.h"
#include "native/small/reader.h"

namespace mxlite::native {
namespace {

// More rows repay decoding panels. Those cost more to make from columns, which are transposed.
constexpr int64_t kMostRowsWithColumns = 28, kMostRowsWithRows = 3;
constexpr int64_t kMostTaskRows = 100 * kTileRows, kMostChunkDepth = 512, kTaskColumns = 64;
// In bytes of the weights. A task of few rows streams so many, and again from the cache for each
// further group of rows.
constexpr int64_t kStreamedBytes = 32 << 10;
// In multiply-adds, with the decoding as four rows: about 2 microseconds.
constexpr int64_t kThreadGrain = 200'000;

class SmallProductKernel final : public Kernel {
 public:
  SmallProductKernel(int64_t rows, const SmallMatrix& right, const EpilogueProgram& epilogue,
                     int threads)
      : reader_(right),
        epilogue_(epilogue),
        rows_(rows),
        depth_(reader_.rows()),
        columns_(reader_.columns()),
        streams_(rows <= (right.is_transposed ? kMostRowsWithColumns : kMostRowsWithRows)),
        unit_(streams_ && right.is_transposed ? 16 : kSmallBlock),
        chunk_depth_(RoundUp(DivideUp(depth_, DivideUp(depth_, kMostChunkDepth)), kSmallBlock)) {
    const int64_t work = (rows + 4) * depth_ * columns_, units = DivideUp(columns_, unit_);
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    // Rows of the weights are streamed in long pieces, as far as the outputs stay in the first
    // cache.
    const int64_t wanted = !streams_             ? DivideUp(columns_, kTaskColumns)
                           : right.is_transposed ? DivideUp(reader_.bytes(), kStreamedBytes)
                                                 : DivideUp(rows * columns_, 4096);
    column_parts_ = std::min(units, RoundUp(wanted, threads_));
    row_parts_ = std::max(DivideUp(rows, kMostTaskRows),
                          std::min(threads_ / column_parts_, rows / (4 * kTileRows)));
    threads_ = ThreadsFor(column_parts_ * row_parts_, 1, threads_);
    ScratchLayout scratch;
    scratch.Reserve(streams_ ? 0 : threads_ * chunk_depth_ * kTaskColumns);
    vectors_ = scratch.Reserve(epilogue.IsEmpty() ? 0 : epilogue.ScratchFloats(columns_));
    tiles_ = scratch.Reserve(threads_ * epilogue.tail.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = work > 10 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    std::optional<Epilogue> epilogue;
    if (!epilogue_.IsEmpty())
      epilogue = epilogue_.Prepare(columns_, inputs, context.arguments, scratch + vectors_);
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    ParallelTasks(row_parts_ * column_parts_, threads_, [&](int64_t index, int thread) {
      const Range units =
          Range{0, DivideUp(columns_, unit_)}.Part(index % column_parts_, column_parts_);
      const Range rows = Range{0, rows_}.Part(index / column_parts_, row_parts_);
      const Range columns{units.begin * unit_, std::min(units.end * unit_, columns_)};
      const float* left[kMostTaskRows];
      for (int64_t row = 0; row < rows.size(); ++row)
        left[row] = static_cast<const float*>(inputs[0]) + (rows.begin + row) * depth_;
      const int64_t origin = rows.begin * columns_ + columns.begin;
      const float* residual = epilogue_.Residual(inputs);
      const Block block{.rows = left,
                        .row_count = rows.size(),
                        .segments = nullptr,
                        .segments_end = nullptr,
                        .depth = 0,
                        .panels = left[0],
                        .panel_depth = 0,
                        .columns = columns.size(),
                        .out = epilogue_.Out(outputs) + origin,
                        .out_stride = columns_,
                        .accumulates = true,
                        .epilogue = epilogue ? &*epilogue : nullptr,
                        .first_channel = columns.begin,
                        .residual = residual ? residual + origin : nullptr,
                        .residual_stride = columns_};
      if (streams_) {
        Stream(block, inputs[1], columns);
      } else {
        MultiplyPanels(block, inputs[1], columns, scratch + thread * chunk_depth_ * kTaskColumns);
      }
      tail.OnBlock(epilogue_.Out(outputs), rows, columns, thread);
    });
  }

 private:
  // Each takes a block of no depth, which only applies the epilogue to what its output holds.
  void Stream(const Block& block, const void* weights, Range columns) const {
    const FormatLoops& loops = reader_.loops();
    for (int64_t row = 0; row < block.row_count; row += FewRows::kMost) {
      const FewRows rows{block.rows[row], depth_, block.out + row * columns_, columns_,
                         std::min(FewRows::kMost, block.row_count - row)};
      (reader_.is_transposed() ? loops.multiply_transposed : loops.multiply)(
          rows, reader_.Part(weights, {0, depth_}, columns));
    }
    if (block.epilogue) tile_loops_.multiply(block);
  }

  void MultiplyPanels(const Block& ending, const void* weights, Range columns,
                      float* panels) const {
    for (int64_t start = 0; start < depth_; start += chunk_depth_) {
      const Segment segment{start, std::min(chunk_depth_, depth_ - start)};
      const bool is_last = start + segment.length == depth_;
      // The tiles take whole blocks of columns as one matrix, however many panels those make.
      const int64_t width = RoundUp(columns.size(), kSmallBlock);
      if (width != columns.size()) std::fill_n(panels, segment.length * width, 0.0f);
      reader_.Decode(panels, width, weights, {start, start + segment.length}, columns);
      Block block = ending;
      block.segments = &segment, block.segments_end = &segment + 1, block.depth = segment.length;
      block.panels = panels, block.right_stride = width, block.accumulates = start > 0;
      if (!is_last) block.epilogue = nullptr, block.residual = nullptr;
      tile_loops_.multiply(block);
    }
  }

  const TileLoops& tile_loops_ = ActiveTable<TileLoops>();
  SmallReader reader_;
  EpilogueProgram epilogue_;
  int64_t rows_, depth_, columns_;
  bool streams_;
  int64_t unit_;  // Of a task's columns.
  int64_t chunk_depth_, column_parts_, row_parts_, vectors_, tiles_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSmallProductKernel(int64_t rows, const SmallMatrix& right,
                                   const EpilogueProgram& epilogue, int threads) {
  return Make<SmallProductKernel>(rows, right, epilogue, threads);
}

}  // namespace mxlite::native

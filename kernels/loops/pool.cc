// Shares the output rows of Pooling among threads.
#include "loops/pool.h"

#include "mxlite/parallel.h"

namespace mxlite::loops {
namespace {

// Windows that hold this many values in all take 10 to 25 microseconds (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 18;

class PoolPlan final : public Plan {
 public:
  PoolPlan(const Pooling& pooling, int threads)
      : pooling_(pooling),
        rows_(pooling.outer * pooling.depth.outputs * pooling.height.outputs),
        threads_(ThreadsFor(rows_, 1, threads)),
        spare_floats_((loops_.spare_floats(pooling) + 15) / 16 * 16) {
    scratch_bytes = threads_ * spare_floats_ * sizeof(float);
    const double window =
        double(pooling.depth.kernel) * pooling.height.kernel * pooling.width.kernel;
    releases_gil = rows_ * pooling.width.outputs * pooling.channels * window >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    ParallelRanges(rows_, threads_, [&](int64_t begin, int64_t end, int thread) {
      loops_.rows(pooling_, begin, end, static_cast<const float*>(inputs[0]),
                  static_cast<float*>(outputs[0]),
                  reinterpret_cast<float*>(context.scratch) + thread * spare_floats_);
    });
  }

 private:
  PoolLoops loops_ = ActiveTable<PoolLoops>();
  Pooling pooling_;
  int64_t rows_;
  int threads_;
  int64_t spare_floats_;  // For each thread, in whole cache lines.
};

}  // namespace

Ref<Plan> MakePoolPlan(const Pooling& pooling, int threads) {
  return Make<PoolPlan>(pooling, threads);
}

}  // namespace mxlite::loops

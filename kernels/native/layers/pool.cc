// Shares Pooling and its gradient among threads.
#include "native/layers/pool.h"

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"

namespace mxlite::native {
namespace {

// Windows that hold this many values in all take 10 to 25 microseconds (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 18;

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Pooling& pooling, int threads)
      : pooling_(pooling),
        rows_(pooling.outer * pooling.depth.outputs * pooling.height.outputs),
        threads_(ThreadsFor(rows_, 1, threads)),
        spare_floats_(RoundUp(loops_.spare_floats(pooling), 16)) {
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

// Windows overlap, so threads take whole images, or parts of their channels if images are few.
class PoolGradientKernel final : public Kernel {
 public:
  PoolGradientKernel(const Pooling& pooling, int threads) : pooling_(pooling) {
    for (const PoolAxis& axis : {pooling.depth, pooling.height, pooling.width}) {
      image_size_ *= axis.extent;
      output_size_ *= axis.outputs;
    }
    const int64_t wanted = DivideUp(threads, pooling.outer);
    part_size_ = RoundUp(DivideUp(pooling.channels, wanted), 16);
    parts_ = DivideUp(pooling.channels, part_size_);
    threads_ = ThreadsFor(pooling.outer * parts_, 1, threads);
    releases_gil = pooling.outer * image_size_ >= kLongRun / 4;
  }

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const auto* data = pooling_.pool == Pool::kMax ? static_cast<const float*>(inputs[1]) : nullptr;
    ParallelTasks(pooling_.outer * parts_, threads_, [&](int64_t task, int) {
      const int64_t image = task / parts_, channel = task % parts_ * part_size_;
      const int64_t offset = image * image_size_ + channel;
      loops_.spread(pooling_, std::min(part_size_, pooling_.channels - channel),
                    static_cast<const float*>(inputs[0]) + image * output_size_ + channel,
                    data ? data + offset : nullptr, static_cast<float*>(outputs[0]) + offset);
    });
  }

 private:
  PoolLoops loops_ = ActiveTable<PoolLoops>();
  Pooling pooling_;
  int64_t image_size_ = pooling_.channels, output_size_ = pooling_.channels, part_size_, parts_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakePoolGradientKernel(const Pooling& pooling, int threads) {
  return Make<PoolGradientKernel>(pooling, threads);
}

Ref<Kernel> MakePoolKernel(const Pooling& pooling, int threads) {
  return Make<PoolKernel>(pooling, threads);
}

}  // namespace mxlite::native

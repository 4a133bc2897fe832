// Shares softmax, LayerNorm, L2Normalization and BatchNorm among threads.
#include "native/layers/normalize.h"

#include <cmath>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/layers/normalize_loops.h"
#include "native/layers/normalize_training_loops.h"

namespace mxlite::native {
namespace {

// A softmax of this many values takes about 20 microseconds (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 15;
constexpr int64_t kFloatsInCacheLine = 16;
// Threads that write short parts of the same rows slow each other: with 256 to 512 columns each,
// two took 1.1 to 1.5 times as long as one over a softmax (Zen 3).
constexpr int64_t kFewestColumns = 1024;

// `loop(lines, inputs)` normalises one thread's share.
template <class Loop>
class LinesKernel final : public Kernel {
 public:
  LinesKernel(AroundAxis shape, int threads, Loop loop) : shape_(shape), loop_(loop) {
    // Lines that lie side by side are shared out in whole vectors.
    unit_ = shape.inner >= kFloatsInCacheLine ? kFloatsInCacheLine : 1;
    units_ = DivideUp(shape.outer * shape.inner, unit_);
    threads_ =
        ThreadsFor(shape.outer * shape.inner, std::min(shape.inner, kFewestColumns), threads);
    if (shape.inner > 1) scratch_bytes = threads_ * SpareFloats() * sizeof(float);
    runs_in_place = true;
    releases_gil = shape.outer * shape.extent * shape.inner >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    ParallelRanges(units_, threads_, [&](int64_t begin, int64_t end, int thread) {
      float* spare = reinterpret_cast<float*>(context.scratch);
      loop_(Lines{shape_.extent, shape_.inner, begin * unit_,
                  std::min(end * unit_, shape_.outer * shape_.inner),
                  static_cast<const float*>(inputs[0]), static_cast<float*>(outputs[0]),
                  scratch_bytes ? spare + thread * SpareFloats() : nullptr},
            inputs);
    });
  }

 private:
  int64_t SpareFloats() const { return shape_.extent + kFloatsInCacheLine; }

  AroundAxis shape_;
  Loop loop_;
  int64_t unit_, units_;
  int threads_;
};

template <class Loop>
Ref<Kernel> MakeLinesKernel(AroundAxis shape, int threads, Loop loop) {
  return Make<LinesKernel<Loop>>(shape, threads, loop);
}

class BatchNormPacker final : public Kernel {
 public:
  BatchNormPacker(const ChannelRuns& runs, double eps, bool fix_gamma)
      : runs_(runs), eps_(eps), fix_gamma_(fix_gamma) {}

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const auto input = [&](int position) { return static_cast<const float*>(inputs[position]); };
    const float *gamma = input(0), *beta = input(1), *mean = input(2), *variance = input(3);
    const auto [outer, groups, length, period, channels, width, spread] = runs_;
    float* to = static_cast<float*>(outputs[0]);
    std::fill_n(to, groups * 3 * period, 0.0f);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float scale = (fix_gamma_ ? 1 : gamma[channel]) / std::sqrt(variance[channel] + eps_);
      float* group = to + channel / width * 3 * period;
      for (int64_t first = channel % width * spread; first < period; first += width * spread) {
        for (int64_t i = first; i < first + spread; ++i) {
          group[i] = mean[channel];
          group[period + i] = scale;
          group[2 * period + i] = beta[channel];
        }
      }
    }
  }

 private:
  ChannelRuns runs_;
  double eps_;
  bool fix_gamma_;
};

class BatchNormKernel final : public Kernel {
 public:
  BatchNormKernel(const ChannelRuns& runs, int threads)
      : runs_(runs), periods_(DivideUp(runs.length, runs.period)), threads_(threads) {
    runs_in_place = true;
    releases_gil = runs.outer * runs.groups * runs.length >= 4 * kLongRun;
  }

  // A thread's share is a range of periods, so it may begin and end inside a run.
  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const int64_t groups = runs_.groups, length = runs_.length, period = runs_.period;
    ParallelRanges(runs_.outer * groups * periods_, threads_, [&](int64_t at, int64_t end, int) {
      while (at < end) {
        const int64_t run = at / periods_, group = run % groups, skipped = at % periods_;
        const int64_t taken = std::min(periods_ - skipped, end - at);
        const int64_t count =
            skipped ? 1 : std::clamp<int64_t>((end - at) / periods_, 1, groups - group);
        const int64_t start = run * length + skipped * period;
        loop_({static_cast<const float*>(inputs[1]) + group * 3 * period, period}, count,
              std::min(taken * period, length - skipped * period),
              static_cast<const float*>(inputs[0]) + start,
              static_cast<float*>(outputs[0]) + start);
        at += count * taken;
      }
    });
  }

 private:
  decltype(NormalizeLoops::batch_norm) loop_ = ActiveTable<NormalizeLoops>().batch_norm;
  ChannelRuns runs_;
  int64_t periods_;  // In a run, whose last may be incomplete.
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSoftmaxKernel(AroundAxis shape, float scale, bool logarithm, int threads) {
  const NormalizeLoops& loops = ActiveTable<NormalizeLoops>();
  const auto loop = logarithm ? loops.log_softmax : loops.softmax;
  return MakeLinesKernel(shape, threads, [=](const Lines& lines, Inputs) { loop(lines, scale); });
}

Ref<Kernel> MakeSoftmaxBackwardKernel(AroundAxis shape, float scale, bool logarithm, int threads) {
  const NormalizeTrainingLoops& loops = ActiveTable<NormalizeTrainingLoops>();
  const auto loop = logarithm ? loops.log_softmax_backward : loops.softmax_backward;
  return MakeLinesKernel(shape, threads, [=](const Lines& lines, Inputs inputs) {
    loop(lines, static_cast<const float*>(inputs[1]), scale);
  });
}

Ref<Kernel> MakeLayerNormKernel(AroundAxis shape, float eps, int threads) {
  const auto loop = ActiveTable<NormalizeLoops>().layer_norm;
  return MakeLinesKernel(shape, threads, [=](const Lines& lines, Inputs inputs) {
    loop(lines, static_cast<const float*>(inputs[1]), static_cast<const float*>(inputs[2]), eps);
  });
}

Ref<Kernel> MakeL2NormKernel(AroundAxis shape, double eps, int threads) {
  const auto loop = ActiveTable<NormalizeLoops>().l2_norm;
  return MakeLinesKernel(shape, threads, [=](const Lines& lines, Inputs) { loop(lines, eps); });
}

Ref<Kernel> MakeBatchNormPacker(const ChannelRuns& runs, double eps, bool fix_gamma) {
  return Make<BatchNormPacker>(runs, eps, fix_gamma);
}

Ref<Kernel> MakeBatchNormKernel(const ChannelRuns& runs, int threads) {
  return Make<BatchNormKernel>(runs, threads);
}

}  // namespace mxlite::native

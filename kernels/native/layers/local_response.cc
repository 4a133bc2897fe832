// Shares LRN among threads, a few pixels at a time, and redoes in float64 those out of range.
#include "native/layers/local_response.h"

#include <cmath>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"

namespace mxlite::native {
namespace {

// So many elements take about 20 microseconds, and so many stay in the L1 cache.
constexpr int64_t kLongRun = 1 << 16, kBlock = 1024;

class LocalResponseKernel final : public Kernel {
 public:
  LocalResponseKernel(const LocalResponse& layer, int64_t pixels, bool is_backward, int threads)
      : layer_(layer),
        pixels_(pixels),
        block_(DivideUp(kBlock, layer.channels)),
        room_(RoundUp(block_ * (layer.channels + layer.reach) + layer.reach + kResponseMargin, 16)),
        is_backward_(is_backward),
        threads_(threads) {
    scratch_bytes = threads * 2 * room_ * sizeof(float);
    releases_gil = pixels * layer.channels >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    ParallelRanges(DivideUp(pixels_, block_), threads_, [&](int64_t at, int64_t end, int thread) {
      float* squares = reinterpret_cast<float*>(context.scratch) + thread * 2 * room_;
      std::fill_n(squares, 2 * room_, 0.0f);
      for (; at < end; ++at) {
        const int64_t start = at * block_ * layer_.channels;
        const int64_t pixels = std::min(block_, pixels_ - at * block_);
        const float* data = static_cast<const float*>(inputs.back()) + start;
        const float* grad = is_backward_ ? static_cast<const float*>(inputs[0]) + start : nullptr;
        float* to = static_cast<float*>(outputs[0]) + start;
        if (respond_(layer_, pixels, data, grad, squares, squares + room_, to)) continue;
        for (int64_t i = 0; i < pixels * layer_.channels; i += layer_.channels) {
          InFloat64(data + i, grad ? grad + i : nullptr, to + i);
        }
      }
    });
  }

 private:
  double WindowSum(int64_t channel, const auto& term) const {
    const int64_t last = std::min(channel + layer_.reach, layer_.channels - 1);
    double sum = 0;
    for (int64_t i = std::max<int64_t>(channel - layer_.reach, 0); i <= last; ++i) sum += term(i);
    return sum;
  }

  // For one pixel.
  void InFloat64(const float* data, const float* grad, float* to) const {
    const auto power = [&](int64_t channel, double exponent) {
      const double squares =
          WindowSum(channel, [&](int64_t i) { return double{data[i]} * data[i]; });
      return std::pow(layer_.floor + layer_.gain * squares, exponent);
    };
    const auto term = [&](int64_t i) { return grad[i] * power(i, -layer_.beta - 1) * data[i]; };
    for (int64_t i = 0; i < layer_.channels; ++i) {
      const double direct = (grad ? grad : data)[i] * power(i, -layer_.beta);
      to[i] = grad ? direct - 2 * layer_.gain * layer_.beta * data[i] * WindowSum(i, term) : direct;
    }
  }

  decltype(LocalResponseLoops::respond) respond_ = ActiveTable<LocalResponseLoops>().respond;
  LocalResponse layer_;
  int64_t pixels_, block_, room_;
  bool is_backward_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeLocalResponseKernel(const LocalResponse& layer, int64_t pixels, bool is_backward,
                                    int threads) {
  return Make<LocalResponseKernel>(layer, pixels, is_backward, threads);
}

}  // namespace mxlite::native

// Threads share out the output's pixels. Each sums short spans in float32, and carries those sums
// in doubles, as the rounding errors of a long float32 sum of like terms do not cancel.
#include "native/products/depthwise_gradient.h"

#include <algorithm>

#include "mxlite/parallel.h"
#include "native/products/depthwise_gradient_loops.h"
#include "native/products/support.h"

namespace mxlite::native {
namespace {

// A span is part of one line, and a stage is so many spans.
constexpr int64_t kSpanPixels = 64, kStageSpans = 64;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 100'000;

class DepthwiseGradient final : public Kernel {
 public:
  DepthwiseGradient(const ConvolutionShape& shape, int threads)
      : shape_(shape),
        tap_stride_(RoundUp(shape.channels, 16)),
        size_(shape.taps() * tap_stride_),
        line_spans_(DivideUp(shape.output[2], kSpanPixels)),
        spans_(shape.pixels() / shape.output[2] * line_spans_) {
    const int64_t work = shape.pixels() * size_;
    threads_ = ThreadsFor(spans_, 1, ThreadsFor(work, kThreadGrain, threads));
    scratch_bytes = threads_ * size_ * (sizeof(double) + sizeof(float));
    releases_gil = work > 2 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* all_totals = reinterpret_cast<double*>(context.scratch);
    ParallelTasks(threads_, threads_, [&](int64_t part, int) {
      const SubnormalsAsZero mode;
      double* totals = all_totals + part * size_;
      float* sums = reinterpret_cast<float*>(all_totals + threads_ * size_) + part * size_;
      std::fill_n(totals, size_, 0.0);
      const Range spans = Range{0, spans_}.Part(part, threads_);
      for (int64_t first = spans.begin; first < spans.end; first += kStageSpans) {
        std::fill_n(sums, size_, 0.0f);
        for (int64_t span = first; span < std::min(first + kStageSpans, spans.end); ++span) {
          AddSpan(static_cast<const float*>(inputs[0]), static_cast<const float*>(inputs[1]), span,
                  sums);
        }
        for (int64_t at = 0; at < size_; ++at) totals[at] += sums[at];
      }
    });
    for (int part = 1; part < threads_; ++part) {
      for (int64_t at = 0; at < size_; ++at) all_totals[at] += all_totals[part * size_ + at];
    }
    auto* out = static_cast<float*>(outputs[0]);
    for (int64_t channel = 0; channel < shape_.channels; ++channel) {
      for (int64_t at = channel; at < size_; at += tap_stride_) *out++ = all_totals[at];
    }
  }

 private:
  // The input that a tap meets at `output`, along an axis. It may lie in the padding.
  int64_t Source(int axis, int64_t tap, int64_t output) const {
    return output * shape_.stride[axis] + tap * shape_.dilation[axis] - shape_.padding[axis];
  }

  void AddSpan(const float* gradient, const float* image, int64_t span, float* sums) const {
    const ConvolutionShape::Axes &kernel = shape_.kernel, &in = shape_.input, &out = shape_.output;
    const int64_t line = span / line_spans_, plane = line / out[1];
    const int64_t channels = shape_.channels, stride = shape_.stride[2];
    const Range pixels = Range{0, out[2]}.Part(span % line_spans_, line_spans_);
    for (int64_t column = 0; column < kernel[2]; ++column) {
      const int64_t origin = Source(2, column, 0);
      if (origin >= in[2]) break;
      const int64_t begin = std::max(pixels.begin, origin < 0 ? DivideUp(-origin, stride) : 0);
      const int64_t end = std::min(pixels.end, DivideUp(in[2] - origin, stride));
      if (begin >= end) continue;
      for (int64_t layer = 0; layer < kernel[0]; ++layer) {
        const int64_t z = Source(0, layer, plane % out[0]);
        if (z < 0 || z >= in[0]) continue;
        const int64_t first_line = (plane / out[0] * in[0] + z) * in[1], output_y = line % out[1];
        for (int64_t row = 0; row < kernel[1]; ++row) {
          const int64_t y = Source(1, row, output_y);
          if (y < 0 || y >= in[1]) continue;
          const int64_t source = (first_line + y) * in[2] + origin + begin * stride;
          const int64_t tap = (layer * kernel[1] + row) * kernel[2] + column;
          loops_.add({gradient + (line * out[2] + begin) * channels, image + source * channels,
                      end - begin, channels, stride * channels, sums + tap * tap_stride_});
        }
      }
    }
  }

  const DepthwiseGradientLoops& loops_ = ActiveTable<DepthwiseGradientLoops>();
  ConvolutionShape shape_;
  int64_t tap_stride_, size_;  // Of a thread's sums, which are in the order tap, channel.
  int64_t line_spans_, spans_;
  int threads_;
};

}  // namespace

Ref<Kernel> DepthwiseFilterGradient(const ConvolutionShape& shape, int threads) {
  return Make<DepthwiseGradient>(shape, threads);
}

}  // namespace mxlite::native

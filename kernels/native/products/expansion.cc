// A depthwise layer together with the convolution that makes its image. Each thread keeps the last
// few lines of that image in a ring, so the largest array of a mobile block never leaves its cache.
#include <numeric>

#include "native/products/depthwise.h"
#include "native/products/staging.h"

namespace mxlite::native {
namespace {

// A task makes about this many floats of the image. From 8 to 40 thousand, MobileNetV2's first
// blocks gain 5% (two threads, Zen 5).
constexpr int64_t kTaskFloats = 32 << 10;

class ExpandedKernel final : public Kernel {
 public:
  ExpandedKernel(const Expansion& expansion, const ConvolutionShape& shape,
                 const EpilogueProgram& epilogue, int threads)
      : shape_(shape),
        staging_(expansion.shape),
        product_(staging_.Windows(), threads),
        layer_(shape, false),
        first_epilogue_(expansion.epilogue),
        epilogue_(epilogue),
        span_((shape.kernel[1] - 1) * shape.dilation[1] + 1),
        line_floats_(shape.input[2] * shape.channels) {
    const int64_t stride = shape.stride[1], height = shape.output[1];
    threads_ = ThreadsFor(shape.batch * height, 1, product_.threads());
    steps_ = DivideUp(height, DivideUp(kTaskFloats, stride * line_floats_));
    // As many tasks for each thread.
    steps_ = std::min(height, RoundUp(steps_, threads_ / std::gcd(shape.batch, threads_)));
    ring_lines_ = std::min(shape.input[1], (DivideUp(height, steps_) - 1) * stride + span_);

    ScratchLayout own, all;
    own.Reserve(ring_lines_ * line_floats_);
    window_ = own.Reserve(layer_.scratch_floats());
    own_size_ = own.size();
    all.Reserve(threads_ * own_size_);
    first_vectors_ = all.Reserve(epilogue.ScratchFloats(shape.channels));
    vectors_ = all.Reserve(epilogue.ScratchFloats(shape.channels));
    first_tiles_ = all.Reserve(threads_ * first_epilogue_.tail.scratch_floats());
    tiles_ = all.Reserve(threads_ * epilogue.tail.scratch_floats());
    staged_ = all.Reserve(staging_.is_needed() ? staging_.words() : 0);
    scratch_bytes = all.bytes();
    releases_gil = true;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const auto prepare = [&](const EpilogueProgram& program, int64_t vectors) {
      return program.Prepare(shape_.channels, inputs, context.arguments, scratch + vectors);
    };
    const Epilogue first_epilogue = prepare(first_epilogue_, first_vectors_);
    const Attached::Bound first_tail(first_epilogue_.tail, inputs, outputs, context,
                                     scratch + first_tiles_);
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    const auto* image = static_cast<const float*>(inputs[0]);
    if (staging_.is_needed()) {
      staging_.Fill(scratch + staged_, image, threads_);
      image = scratch + staged_;
    }
    const Product::Arrays first{image,           static_cast<const float*>(inputs[1]), nullptr,
                                &first_epilogue, first_epilogue_.Residual(inputs),     nullptr,
                                &first_tail};
    const Depthwise::Arrays second{static_cast<const float*>(inputs[2]), epilogue_.Residual(inputs),
                                   epilogue_.Out(outputs), prepare(epilogue_, vectors_)};
    std::vector<Ring> rings(threads_);
    for (int thread = 0; thread < threads_; ++thread)
      rings[thread].lines = scratch + thread * own_size_;
    ParallelTasks(shape_.batch * steps_, threads_, [&](int64_t index, int thread) {
      const Task task{index, index / steps_,
                      Range{0, shape_.output[1]}.Part(index % steps_, steps_)};
      Expand(first, task, rings[thread], thread);
      Convolve(second, task, rings[thread]);
      const int64_t width = shape_.output[2], top = task.sample * shape_.output[1];
      tail.OnBlock(second.out, {(top + task.lines.begin) * width, (top + task.lines.end) * width},
                   {0, shape_.channels}, thread);
    });
  }

 private:
  struct Task {
    int64_t index, sample;
    Range lines;  // Of the output.
  };

  // Line `y` of a sample lies in place `y % ring_lines_`.
  struct alignas(64) Ring {
    float* lines;
    int64_t next_task = -1, end = 0;  // The task that can go on from its lines, and where they end.
  };

  // Makes those lines under the task's windows that the ring does not hold yet.
  void Expand(Product::Arrays arrays, const Task& task, Ring& ring, int thread) const {
    const auto top = [&](int64_t line) { return line * shape_.stride[1] - shape_.padding[1]; };
    const bool goes_on = ring.next_task == task.index && task.lines.begin > 0;
    int64_t y = std::max(top(task.lines.begin), goes_on ? ring.end : 0);
    ring.next_task = task.index + 1;
    ring.end = std::clamp<int64_t>(top(task.lines.end - 1) + span_, 0, shape_.input[1]);
    for (int64_t count; y < ring.end; y += count) {
      const int64_t place = y % ring_lines_, width = shape_.input[2];
      count = std::min(ring.end - y, ring_lines_ - place);
      const int64_t row = (task.sample * shape_.input[1] + y) * width;
      const Range rows{row, row + count * width};
      arrays.out = ring.lines + place * line_floats_;
      product_.RunRows(arrays, rows);
      arrays.tail->OnRows(arrays.out, rows, shape_.channels, thread);
    }
  }

  void Convolve(const Depthwise::Arrays& arrays, const Task& task, const Ring& ring) const {
    const SubnormalsAsZero mode;
    const auto locate = [&](int64_t line) {
      return ring.lines + (line - task.sample * shape_.input[1]) % ring_lines_ * line_floats_;
    };
    for (int64_t y = task.lines.begin; y < task.lines.end; ++y) {
      layer_.Convolve(arrays, task.sample * shape_.output[1] + y, locate, ring.lines + window_);
    }
  }

  ConvolutionShape shape_;
  Staging staging_;
  Product product_;
  Depthwise layer_;
  EpilogueProgram first_epilogue_, epilogue_;
  int64_t span_, line_floats_, steps_, ring_lines_;
  int threads_;
  int64_t window_, own_size_, first_vectors_, vectors_, first_tiles_, tiles_, staged_;
};

}  // namespace

Ref<Kernel> ExpandedDepthwise(const Expansion& expansion, const ConvolutionShape& shape,
                              const EpilogueProgram& epilogue, int threads) {
  return Make<ExpandedKernel>(expansion, shape, epilogue, threads);
}

}  // namespace mxlite::native

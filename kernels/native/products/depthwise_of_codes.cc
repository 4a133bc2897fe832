// Depthwise convolution of codes. Its sums are under 2^24, so the float32 loops make them exactly,
// from a ring of lines that each thread has widened. Only codes leave the cache.
#include "mxlite/parallel.h"
#include "native/products/depthwise.h"
#include "native/products/filters.h"

namespace mxlite::native {
namespace {

// In multiply-adds: about 5 microseconds.
constexpr int64_t kThreadGrain = 50'000;

class DepthwiseOfCodesKernel final : public Kernel {
 public:
  DepthwiseOfCodesKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue,
                         int threads)
      : shape_(shape),
        layer_(shape, false),
        epilogue_(epilogue),
        scales_(shape.filters, Precision::kInt8),
        threads_(ThreadsFor(layer_.work(), kThreadGrain, threads)),
        in_floats_(shape.input[2] * shape.channels),
        out_floats_(shape.output[2] * shape.channels) {
    const auto reach = [&](int axis) {
      return std::min((shape.kernel[axis] - 1) * shape.dilation[axis], shape.input[axis] - 1);
    };
    ring_lines_ = reach(0) * shape.input[1] + reach(1) + 1;
    ScratchLayout own, all;
    own.Reserve(ring_lines_ * in_floats_);
    line_ = own.Reserve(out_floats_);
    window_ = own.Reserve(layer_.scratch_floats());
    held_ = own.Reserve(ring_lines_ * sizeof(int64_t) / sizeof(float));
    own_size_ = own.size();
    all.Reserve(threads_ * own_size_);
    vectors_ = all.Reserve(epilogue.ScratchFloats(shape.channels));
    tiles_ = all.Reserve(threads_ * epilogue.tail.scratch_floats());
    scratch_bytes = all.bytes();
    releases_gil = layer_.work() > 4 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const auto* packed = static_cast<const float*>(inputs[1]);
    const Grid grid = epilogue_.data_coding.GridIn(context.arguments);
    Codes codes{};
    const Epilogue epilogue =
        epilogue_.PrepareForCodes(shape_.channels, inputs, outputs, context.arguments, packed,
                                  grid.scale, codes, scratch + vectors_);
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    const int64_t width = shape_.output[2];
    ParallelRanges(shape_.pixels() / width, threads_, [&](int64_t begin, int64_t end, int thread) {
      float* own = scratch + thread * own_size_;
      auto* held = reinterpret_cast<int64_t*>(own + held_);  // The line in each place of the ring.
      std::fill_n(held, ring_lines_, -1);
      const auto locate = [&](int64_t line) {
        float* place = own + line % ring_lines_ * in_floats_;
        if (std::exchange(held[line % ring_lines_], line) != line) {
          loops_.widen(place, static_cast<const uint8_t*>(inputs[0]) + line * in_floats_,
                       in_floats_, epilogue_.data_coding.flip(), grid.zero);
        }
        return place;
      };
      for (int64_t line = begin; line < end; ++line) {
        float* out = codes.out ? own + line_ : epilogue_.Out(outputs) + line * out_floats_;
        layer_.Convolve({packed + scales_.words(), nullptr, out, epilogue}, line, locate,
                        own + window_, line);
        if (codes.out)
          loops_.narrow(codes.out + line * out_floats_, out, out_floats_, codes.out_zero);
        tail.OnBlock(epilogue_.Out(outputs), {line * width, (line + 1) * width},
                     {0, shape_.channels}, thread);
      }
    });
  }

 private:
  const CodeLoops& loops_ = ActiveTable<CodeLoops>();
  ConvolutionShape shape_;
  Depthwise layer_;
  EpilogueProgram epilogue_;
  FilterScales scales_;
  int threads_;
  int64_t in_floats_, out_floats_;  // In a line.
  int64_t ring_lines_, line_, window_, held_, own_size_, vectors_, tiles_;
};

}  // namespace

LayerKernels DepthwiseOfCodes(const ConvolutionShape& shape, const Encoding& encoding,
                              const EpilogueProgram& epilogue, int threads) {
  const auto packing = Make<DepthwisePacking>(shape, threads, encoding);
  return {Make<DepthwiseOfCodesKernel>(shape, epilogue, threads), packing, packing->bytes()};
}

}  // namespace mxlite::native

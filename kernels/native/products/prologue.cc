// A prologue for the layers that need their whole image before they start.
#include "mxlite/parallel.h"
#include "native/products/kernels.h"

namespace mxlite::native {
namespace {

// In elements: about 4 microseconds.
constexpr int64_t kThreadGrain = 16 << 10;

class PrologueKernel final : public Kernel {
 public:
  PrologueKernel(Ref<Kernel> layer, const Attached& prologue, int64_t pixels, int64_t channels,
                 int threads)
      : layer_(std::move(layer)),
        prologue_(prologue),
        pixels_(pixels),
        channels_(channels),
        threads_(ThreadsFor(pixels * channels, kThreadGrain, threads)) {
    ScratchLayout scratch;
    scratch.Reserve(std::max<int64_t>(DivideUp(layer_->scratch_bytes, sizeof(float)),
                                      threads_ * prologue.scratch_floats()));
    image_ = scratch.Reserve(pixels * channels);
    scratch_bytes = scratch.bytes();
    releases_gil = layer_->releases_gil;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Attached::Bound prologue(prologue_, inputs, outputs, context, scratch);
    ParallelRanges(pixels_, threads_, [&](int64_t begin, int64_t end, int thread) {
      prologue.OnRows(scratch + image_ + begin * channels_, {begin, end}, channels_, thread);
    });
    SmallVector<const void*, 16> own(inputs.begin(), inputs.end());
    own[0] = scratch + image_;
    layer_->Run(own, outputs, context);
  }

 private:
  Ref<Kernel> layer_;
  Attached prologue_;
  int64_t pixels_, channels_, image_;
  int threads_;
};

}  // namespace

Ref<Kernel> WithPrologue(Ref<Kernel> layer, const Attached& prologue, const ConvolutionShape& shape,
                         int threads) {
  if (prologue.empty()) return layer;
  const int64_t pixels = shape.batch * shape.input[0] * shape.input[1] * shape.input[2];
  return Make<PrologueKernel>(std::move(layer), prologue, pixels, shape.channels, threads);
}

}  // namespace mxlite::native

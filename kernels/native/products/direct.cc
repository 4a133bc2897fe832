// Convolution as one matrix product, whose left rows are windows that it reads from the image.
#include "native/products/filters.h"
#include "native/products/staging.h"

namespace mxlite::native {
namespace {

class DirectKernel final : public Kernel {
 public:
  DirectKernel(const ConvolutionShape& shape, const Attached& prologue,
               const EpilogueProgram& epilogue, int threads)
      : staging_(shape),
        product_(staging_.Windows(!prologue.empty()), threads),
        epilogue_(epilogue),
        filters_(shape.filters) {
    if (product_.makes_bands() || staging_.is_needed()) prologue_ = prologue;
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(filters_));
    prologue_tiles_ = scratch.Reserve(product_.threads() * prologue_.scratch_floats());
    tail_tiles_ = scratch.Reserve(product_.threads() * epilogue.tail.scratch_floats());
    staged_ = scratch.Reserve(staging_.is_needed() ? staging_.words() : product_.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  bool runs_prologue() const { return !prologue_.empty(); }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Epilogue epilogue = epilogue_.Prepare(filters_, inputs, context.arguments, scratch);
    const Attached::Bound prologue(prologue_, inputs, outputs, context, scratch + prologue_tiles_),
        tail(epilogue_.tail, inputs, outputs, context, scratch + tail_tiles_);
    const auto* image = static_cast<const float*>(inputs[0]);
    if (staging_.is_needed()) {
      staging_.Fill(scratch + staged_, image, product_.threads(), prologue ? &prologue : nullptr);
      image = scratch + staged_;
    }
    product_.Run({image, static_cast<const float*>(inputs[1]), epilogue_.Out(outputs), &epilogue,
                  epilogue_.Residual(inputs), scratch + staged_, &tail,
                  product_.makes_bands() ? &prologue : nullptr});
  }

 private:
  Staging staging_;
  Product product_;
  Attached prologue_;
  EpilogueProgram epilogue_;
  int64_t filters_, prologue_tiles_, tail_tiles_, staged_;
};

}  // namespace

LayerKernels DirectConvolution(const ConvolutionShape& shape, const Attached& prologue,
                               const EpilogueProgram& epilogue, int threads) {
  const auto packing = Make<DirectPacking>(shape, threads);
  const auto kernel = Make<DirectKernel>(shape, prologue, epilogue, threads);
  return {WithPrologue(kernel, kernel->runs_prologue() ? Attached() : prologue, shape, threads),
          packing, packing->bytes()};
}

}  // namespace mxlite::native

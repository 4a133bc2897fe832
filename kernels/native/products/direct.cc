// Convolution as one matrix product, whose left rows are windows that it reads from the image.
#include "native/products/filters.h"
#include "native/products/staging.h"

namespace mxlite::native {
namespace {

class DirectKernel final : public Kernel {
 public:
  DirectKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue, bool bfloat16,
               int threads)
      : staging_(shape, bfloat16),
        product_(staging_.Windows(), threads),
        epilogue_(epilogue),
        filters_(shape.filters) {
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(filters_));
    staged_ = scratch.Reserve(staging_.is_needed() ? staging_.words() : 0);
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Epilogue epilogue = epilogue_.Prepare(filters_, inputs, context.arguments, scratch);
    const auto* image = static_cast<const float*>(inputs[0]);
    if (staging_.is_needed()) {
      staging_.Fill(scratch + staged_, image, product_.threads());
      image = scratch + staged_;
    }
    product_.Run({image, static_cast<const float*>(inputs[1]), static_cast<float*>(outputs[0]),
                  &epilogue, epilogue_.Residual(inputs), nullptr});
  }

 private:
  Staging staging_;
  Product product_;
  EpilogueProgram epilogue_;
  int64_t filters_, staged_;
};

}  // namespace

LayerKernels DirectConvolution(const ConvolutionShape& shape, const EpilogueProgram& epilogue,
                               bool bfloat16, int threads) {
  const auto packing = Make<DirectPacking>(shape, bfloat16, threads);
  return {Make<DirectKernel>(shape, epilogue, bfloat16, threads), packing,
          shape.groups * packing->group_words() * static_cast<int64_t>(sizeof(float))};
}

}  // namespace mxlite::native

// Layers in bfloat16 and int8: one product, of an image that is first written in the microkernel's
// words.
#include "native/products/encoded_image.h"
#include "native/products/filters.h"

namespace mxlite::native {
namespace {

class EncodedKernel final : public Kernel {
 public:
  EncodedKernel(const ConvolutionShape& shape, Precision precision, const EpilogueProgram& epilogue,
                int threads)
      : image_(shape, precision, epilogue.data_coding, threads),
        product_(image_.Windows(), threads),
        epilogue_(epilogue),
        scales_(shape.filters, precision),
        filters_(shape.filters) {
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(filters_));
    tiles_ = scratch.Reserve(product_.threads() * epilogue.tail.scratch_floats());
    words_ = scratch.Reserve(image_.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = product_.is_long();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const auto* packed = static_cast<const float*>(inputs[1]);
    Codes codes{};
    codes.weight_sums = reinterpret_cast<const int32_t*>(packed + scales_.first_sum());
    const Epilogue epilogue =
        scales_.words() ? epilogue_.PrepareForCodes(filters_, inputs, outputs, context.arguments,
                                                    packed, 1, codes, scratch)
                        : epilogue_.Prepare(filters_, inputs, context.arguments, scratch);
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    const float* words =
        image_.Encode(inputs[0], context.arguments, scratch + words_, product_.threads(), codes);
    const bool is_plain = epilogue_.out_coding.dtype == DType::kInt32;
    product_.Run({words, packed + scales_.words(), epilogue_.Out(outputs),
                  is_plain ? nullptr : &epilogue, epilogue_.Residual(inputs), nullptr, &tail,
                  nullptr, &codes});
  }

 private:
  EncodedImage image_;
  Product product_;
  EpilogueProgram epilogue_;
  FilterScales scales_;
  int64_t filters_, tiles_, words_;
};

}  // namespace

LayerKernels EncodedConvolution(const ConvolutionShape& shape, const Encoding& encoding,
                                const Attached& prologue, const EpilogueProgram& epilogue,
                                int threads) {
  const auto packing = Make<DirectPacking>(shape, threads, encoding);
  const auto kernel = Make<EncodedKernel>(shape, encoding.precision, epilogue, threads);
  return {WithPrologue(kernel, prologue, shape, threads), packing, packing->bytes()};
}

}  // namespace mxlite::native

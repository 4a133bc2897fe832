// Layers in bfloat16 and int8: one product, of an image that is first written in the microkernel's
// words.
#include "native/products/encoded_image.h"
#include "native/products/integer_winograd.h"

namespace mxlite::native {
namespace {

template <class Multiplier>
class EncodedKernel final : public Kernel {
 public:
  EncodedKernel(const ConvolutionShape& shape, Precision precision, const EpilogueProgram& epilogue,
                int threads)
      : image_(shape, precision, epilogue.data_coding, threads),
        product_(Operands(shape), threads),
        epilogue_(epilogue),
        scales_(shape.filters, precision),
        filters_(shape.filters) {
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(filters_));
    tiles_ = scratch.Reserve(product_.threads() * epilogue.tail.scratch_floats());
    words_ = scratch.Reserve(image_.scratch_floats());
    own_ = scratch.Reserve(product_.scratch_floats());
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
                  is_plain ? nullptr : &epilogue, epilogue_.Residual(inputs), scratch + own_, &tail,
                  nullptr, &codes});
  }

 private:
  auto Operands(const ConvolutionShape& shape) const {
    if constexpr (std::is_same_v<Multiplier, Product>) {
      return image_.Windows();
    } else {
      return shape;
    }
  }

  EncodedImage image_;
  Multiplier product_;
  EpilogueProgram epilogue_;
  FilterScales scales_;
  int64_t filters_, tiles_, words_, own_;
};

}  // namespace

LayerKernels EncodedConvolution(const ConvolutionShape& shape, const Encoding& encoding,
                                const Attached& prologue, const EpilogueProgram& epilogue,
                                int threads) {
  const auto layer = [&](Ref<Kernel> kernel, Ref<FilterPacking> packing) -> LayerKernels {
    return {WithPrologue(kernel, prologue, shape, threads), packing, packing->bytes()};
  };
  if (encoding.by_winograd) {
    return layer(Make<EncodedKernel<IntegerWinograd>>(shape, encoding.precision, epilogue, threads),
                 Make<IntegerWinogradPacking>(shape, threads, encoding));
  }
  return layer(Make<EncodedKernel<Product>>(shape, encoding.precision, epilogue, threads),
               Make<DirectPacking>(shape, threads, encoding));
}

}  // namespace mxlite::native

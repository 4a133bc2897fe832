// The kernels of this folder, for float32 arrays or codes. Each takes the inputs of the calls that
// it has absorbed after its own. A prologue makes a layer's image, and its first input is then
// ignored.
#pragma once

#include <array>
#include <optional>

#include "mxlite/kernel.h"
#include "native/products/epilogue.h"
#include "native/products/microkernels.h"
#include "native/products/packing.h"

namespace mxlite::native {

// A convolution of channels-last images. With fewer spatial axes the first have an extent of 1, and
// a fully connected layer is one of 1x1 filters over a row of samples.
struct ConvolutionShape {
  using Axes = std::array<int64_t, 3>;

  int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  int64_t pixels() const { return batch * output[0] * output[1] * output[2]; }

  int64_t batch, channels, filters, groups;
  Axes input, output, kernel, stride, dilation, padding;
  bool is_channels_first;  // Of the input. Only the direct method takes that, and in int8 for one
                           // group.
  // A deconvolution: `stride` spreads the input out, and `padding`, which may be negative, goes
  // before it. The dense weights hold channels before filters, and their taps in reverse.
  bool is_transposed;
};

// A batch of matrices.
struct Stack {
  Pieces batch;
  Matrix matrix;
  int64_t offset;  // Of the first element, in its array.
};

// How a layer's weights are packed.
struct Encoding {
  Precision precision = Precision::kFloat32;
  // For int8: they are codes already, though given as float32, and so need no scales.
  bool is_integer = false;
  bool by_winograd = false;  // As integer_winograd.h describes.
  // Where the right operand of a product lies, in place of dense filters.
  std::optional<Stack> matrix = {};
};

// A layer's kernel, and the kernel that packs its dense weights into `packed_bytes`.
struct LayerKernels {
  Ref<Kernel> run;
  Ref<Kernel> pack;
  int64_t packed_bytes;
};

// Makes `layer` first compute all of its image, if there is a prologue.
Ref<Kernel> WithPrologue(Ref<Kernel> layer, const Attached& prologue, const ConvolutionShape& shape,
                         int threads);

// The inputs are the image and the packed weights.
LayerKernels DirectConvolution(const ConvolutionShape& shape, const Attached& prologue,
                               const EpilogueProgram& epilogue, int threads);
// The same in bfloat16 or int8. Only in int8 may the epilogue's arrays be codes.
LayerKernels EncodedConvolution(const ConvolutionShape& shape, const Encoding& encoding,
                                const Attached& prologue, const EpilogueProgram& epilogue,
                                int threads);
// For as many filters as channels, in groups whose size divides the lanes of a vector. The inputs
// are the image and the packed weights.
LayerKernels DepthwiseConvolution(const ConvolutionShape& shape, const Attached& prologue,
                                  const EpilogueProgram& epilogue, int threads);
// The same for an image of codes, with at most 512 terms in a sum, and no residual.
LayerKernels DepthwiseOfCodes(const ConvolutionShape& shape, const Encoding& encoding,
                              const EpilogueProgram& epilogue, int threads);
// A 2-D depthwise layer whose image is made, a few lines at a time, by an ungrouped convolution.
// The inputs are that one's image, its packed weights, and those of the depthwise layer.
struct Expansion {
  ConvolutionShape shape;
  EpilogueProgram epilogue;  // Its tail works in place.
};

Ref<Kernel> ExpandedDepthwise(const Expansion& expansion, const ConvolutionShape& shape,
                              const EpilogueProgram& epilogue, int threads);
// For ungrouped 2-D 3x3 filters without stride or dilation, and at least 16 channels and filters.
// `tile` is 2 or 4. The inputs are the image, the packed weights and the dense weights. If it
// `reads_taps`, it transforms the filters on each run, and does not take the dense weights. That
// needs a tile of 4, and channels in multiples of 16.
LayerKernels WinogradConvolution(const ConvolutionShape& shape, const Attached& prologue,
                                 const EpilogueProgram& epilogue, int tile, bool reads_taps,
                                 int threads);
// For any transposed shape. The inputs are the image, the packed weights and the bias, if any.
// Of the epilogue it runs only the tail.
LayerKernels DirectDeconvolution(const ConvolutionShape& shape, const Attached& prologue,
                                 const EpilogueProgram& epilogue, bool has_bias, int threads);

// The gradient of a convolution's dense weights, from that of its output and from its image.
Ref<Kernel> DirectFilterGradient(const ConvolutionShape& shape, int threads);
// For the shapes that WinogradConvolution takes.
Ref<Kernel> WinogradFilterGradient(const ConvolutionShape& shape, int tile, int threads);

// The rows of `left` and `out` are contiguous. A stride of 0 in a batch repeats a matrix. If one
// right matrix serves the whole batch it `may_be_packed`: then a third input is that form, or null.
LayerKernels MatrixProduct(const Stack& left, const Stack& right, const Stack& out,
                           bool may_be_packed, const EpilogueProgram& epilogue, int threads);
// The matrices' rows or columns are contiguous, and so are each vector and the whole output.
Ref<Kernel> MatrixVectorProduct(const Stack& matrices, const Stack& vectors, DType dtype,
                                int threads);

}  // namespace mxlite::native

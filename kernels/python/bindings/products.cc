// Binds the kernels of kernels/native/products and small. Each description arrives as a tuple of
// its fields.
#include "native/products/attention.h"
#include "native/products/kernels.h"
#include "native/products/triangular.h"
#include "native/small/kernels.h"
#include "python/bindings/families.h"
#include "python/bindings/passes.h"

namespace mxlite::python {
namespace {

using namespace native;

template <class... Fields>
void Unpack(py::handle tuple, Fields&... fields) {
  const py::tuple items = py::reinterpret_borrow<py::object>(tuple);
  size_t index = 0;
  ((fields = items[index++].cast<Fields>()), ...);
}

Operand ToOperand(py::handle tuple) {
  Operand operand;
  Unpack(tuple, operand.input, operand.per_channel, operand.argument, operand.constant);
  return operand;
}

Coding ToCoding(py::handle tuple) {
  Coding coding;
  if (!tuple.is_none()) Unpack(tuple, coding.dtype, coding.argument);
  return coding;
}

Attached ToAttached(py::handle descriptions) {
  std::vector<AttachedPass> passes;
  for (py::handle description : descriptions) {
    const auto [pass, row_axes] = FieldsOf<2>(description);
    passes.push_back({ToPass(pass), row_axes.cast<size_t>()});
  }
  return Attached(std::move(passes));
}

EpilogueProgram ToEpilogue(py::handle tuple) {
  EpilogueProgram program;
  py::object stages, low, high, tail, data, residual, out;
  Unpack(tuple, stages, program.residual, program.clips, low, high, tail, program.output, data,
         residual, out);
  program.data_coding = ToCoding(data);
  program.residual_coding = ToCoding(residual);
  program.out_coding = ToCoding(out);
  program.tail = ToAttached(tail);
  for (py::handle fields : stages) {
    Stage& stage = program.stages.emplace_back();
    py::object operand;
    Unpack(fields, stage.target, stage.change, operand, stage.epsilon);
    stage.operand = ToOperand(operand);
  }
  program.low = ToOperand(low);
  program.high = ToOperand(high);
  return program;
}

ConvolutionShape ToConvolution(py::handle tuple) {
  ConvolutionShape shape;
  Unpack(tuple, shape.batch, shape.channels, shape.filters, shape.groups, shape.input, shape.output,
         shape.kernel, shape.stride, shape.dilation, shape.padding, shape.is_channels_first,
         shape.is_transposed);
  return shape;
}

Stack ToStack(py::handle tuple) {
  Stack stack;
  Matrix& matrix = stack.matrix;
  Unpack(tuple, stack.batch, matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride,
         stack.offset);
  return stack;
}

AttentionShape ToAttention(py::handle tuple) {
  const auto [queries, keys, values, out, output] = FieldsOf<5>(tuple);
  return {ToStack(queries), ToStack(keys), ToStack(values), ToStack(out), output.cast<int>()};
}

std::optional<AttentionMask> ToMask(py::handle tuple) {
  if (tuple.is_none()) return {};
  const auto [stack, input, fill, hides] = FieldsOf<4>(tuple);
  return AttentionMask{ToStack(stack), input.cast<int>(), fill.cast<int>(), hides.cast<bool>()};
}

Encoding ToEncoding(py::handle tuple) {
  Encoding encoding;
  py::object matrix;
  Unpack(tuple, encoding.precision, encoding.is_integer, encoding.by_winograd, matrix);
  if (!matrix.is_none()) encoding.matrix = ToStack(matrix);
  return encoding;
}

SmallMatrix ToSmall(py::handle tuple) {
  SmallMatrix matrix;
  Unpack(tuple, matrix.format, matrix.lines, matrix.length, matrix.line_bytes,
         matrix.is_transposed);
  return matrix;
}

py::tuple FromLayer(const LayerKernels& kernels) {
  return py::make_tuple(kernels.run, kernels.pack, kernels.packed_bytes);
}

}  // namespace

void BindProducts(py::module_ module) {
  BindEnum<Stage::Target>(module, "Target",
                          {{"BEFORE", Stage::Target::kBefore},
                           {"SCALE", Stage::Target::kScale},
                           {"AFTER", Stage::Target::kAfter}});
  BindEnum<Stage::Change>(module, "Change",
                          {{"ADD", Stage::Change::kAdd},
                           {"SUBTRACT", Stage::Change::kSubtract},
                           {"MULTIPLY", Stage::Change::kMultiply},
                           {"DIVIDE", Stage::Change::kDivide},
                           {"DIVIDE_BY_ROOT", Stage::Change::kDivideByRoot}});
  BindEnum<Precision>(module, "Precision",
                      {{"float32", Precision::kFloat32},
                       {"bfloat16", Precision::kBfloat16},
                       {"int8", Precision::kInt8}});
  module.def("direct", [](py::handle shape, int threads, py::handle prologue, py::handle epilogue) {
    return FromLayer(DirectConvolution(ToConvolution(shape), ToAttached(prologue),
                                       ToEpilogue(epilogue), threads));
  });
  module.def("encoded", [](py::handle shape, py::handle encoding, int threads, py::handle prologue,
                           py::handle epilogue) {
    return FromLayer(EncodedConvolution(ToConvolution(shape), ToEncoding(encoding),
                                        ToAttached(prologue), ToEpilogue(epilogue), threads));
  });
  module.def("depthwise_of_codes", [](py::handle shape, py::handle encoding, int threads,
                                      py::handle, py::handle epilogue) {
    return FromLayer(DepthwiseOfCodes(ToConvolution(shape), ToEncoding(encoding),
                                      ToEpilogue(epilogue), threads));
  });
  module.def("has_bfloat16", [] { return Has(Extension::kBfloat16); });
  module.def("int8_terms_per_word", [] { return FindMicrokernel(Precision::kInt8).per_word; });
  module.def("microkernel", [](Precision precision) {
    return std::string(NameOf(ActiveIsa())) + FindMicrokernel(precision).suffix;
  });
  module.def("depthwise",
             [](py::handle shape, int threads, py::handle prologue, py::handle epilogue) {
               return FromLayer(DepthwiseConvolution(ToConvolution(shape), ToAttached(prologue),
                                                     ToEpilogue(epilogue), threads));
             });
  module.def("expanded_depthwise", [](py::handle first_shape, py::handle first_epilogue,
                                      py::handle shape, py::handle epilogue, int threads) {
    return ExpandedDepthwise({ToConvolution(first_shape), ToEpilogue(first_epilogue)},
                             ToConvolution(shape), ToEpilogue(epilogue), threads);
  });
  module.def("winograd", [](py::handle shape, int tile, bool reads_taps, int threads,
                            py::handle prologue, py::handle epilogue) {
    return FromLayer(WinogradConvolution(ToConvolution(shape), ToAttached(prologue),
                                         ToEpilogue(epilogue), tile, reads_taps, threads));
  });
  module.def("deconvolution", [](py::handle shape, bool has_bias, int threads, py::handle prologue,
                                 py::handle epilogue) {
    return FromLayer(DirectDeconvolution(ToConvolution(shape), ToAttached(prologue),
                                         ToEpilogue(epilogue), has_bias, threads));
  });
  module.def("direct_filter_gradient", [](py::handle shape, int threads) {
    return DirectFilterGradient(ToConvolution(shape), threads);
  });
  module.def("winograd_filter_gradient", [](py::handle shape, int tile, int threads) {
    return WinogradFilterGradient(ToConvolution(shape), tile, threads);
  });
  module.def("product", [](py::handle left, py::handle right, py::handle out, bool may_be_packed,
                           py::handle epilogue, int threads) {
    return FromLayer(MatrixProduct(ToStack(left), ToStack(right), ToStack(out), may_be_packed,
                                   ToEpilogue(epilogue), threads));
  });
  BindEnum<SmallFormat>(module, "SmallFormat",
                        {{"bfloat16", SmallFormat::kBfloat16},
                         {"float16", SmallFormat::kFloat16},
                         {"q8", SmallFormat::kQ8},
                         {"q4", SmallFormat::kQ4}});
  module.def("decode_small", [](py::handle matrix, py::handle gather, int threads) {
    return MakeDecodingKernel(ToSmall(matrix),
                              gather.is_none() ? nullptr : gather.cast<Ref<Kernel>>(), threads);
  });
  module.def("small_product", [](int64_t rows, py::handle right, py::handle epilogue, int threads) {
    return MakeSmallProductKernel(rows, ToSmall(right), ToEpilogue(epilogue), threads);
  });
  module.def("matrix_vector",
             [](py::handle matrices, py::handle vectors, DType dtype, int threads) {
               return MatrixVectorProduct(ToStack(matrices), ToStack(vectors), dtype, threads);
             });
  module.def("attention", [](py::handle shape, py::handle mask, py::handle weigh, int threads) {
    return Attention(ToAttention(shape), ToMask(mask), ToAttached(weigh), threads);
  });
  module.def("streaming_attention", [](py::handle shape, DType keys, DType values, py::handle weigh,
                                       int threads) {
    return StreamingAttention(ToAttention(shape), keys, values, ToAttached(weigh), threads);
  });
  module.attr("LARGEST_TRIANGLE") = kLargestTriangle;
  module.def("cholesky", Cholesky);
  module.def("substitution", Substitution);
  module.def("triangle_scaling", TriangleScaling);
}

}  // namespace mxlite::python

// Binds the kernels of kernels/native/pointwise.
#include "native/pointwise/fitting.h"
#include "native/pointwise/sweep.h"
#include "python/bindings/families.h"

namespace mxlite::python {
namespace {

using native::ActiveTable;

native::RowLoop FindFunction(const std::string& name, DType dtype) {
  return ActiveTable<native::FunctionLoops>().find(name.c_str(), dtype);
}

// From the tuples of mxlite._backends.native.pointwise.sweep.
native::SweepOperand ToSweepOperand(py::handle operand) {
  const auto [source, dtype, offset, strides] = FieldsOf<4>(operand);
  const auto [kind, position, constant] = FieldsOf<3>(source);
  return {{kind.cast<native::Source::Kind>(), position.cast<int>(), constant.cast<double>()},
          ToDType(dtype),
          offset.cast<int64_t>(),
          ToDims(strides)};
}

native::Pass ToPass(py::handle description) {
  const auto [function, shape, block, output, inputs] = FieldsOf<5>(description);
  native::Pass pass = {ToDims(shape), ToDims(block), nullptr, ToSweepOperand(output), {}};
  pass.inputs.reserve(py::len(inputs));
  for (py::handle input : inputs) pass.inputs.push_back(ToSweepOperand(input));
  const std::string name = function.cast<std::string>();
  const DType to = pass.output.dtype, from = pass.inputs.at(0).dtype;
  if (name == "copy" && to == from) return pass;
  pass.function =
      name == "copy" ? ActiveTable<native::CastLoops>().find(to, from) : FindFunction(name, to);
  if (!pass.function)
    throw Error(ErrorKind::kType, "there is no loop for " + name + " to " + NameOf(to));
  return pass;
}

Ref<Kernel> Sweep(py::iterable descriptions, int threads, bool runs_in_place, bool releases_gil) {
  std::vector<native::Pass> passes;
  for (py::handle description : descriptions) passes.push_back(ToPass(description));
  Ref<Kernel> kernel = native::MakeSweep(passes, threads);
  kernel->runs_in_place = runs_in_place;
  kernel->releases_gil = releases_gil;
  return kernel;
}

}  // namespace

void BindPointwise(py::module_ module) {
  using Kind = native::Source::Kind;
  BindEnum<Kind>(module, "SourceKind",
                 {{"ARRAY", Kind::kArray},
                  {"ARGUMENT", Kind::kArgument},
                  {"BOUND", Kind::kBound},
                  {"CONSTANT", Kind::kConstant}});
  module.attr("TILE_BYTES") = native::kTileBytes;
  module.attr("COPY_BLOCK_BYTES") = native::kCopyBlockBytes;
  module.def("if_argument_fits", native::IfArgumentFits);
  module.def("has_function", [](const std::string& name, DType dtype) {
    return FindFunction(name, dtype) != nullptr;
  });
  module.def("sweep", Sweep);
}

}  // namespace mxlite::python

// mxlite._core.loops: the factory of elementwise and copying kernels, and the choice of instruction
// set.
#include "mxlite/error.h"
#include "native/pointwise/fitting.h"
#include "native/pointwise/sweep.h"
#include "native/updates/update.h"
#include "python/bindings/backends.h"

namespace mxlite::python {
namespace {

using native::ActiveTable;

native::RowLoop FindFunction(const std::string& name, DType dtype) {
  return ActiveTable<native::FunctionLoops>().find(name.c_str(), dtype);
}

// From the tuples of mxlite._backends.native.pointwise.sweep.
native::SweepOperand ToOperand(py::handle operand) {
  const py::object source = operand.attr("source");
  return {{static_cast<native::Source::Kind>(source.attr("kind").cast<int>()),
           source.attr("position").cast<int>(), source.attr("constant").cast<double>()},
          ToDType(operand.attr("dtype")),
          operand.attr("offset").cast<int64_t>(),
          ToDims(operand.attr("strides"))};
}

native::Pass ToPass(py::handle description) {
  native::Pass pass = {ToDims(description.attr("shape")),
                       ToDims(description.attr("block")),
                       nullptr,
                       ToOperand(description.attr("output")),
                       {}};
  for (py::handle input : description.attr("inputs")) pass.inputs.push_back(ToOperand(input));
  const std::string name = description.attr("function").cast<std::string>();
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

py::object Update(const std::string& name, DType dtype, int64_t size, int threads,
                  bool releases_gil) {
  const Ref<Kernel> kernel = native::MakeUpdateKernel(name.c_str(), dtype, size, threads);
  if (!kernel) return py::none();
  kernel->releases_gil = releases_gil;
  return py::cast(kernel);
}

void LimitIsa(const std::string& name) {
  for (native::Isa isa : {native::Isa::kPortable, native::Isa::kAvx2, native::Isa::kAvx512}) {
    if (name == NameOf(isa)) return native::LimitIsa(isa);
  }
  throw Error(ErrorKind::kValue,
              "the instruction set is '" + name + "', expected portable, avx2 or avx512");
}

}  // namespace

void BindLoops(py::module_ module) {
  module.attr("TILE_BYTES") = native::kTileBytes;
  module.attr("COPY_BLOCK_BYTES") = native::kCopyBlockBytes;
  module.def("active_isa", [] { return NameOf(native::ActiveIsa()); });
  module.def("limit_isa", LimitIsa, py::arg("name"));
  module.def("if_argument_fits", native::IfArgumentFits);
  module.def("has_function", [](const std::string& name, DType dtype) {
    return FindFunction(name, dtype) != nullptr;
  });
  module.def("update", Update);
  module.def("sweep", Sweep, py::arg("passes"), py::arg("threads"), py::arg("runs_in_place"),
             py::arg("releases_gil"));
}

}  // namespace mxlite::python

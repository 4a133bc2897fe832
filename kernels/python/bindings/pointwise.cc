// Binds the kernels of kernels/native/pointwise.
#include "native/pointwise/fitting.h"
#include "native/pointwise/instructions.h"
#include "native/pointwise/sweep.h"
#include "python/bindings/families.h"
#include "python/bindings/passes.h"

namespace mxlite::python {
namespace {

// Every refit comes this way. An iterator, or pybind11's cast of an enumeration, would be slow.
std::span<PyObject*> ItemsOf(py::handle sequence) {
  if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr()))
    throw Error(ErrorKind::kType, "expected a list or a tuple");
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

PyObject* array_kind;

native::PassOperand ToPassOperand(py::handle operand) {
  const auto [source, dtype, offset, strides, is_per_row] = FieldsOf<5>(operand);
  const auto [kind, position, constant] = FieldsOf<3>(source);
  return {
      {kind.ptr() == array_kind ? native::Source::Kind::kArray : kind.cast<native::Source::Kind>(),
       position.cast<int>(), constant.cast<double>()},
      ToDType(dtype),
      offset.cast<int64_t>(),
      ToDims(strides),
      is_per_row.ptr() == Py_True};
}

// Python counts instructions from 0 up, and inputs from -1 down.
int ToValue(int64_t number, const native::Pass& pass) {
  return static_cast<int>(number < 0 ? ~number : pass.inputs.size() + number);
}

native::Instruction ToInstruction(py::handle description, const native::Pass& pass) {
  const auto [function, result, operands, parameter, is_per_row] = FieldsOf<5>(description);
  const Dims numbers = ToDims(operands);
  const DType dtype = ToDType(result), first = numbers[0] < 0
                                                   ? pass.inputs.at(~numbers[0]).dtype
                                                   : pass.instructions.at(numbers[0]).dtype;
  native::Instruction instruction;
  if (PyUnicode_Check(function.ptr())) {
    instruction = native::MakeInstruction(function.cast<std::string>(), dtype, first,
                                          parameter.cast<double>());
  } else {
    const auto [ufunc, index] = FieldsOf<2>(function);
    instruction = InnerLoopInstruction(ufunc, index.cast<int>(), dtype, first);
  }
  instruction.is_per_row = is_per_row.ptr() == Py_True;
  for (int64_t number : numbers) instruction.operands.push_back(ToValue(number, pass));
  return instruction;
}

Ref<Kernel> Sweep(py::handle descriptions, int threads, bool runs_in_place, bool releases_gil) {
  std::vector<native::Pass> passes;
  passes.reserve(py::len(descriptions));
  for (py::handle description : ItemsOf(descriptions)) passes.push_back(ToPass(description));
  Ref<Kernel> kernel = native::MakeSweep(std::move(passes), threads);
  kernel->runs_in_place = runs_in_place;
  kernel->releases_gil = releases_gil;
  return kernel;
}

}  // namespace

native::Pass ToPass(py::handle description) {
  const auto [shape, inputs, instructions, outputs, results] = FieldsOf<5>(description);
  native::Pass pass{ToDims(shape), {}, {}, {}, {}};
  pass.inputs.reserve(py::len(inputs)), pass.instructions.reserve(py::len(instructions));
  for (py::handle input : ItemsOf(inputs)) pass.inputs.push_back(ToPassOperand(input));
  for (py::handle each : ItemsOf(instructions))
    pass.instructions.push_back(ToInstruction(each, pass));
  for (py::handle output : ItemsOf(outputs)) pass.outputs.push_back(ToPassOperand(output));
  for (int64_t number : ToDims(results)) pass.results.push_back(ToValue(number, pass));
  return pass;
}

void BindPointwise(py::module_ module) {
  using Kind = native::Source::Kind;
  BindEnum<Kind>(module, "SourceKind",
                 {{"ARRAY", Kind::kArray},
                  {"BLOCK", Kind::kBlock},
                  {"SUM", Kind::kSum},
                  {"MAX", Kind::kMaximum},
                  {"MIN", Kind::kMinimum},
                  {"CONSTANT", Kind::kConstant},
                  {"ARGUMENT", Kind::kArgument},
                  {"BOUND", Kind::kBound},
                  {"HALF", Kind::kHalf},
                  {"HALF_IF_NORMAL", Kind::kHalfIfNormal}});
  array_kind = py::object(module.attr("SourceKind").attr("ARRAY")).release().ptr();
  module.def("if_argument_fits", native::IfArgumentFits);
  module.def("has_function", [](const std::string& name, DType dtype) {
    return native::ActiveTable<native::FunctionLoops>().find(name.c_str(), dtype) != nullptr;
  });
  module.def("sweep", Sweep);
}

}  // namespace mxlite::python

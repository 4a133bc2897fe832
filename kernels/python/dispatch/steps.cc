// Kernels drive everything else out of the caches, so a step costs what it must fetch. Hence the
// code and the constants are two arrays, which are read in order.
#include "python/dispatch/steps.h"

#include <cstring>

#include "python/arrays/ndarray.h"
#include "python/arrays/numpy_api.h"

namespace mxlite::python {
namespace {

class StepReader {
 public:
  StepReader(const py::bytes& code, const py::tuple& constants)
      : code_(PyBytes_AS_STRING(code.ptr())),
        end_(code_ + PyBytes_GET_SIZE(code.ptr())),
        constant_(PySequence_Fast_ITEMS(constants.ptr())),
        last_constant_(constant_ + constants.size() - 1) {}

  bool is_done() const { return code_ == end_; }

  int32_t Number() {
    int32_t number;
    std::memcpy(&number, std::exchange(code_, code_ + sizeof number), sizeof number);
    return number;
  }

  PyObject* Constant() {
    const auto* later = reinterpret_cast<const char*>(
        constant_[std::min<ptrdiff_t>(kConstantsAhead, last_constant_ - constant_)]);
    __builtin_prefetch(later), __builtin_prefetch(later + 64);
    return *constant_++;
  }

 private:
  static constexpr int kConstantsAhead = 8;

  const char *code_, *end_;
  PyObject *const *constant_, *const *last_constant_;
};

py::object RunSteps(const py::bytes& code, const py::tuple& constants, const py::tuple& inputs,
                    py::handle from_scalar, const py::bytearray& position) {
  StepReader reader(code, constants);
  std::vector<py::object> slots(reader.Number());
  for (size_t index = 0; index < inputs.size(); ++index) slots.at(index) = inputs[index];
  SmallVector<PyObject*, 24> arguments;
  for (int32_t place = 0;; ++place) {
    std::memcpy(PyByteArray_AS_STRING(position.ptr()), &place, sizeof place);
    PyObject *call = reader.Constant(), *keywords = reader.Constant();
    arguments.resize(reader.Number());
    for (PyObject*& argument : arguments) {
      const int32_t slot = reader.Number();
      argument = slot < 0 ? reader.Constant() : slots[slot].ptr();
    }
    const size_t named = keywords == Py_None ? 0 : PyTuple_GET_SIZE(keywords);
    py::object result = Checked(PyObject_Vectorcall(
        call, arguments.data(), arguments.size() - named, named ? keywords : nullptr));
    if (reader.is_done()) return result;

    if (const int32_t count = reader.Number(); count < 0) {
      const bool is_scalar = !IsNDArray(result.ptr()) && PyArray_IsScalar(result.ptr(), Generic);
      slots[reader.Number()] = is_scalar && !from_scalar.is_none() ? from_scalar(result) : result;
    } else {
      for (int32_t index = 0; index < count; ++index)
        slots[reader.Number()] = Checked(PySequence_GetItem(result.ptr(), index));
    }
    for (int32_t spent = reader.Number(); spent > 0; --spent) slots[reader.Number()] = {};
    if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  }
}

}  // namespace

void BindSteps(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("run_steps", RunSteps);
}

}  // namespace mxlite::python

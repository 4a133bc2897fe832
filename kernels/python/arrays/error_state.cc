// Reads the context variable in which NumPy keeps its error state.
#include "python/arrays/error_state.h"

namespace mxlite::python {
namespace {

PyObject* state_variable;

[[gnu::noinline]] bool AsksForAny() {
  const py::dict actions = py::module_::import("numpy").attr("geterr")();
  for (const auto& [error, action] : actions) {
    if (PyUnicode_CompareWithASCIIString(action.ptr(), "ignore") != 0) return true;
  }
  return false;
}

}  // namespace

bool ReportsErrors() {
  PyObject* found;
  if (PyContextVar_Get(state_variable, Py_None, &found) < 0) throw py::error_already_set();
  py::object state = py::reinterpret_steal<py::object>(found);
  if (state.is_none()) return false;
  // A state never changes. The last one is held, so that no other takes its address.
  static PyObject* last_state;
  static bool last_answer;
  if (state.ptr() != last_state) {
    last_answer = AsksForAny();
    Py_XSETREF(last_state, state.release().ptr());
  }
  return last_answer;
}

void BindErrorState(py::module_ module) {
  py::object variable = py::module_::import("numpy._core.umath").attr("_extobj_contextvar");
  state_variable = variable.release().ptr();
  module.def("reports_errors", ReportsErrors);
}

}  // namespace mxlite::python

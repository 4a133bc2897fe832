// Calling a function under NumPy's `errstate`, without the Python that enters and leaves one.
#include "python/arrays/np.h"
#include "python/dispatch/callable.h"
#include "python/fork_gate.h"

namespace mxlite::python {
namespace {

// It is called as `scope(function, *args, **options)`, and holds off a fork meanwhile.
struct ErrorScope : CallableObject {
  PyObject* actions;  // The keywords of `errstate`.
  bool declines;      // If so, it gives NotImplemented in place of a FloatingPointError.
  // A state never changes, so the one that was last derived from another is kept with it.
  PyObject *outer, *inner;
};

PyTypeObject* error_scope_type;
PyObject* numpys_error_state;  // A context variable.

py::object CurrentErrorState() {
  PyObject* found;
  if (PyContextVar_Get(numpys_error_state, Py_None, &found) < 0) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(found);
}

py::object InnerState(ErrorScope& scope) {
  py::object outer = CurrentErrorState();
  if (outer.ptr() == scope.outer) return py::reinterpret_borrow<py::object>(scope.inner);
  const py::object block =
      py::module_::import("numpy").attr("errstate")(**py::handle(scope.actions));
  block.attr("__enter__")();
  py::object inner = CurrentErrorState();
  block.attr("__exit__")(py::none(), py::none(), py::none());
  // Freeing a state may run Python, so both are replaced first.
  const auto old_outer =
      py::reinterpret_steal<py::object>(std::exchange(scope.outer, outer.release().ptr()));
  const auto old_inner =
      py::reinterpret_steal<py::object>(std::exchange(scope.inner, Py_NewRef(inner.ptr())));
  return inner;
}

PyObject* CallInScope(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&]() -> PyObject* {
    const size_t count = PyVectorcall_NARGS(flags);
    if (count == 0) throw Error(ErrorKind::kType, "expected a function to call");
    auto& scope = *reinterpret_cast<ErrorScope*>(self);
    const py::object state = InnerState(scope);
    const HoldingOffFork gate;
    const py::object token = Checked(PyContextVar_Set(numpys_error_state, state.ptr()));
    PyObject* result = PyObject_Vectorcall(args[0], args + 1, count - 1, keywords);
    if (!result && scope.declines && PyErr_ExceptionMatches(PyExc_FloatingPointError)) {
      PyErr_Clear();
      result = Py_NewRef(Py_NotImplemented);
    }
    const py::error_scope raised;
    if (PyContextVar_Reset(numpys_error_state, token.ptr()) < 0) PyErr_WriteUnraisable(self);
    return result;
  });
}

}  // namespace

void BindErrorScope(py::module_ module) {
  py::object variable = py::module_::import("numpy._core.umath").attr("_extobj_contextvar");
  numpys_error_state = variable.release().ptr();
  error_scope_type =
      MakeCallableType(module, "mxlite._core.np.ErrorScope", sizeof(ErrorScope), "scope");
  module.def("new_error_scope", [](py::dict actions, bool declines) {
    py::object object = NewCallable(error_scope_type, CallInScope);
    auto& scope = *reinterpret_cast<ErrorScope*>(object.ptr());
    scope.actions = actions.release().ptr();
    scope.declines = declines;
    return object;
  });
}

}  // namespace mxlite::python

// What every file of the binding needs: the hooks into mxlite._runtime, and error translation.
#pragma once

#include "mxlite/error.h"
#include "python/casters.h"

// Python before 3.12 needs this header, after its main one.
#include <structmember.h>

namespace mxlite::python {

// The Python half of the dispatcher. mxlite/_runtime/entry.py sets these and says what each does.
struct Hooks {
  py::handle spec, plain, parse, parse_argument, resolve, fuse, find_function, origin, observe,
      planned;
};

inline Hooks hooks;

// Sets the Python exception that stands for `exception`.
void Raise(std::exception_ptr exception);

// Runs the body of a C entry point, which reports an exception by returning `kFailure`.
template <auto kFailure = nullptr, class Body>
auto Guarded(const Body& body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::exception&) {
    Raise(std::current_exception());
    return kFailure;
  }
}

// Takes over the result of a C API call, or throws what it raised.
inline py::object Checked(PyObject* result) {
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline std::string TypeName(PyObject* object) { return Py_TYPE(object)->tp_name; }

template <class Body>
void WithoutGil(const Body& body) {
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> state(PyEval_SaveThread(),
                                                                       PyEval_RestoreThread);
  body();
}

}  // namespace mxlite::python

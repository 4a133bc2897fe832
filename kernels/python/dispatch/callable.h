// What the callables that are defined in C share. They bind like methods, take attributes from
// Python, and are pickled and copied as the global of their name. Each lives as long as the module.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

struct CallableObject {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* dict;
};

// Adds the type to `module`. Its objects print as "<noun name>". `getter` is one more attribute.
PyTypeObject* MakeCallableType(py::module_ module, const char* name, size_t size, const char* noun,
                               PyGetSetDef getter = {});

// The fields after those of CallableObject are zero.
inline py::object NewCallable(PyTypeObject* type, vectorcallfunc call) {
  py::object object = Checked(PyType_GenericAlloc(type, 0));
  reinterpret_cast<CallableObject*>(object.ptr())->vectorcall = call;
  return object;
}

}  // namespace mxlite::python

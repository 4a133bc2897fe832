// Types of types. Before Python 3.12, a type that is made from a spec cannot be given one.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

inline PyTypeObject* NewMetatype(const char* name, std::vector<PyType_Slot> slots) {
  slots.push_back({});
  PyType_Spec spec = {name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  PyObject* base = reinterpret_cast<PyObject*>(&PyType_Type);
  return reinterpret_cast<PyTypeObject*>(
      Checked(PyType_FromSpecWithBases(&spec, base)).release().ptr());
}

// For a type that lives for ever.
inline void SetMetatype(PyObject* type, PyTypeObject* metatype) {
  Py_INCREF(metatype);
  Py_SET_TYPE(type, metatype);
}

}  // namespace mxlite::python

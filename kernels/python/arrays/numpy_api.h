// NumPy's C interface. Each file that includes it calls PyArray_ImportNumPyAPI as it is bound.
#pragma once

#include "python/interpreter.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace mxlite::python {

inline PyArrayObject* AsArray(py::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

// False for strings, dates, objects and the like.
inline bool CanHold(int type_number) {
  return PyTypeNum_ISNUMBER(type_number) && type_number != NPY_LONGDOUBLE &&
         type_number != NPY_CLONGDOUBLE;
}

inline Dims ShapeOf(PyArrayObject* array) {
  return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)};
}

}  // namespace mxlite::python

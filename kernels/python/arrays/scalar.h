// np's elements and full reductions: NumPy's scalars, with a place on the tape and a device.
#pragma once

#include "python/arrays/ndarray.h"

namespace mxlite::python {

// Whether dead arrays and scalars are kept for reuse. AddressSanitizer must see each one freed.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kReusesObjects = false;
#else
constexpr bool kReusesObjects = true;
#endif

struct ScalarObject {
  PyObject base;
  alignas(8) std::byte value[16];  // Where NumPy's C code, and Python's for a float, reads it.
  PyObject* origin;                // As an array's.
  int32_t device;
  DType dtype;
};

// The type of every scalar type, and of no other.
inline PyTypeObject* scalar_metatype;

inline bool IsScalarType(PyObject* object) { return Py_IS_TYPE(object, scalar_metatype); }
inline bool IsScalar(PyObject* object) {
  return IsScalarType(reinterpret_cast<PyObject*>(Py_TYPE(object)));
}
inline ScalarObject& ScalarOf(PyObject* object) { return *reinterpret_cast<ScalarObject*>(object); }
inline bool IsScalarWithOrigin(PyObject* object) {
  return IsScalar(object) && ScalarOf(object).origin;
}

py::object NewScalar(DType dtype, const void* value, int32_t device = 0,
                     PyObject* origin = nullptr);

// Each of these returns any other object as it is.
// Ours, for a 0-d array of np's own type or one of NumPy's scalars.
py::object AsScalar(py::object object);
// NumPy's own scalar, for ours.
py::object AsNumPyScalar(PyObject* object);
// A new 0-d np array with the same place on the tape, for our scalar.
py::object AsOperand(PyObject* object);

void AddScalarOperatorSlots(Slots& slots);
void BindScalar(py::module_ module);

}  // namespace mxlite::python

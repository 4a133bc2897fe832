// np's elements and full reductions: NumPy's scalars, with a place on the tape and a device.
#pragma once

#include <cstring>
#include <optional>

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

// Of our scalars and NumPy's.
std::optional<DType> DTypeOfScalar(PyObject* object);
// Likewise, and of a Python float.
inline std::byte* ValueOfScalar(PyObject* object) {
  return reinterpret_cast<std::byte*>(object) + offsetof(ScalarObject, value);
}

constexpr bool IsIntegral(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kUInt64; }
// For an integral dtype.
constexpr bool Holds(DType dtype, int64_t value) {
  const int64_t high = value >> (8 * SizeOf(dtype) - 1);
  if (dtype < DType::kUInt8) return high == 0 || high == -1;
  return high == 0 || high == 1;
}

// The usual sizes need no call.
inline void CopyElement(void* to, const void* from, DType dtype) {
  const int64_t size = SizeOf(dtype);
  if (size == 8) return void(std::memcpy(to, from, 8));
  if (size == 4) return void(std::memcpy(to, from, 4));
  if (size == 1) return void(std::memcpy(to, from, 1));
  std::memcpy(to, from, size);
}

// Writes a number as an element, if that takes no Python and NumPy would have nothing to say: it is
// a scalar of that dtype, or a Python number in its range.
bool TryPackElement(PyObject* number, DType dtype, void* element);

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

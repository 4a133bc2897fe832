// The NDArray type, as the rest of the binding sees it.
#pragma once

#include "mxlite/array.h"
#include "python/interpreter.h"

namespace mxlite::python {

struct NDArrayObject {
  PyObject base;
  PyObject* weak_references;
  PyObject* origin;  // Its place on the tape, which mxlite.autograd keeps; or null.
  int32_t device;    // The number in its `cpu(i)`. It tells Gluon which copy of a weight to use.
  Array array;
};

inline PyTypeObject* ndarray_type;

// Its subclass with NumPy's semantics. Python may subclass that once more, for another dialect's
// rules. The objects differ in nothing but their type.
inline PyTypeObject* np_type;

inline bool IsNpArray(PyObject* object) {
  return Py_IS_TYPE(object, np_type) || Py_TYPE(object)->tp_base == np_type;
}
// The type of a call's results, which was `so_far` before `operand` was seen: np's wins over nd's,
// and a subclass over np's.
inline PyTypeObject* ResultType(PyTypeObject* so_far, PyObject* operand) {
  return so_far->tp_base != np_type && IsNpArray(operand) ? Py_TYPE(operand) : so_far;
}
// Of one of those types, and so not sparse.
inline bool IsPlainArray(PyObject* object) {
  return Py_IS_TYPE(object, ndarray_type) || IsNpArray(object);
}
inline bool IsNDArray(PyObject* object) {
  return IsPlainArray(object) || PyType_IsSubtype(Py_TYPE(object), ndarray_type);
}
inline Array& ArrayOf(PyObject* object) { return reinterpret_cast<NDArrayObject*>(object)->array; }
inline int32_t& DeviceOf(PyObject* object) {
  return reinterpret_cast<NDArrayObject*>(object)->device;
}
// For an array that is known to be inside one.
inline PyObject* ObjectOf(const Array& array) {
  const char* address = reinterpret_cast<const char*>(&array) - offsetof(NDArrayObject, array);
  return reinterpret_cast<PyObject*>(const_cast<char*>(address));
}

// Its array has no backing yet.
py::object NewNDArray(PyTypeObject* plain_type = ndarray_type);
// Likewise, of the class that arrays in `layout` have.
py::object NewNDArray(const Layout* layout);
py::object Wrap(const Array& array);
// Returns the same values and place on the tape in an object of `plain_type`. It reuses an object
// that nobody else holds, and leaves a sparse one as it is.
py::object Retyped(py::object array, PyTypeObject* plain_type);

// Its values are uninitialised.
inline Array NewDense(const Dims& shape, DType dtype) {
  const Spec spec{shape, dtype, nullptr, {}};
  return ArrayOn(Buffer::Allocate(spec.bytes()), spec);
}
// Likewise, in an array that has no backing yet. It spares the copies of a shape.
inline void MakeDenseIn(Array& array, const Dims& shape, DType dtype) {
  array.backing = new Backing;
  array.backing->buffer = Buffer::Allocate(Product(shape) * SizeOf(dtype));
  array.shape = shape;
  array.dtype = dtype;
}
Array DenseCopy(const Array& array);
// Likewise, of a strided array. The copy may wait, so that its readers look at the view instead.
Array CopyOfView(const Array& view);

// Swaps a dense buffer in for an opaque one.
void MakeDense(const Array& array);
bool IsWritable(const Array& array);
void CheckWritable(const Array& array);

// Each part of the type adds its slots to the list.
using Slots = std::vector<PyType_Slot>;
void AddArithmeticSlots(Slots& slots);
void AddIndexingSlots(Slots& slots);
PyObject* Reshape(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords);
PyObject* View(PyObject* self, PyObject* shape);
// And for np's.
void AddUfuncSlots(Slots& slots);
void AddNpIndexingSlots(Slots& slots);
void AddNpIterationSlots(Slots& slots);
PyObject* NpReshape(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords);
PyObject* NpRavel(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords);
PyObject* NpTransposed(PyObject* self, void*);

void BindNDArray(py::module_ module);

}  // namespace mxlite::python

// Exchange with NumPy.
#pragma once

#include "mxlite/array.h"
#include "python/interpreter.h"

namespace mxlite::python {

py::object ScalarType(DType dtype);
bool IsNumPyArray(PyObject* object);
// A Python or NumPy bool, integer or float.
bool IsRealNumber(PyObject* object);
bool IsNumPyInteger(PyObject* object);
// Writes a number as an element, with NumPy's checks of its range.
void PackScalar(PyObject* number, DType dtype, void* element);

// An empty array that keeps `buffer` alive. It is cheaper than a capsule.
py::object Holding(Buffer* buffer);
// A NumPy array on `data`, which `owner` keeps alive.
py::object NewView(const Spec& spec, const void* data, bool writable, py::object owner);
// A shared array on the memory of NumPy's `values`, which `spec` describes.
Array Borrow(py::handle values, const Spec& spec);

py::object CopyToNumPy(const Array& array);
// A view. The backing counts as shared for as long as it, or any view of it, lives.
py::object ExportToNumPy(const Array& array);

void BindNumPy(py::module_ module);

}  // namespace mxlite::python

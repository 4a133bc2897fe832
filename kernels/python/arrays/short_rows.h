// Calls on short rows, whose length may be new each time. One decision serves every length.
//
// A row is a contiguous array, or a strided one with one axis. Each function runs the very loop
// that the call's route would, and adds the same to the counters. It declines whatever needs more:
// other kernels, waiting work, the tape, a profile, a check, and every error.
#pragma once

#include "python/arrays/ndarray.h"
#include "python/dispatch/dispatcher.h"

namespace mxlite::python {

// Of a pointwise operator on floats. The operands are in the signature's order, and are arrays of
// `type`, NumPy's scalars, or as `second` a Python number. `second`, `out` and the result may be
// null.
py::object TryRowFunction(const Signature& signature, PyTypeObject* type, PyObject* first,
                          PyObject* second, PyObject* out);
// Of two np vectors.
py::object TryRowProduct(const Signature& signature, PyObject* left, PyObject* right);

// The destination is writable.
bool TryRowCopy(const Array& source, Array& destination);
// `element` has the destination's dtype. `signature` is of the operator that would fill it.
bool TryRowFill(const Signature& signature, const void* element, Array& destination);

void BindShortRows(py::module_ module);

}  // namespace mxlite::python

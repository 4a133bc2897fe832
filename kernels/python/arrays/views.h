// What indexing and reshaping share. It is inline, as both are among the cheapest calls.
#pragma once

#include "python/arrays/ndarray.h"
#include "python/arrays/small.h"
#include "python/dispatch/tape.h"
#include "python/regions/deferral.h"

namespace mxlite::python {

// Where the two array types differ.
enum class Dialect { kNd, kNp };

inline int64_t ToInteger(PyObject* item) {
  if (PyLong_CheckExact(item)) {
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(item, &overflow);
    if (!overflow) return value;
  }
  const Py_ssize_t clipped = PyNumber_AsSsize_t(item, nullptr);
  if (clipped == -1 && PyErr_Occurred()) throw py::error_already_set();
  return clipped;
}

// From here on the backing has arrays of other shapes, so no layout can describe it.
inline void Pin(const Array& array) {
  if (array.backing->layout) MakeDenseLater(array);
  if (array.backing->layout) MakeDense(array);
  array.backing->pinned = true;
}

// Gives `result` the backing of `array`, from `offset` bytes on. A view that rearranges a small
// array looks into a decoded copy.
inline PyObject* FinishView(py::object result, const Array& array, int64_t offset) {
  Array& view = ArrayOf(result.ptr());
  if (!IsSmall(array)) [[likely]] {
    Pin(array);
  } else if (view.shape != array.shape || !view.strides.empty()) {
    return FinishView(std::move(result), Decoded(array), offset);
  }
  view.backing = array.backing;
  view.offset = array.offset + offset;
  view.dtype = array.dtype;
  view.is_read_only_view = array.is_read_only_view;
  return result.release().ptr();
}

inline bool IsRecorded(PyObject* self) { return HasOrigin(self) && IsRecording(); }

}  // namespace mxlite::python

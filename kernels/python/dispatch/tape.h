// The core's share of autograd: telling mxlite.autograd of calls, and keeping arrays for it.
#pragma once

#include "python/arrays/ndarray.h"
#include "python/dispatch/attribute_key.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// mxlite/autograd/_tape.py sets these and says what each does.
struct TapeHooks {
  py::handle record_call, record_write, record_view, record_assignment;
};

inline TapeHooks tape_hooks;

// Whether an object is an NDArray that has, or once had, a place on the tape.
inline bool HasOrigin(PyObject* object) {
  return IsNDArray(object) && reinterpret_cast<NDArrayObject*>(object)->origin;
}

// Whether a call by a user involves such an array.
bool TouchesTape(const Invocation& invocation);

// Returns `view`, after recording that `key`, or if null a reshape, made it from `base`.
inline PyObject* RecordedView(PyObject* base, PyObject* key, PyObject* view) {
  DeviceOf(view) = DeviceOf(base);
  if (!reinterpret_cast<NDArrayObject*>(base)->origin || !IsRecording()) [[likely]] {
    return view;
  }
  py::object held = py::reinterpret_steal<py::object>(view);
  tape_hooks.record_view(py::handle(base), key ? py::make_tuple(py::handle(key)) : py::tuple(),
                         held);
  return held.release().ptr();
}

bool IsSaved(const Backing& backing);
// Gives the tape its own copy of what it has saved of `backing`, which is about to be shared.
void DetachSaved(const Backing& backing);

void BindTape(py::module_ module);

}  // namespace mxlite::python

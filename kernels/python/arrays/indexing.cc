// Basic indexing and assignment. Everything else goes to methods in Python.
#include "python/arrays/error_state.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/numpy.h"
#include "python/arrays/scalar.h"
#include "python/arrays/selection.h"
#include "python/arrays/short_rows.h"
#include "python/arrays/views.h"
#include "python/dispatch/dispatcher.h"
#include "python/dispatch/tape.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

bool IsInteger(PyObject* item) { return PyLong_CheckExact(item) || IsNumPyInteger(item); }

bool IsBound(PyObject* bound) {
  return bound == Py_None || PyLong_CheckExact(bound) || PyIndex_Check(bound);
}

bool IsBasicSlice(PyObject* item) {
  if (!PySlice_Check(item)) return false;
  const auto* slice = reinterpret_cast<PySliceObject*>(item);
  return IsBound(slice->start) && IsBound(slice->stop) && IsBound(slice->step);
}

[[noreturn]] void RefuseKey(const Array& array, const std::string& why) {
  throw Error(ErrorKind::kIndex, "indexing shape " + ToString(array.shape) + ": " + why);
}

int64_t Position(const Array& array, size_t axis, PyObject* item) {
  const int64_t index = ToInteger(item), extent = array.shape[axis];
  if (index < -extent || index >= extent) [[unlikely]] {
    RefuseKey(array, "index " + std::string(py::str(item)) + " is out of range for axis " +
                         std::to_string(axis) + " of size " + std::to_string(extent));
  }
  return index < 0 ? index + extent : index;
}

struct Range {
  Py_ssize_t start, stop, step, count;
};

Range Clip(const Array& array, size_t axis, PyObject* item, Dialect dialect) {
  Range range;
  if (const auto* slice = reinterpret_cast<PySliceObject*>(item); slice->step == Py_None) {
    range.start = slice->start == Py_None ? 0 : ToInteger(slice->start);
    range.stop = slice->stop == Py_None ? PY_SSIZE_T_MAX : ToInteger(slice->stop);
    range.step = 1;
  } else if (PySlice_Unpack(item, &range.start, &range.stop, &range.step) < 0) {
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) throw py::error_already_set();
    PyErr_Clear();
    RefuseKey(array, "the slice of axis " + std::to_string(axis) + " has a step of 0");
  }
  range.count = PySlice_AdjustIndices(array.shape[axis], &range.start, &range.stop, range.step);
  if (dialect == Dialect::kNd && range.step > 0 && range.start > range.stop) {
    RefuseKey(array, "the slice of axis " + std::to_string(axis) + " begins at " +
                         std::to_string(range.start) + ", after its end at " +
                         std::to_string(range.stop));
  }
  if (range.count == 0) range.start = 0;
  if (range.count <= 1) range.step = 1;
  return range;
}

std::span<PyObject* const> ItemsOf(PyObject* const& key) {
  if (!PyTuple_CheckExact(key)) return {&key, 1};
  return {&PyTuple_GET_ITEM(key, 0), static_cast<size_t>(PyTuple_GET_SIZE(key))};
}

// The element that a key of the usual integers names, if its value is at hand. Otherwise null.
[[gnu::always_inline]] inline std::byte* FindElement(const Array& array, PyObject* key) {
  const std::span<PyObject* const> items = ItemsOf(key);
  if (items.size() != array.shape.size() || array.backing->pending || array.backing->layout) {
    return nullptr;
  }
  int64_t offset = 0;
  for (size_t axis = 0; axis < items.size(); ++axis) {
    PyObject* item = items[axis];
    int64_t index;
    if (PyLong_CheckExact(item)) {
      index = ToInteger(item);
    } else if (IsScalar(item) && ScalarOf(item).dtype == DType::kInt64) {
      std::memcpy(&index, ValueOfScalar(item), sizeof index);
    } else if (int32_t narrow; IsScalar(item) && ScalarOf(item).dtype == DType::kInt32) {
      std::memcpy(&narrow, ValueOfScalar(item), sizeof narrow);
      index = narrow;
    } else {
      return nullptr;
    }
    const int64_t extent = array.shape[axis];
    if (index < -extent || index >= extent) return nullptr;
    const int64_t position = index < 0 ? index + extent : index;
    offset = array.strides.empty() ? offset * extent + position
                                   : offset + position * array.strides[axis];
  }
  return array.data() + offset * SizeOf(array.dtype);
}

// Points `view` at what `key` selects of the array's dense form. False if the key is not basic.
bool Select(const Array& array, PyObject* key, Array& view, Dialect dialect = Dialect::kNd) {
  const std::span<PyObject* const> items = ItemsOf(key);
  size_t indexed = 0, ellipses = 0;
  for (PyObject* item : items) {
    if (IsBasicSlice(item) || IsInteger(item)) {
      ++indexed;
    } else if (item == Py_Ellipsis) {
      ++ellipses;
    } else if (item != Py_None) {
      return false;
    }
  }
  const size_t rank = array.shape.size();
  if (indexed > rank) RefuseKey(array, std::to_string(indexed) + " indices are too many");
  if (ellipses > 1) RefuseKey(array, "an index can have only one ellipsis");

  const Dims strides = array.strides.empty() ? ContiguousStrides(array.shape) : array.strides;
  const auto keep = [&](int64_t extent, int64_t stride) {
    view.shape.push_back(extent);
    view.strides.push_back(stride);
  };
  int64_t offset = 0;
  size_t axis = 0;
  for (PyObject* item : items) {
    if (item == Py_None) {
      keep(1, 0);
    } else if (item == Py_Ellipsis) {
      for (size_t end = axis + rank - indexed; axis < end; ++axis) {
        keep(array.shape[axis], strides[axis]);
      }
    } else if (PySlice_Check(item)) {
      const Range range = Clip(array, axis, item, dialect);
      offset += range.start * strides[axis];
      keep(range.count, range.step * strides[axis++]);
    } else {
      offset += Position(array, axis, item) * strides[axis];
      ++axis;
    }
  }
  for (; axis < rank; ++axis) keep(array.shape[axis], strides[axis]);
  if (view.shape.empty() && dialect == Dialect::kNd) keep(1, 1);  // nd has no 0-d results.
  if (view.shape.size() > kMaxRank) CheckShape(view.shape, 1);
  if (IsContiguous(view.shape, view.strides)) view.strides.clear();
  view.backing = array.backing;
  view.offset = array.offset + offset * SizeOf(array.dtype);
  view.dtype = array.dtype;
  view.is_read_only_view = array.is_read_only_view;
  return true;
}

// The commonest index skips the general walk.
PyObject* Row(const Array& array, PyObject* index, PyTypeObject* type = ndarray_type) {
  const int64_t position = Position(array, 0, index);
  py::object result = NewNDArray(type);
  Dims& shape = ArrayOf(result.ptr()).shape;
  shape.append(array.shape.begin() + 1, array.shape.end());
  if (shape.empty()) shape.push_back(1);
  return FinishView(std::move(result), array, position * Product(shape) * SizeOf(array.dtype));
}

PyObject* GetOfSmall(PyObject* self, PyObject* key) {
  static PyObject* const name = PyUnicode_InternFromString("_get_of_small");
  return PyObject_CallMethodOneArg(self, name, key);
}

// How often this thread has indexed rows, so that `AssignsRow` can tell writes with no read
// between.
thread_local uint64_t rows_read = 0;

PyObject* GetItem(PyObject* self, PyObject* key) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    if (IsSmall(array)) [[unlikely]]
      return GetOfSmall(self, key);
    ++rows_read;
    if (PyLong_CheckExact(key) && array.strides.empty() && !array.shape.empty()) {
      return RecordedView(self, key, Row(array, key));
    }
    py::object result = NewNDArray();
    Array& view = ArrayOf(result.ptr());
    if (const std::byte* element = FindElement(array, key)) {
      view.shape.push_back(1);
      return RecordedView(self, key, FinishView(std::move(result), array, element - array.data()));
    }
    if (!Select(array, key, view)) return PyObject_CallMethod(self, "_get_advanced", "(O)", key);
    Pin(array);
    if (view.strides.empty()) return RecordedView(self, key, result.release().ptr());
    // As in MXNet, only contiguous memory is shared.
    view = CopyOfView(view);
    return RecordedView(self, key, result.release().ptr());
  });
}

// Stretching makes a view, and an array whose layout has a Python type of its own has none.
bool CanStretch(const Array& value, const Dims& shape) {
  return value.shape == shape || !value.backing->layout || !value.backing->layout->host_type();
}

// Stretches `value` to `shape` by NumPy's rule for assignment.
Array Broadcast(const Array& value, const Dims& shape) {
  Array stretched = value;
  if (value.shape == shape) return stretched;
  if (IsSmall(value)) return Broadcast(Decoded(value), shape);
  const Dims strides = value.strides.empty() ? ContiguousStrides(value.shape) : value.strides;
  stretched.shape = shape;
  stretched.strides = Dims(shape.size(), 0);
  for (size_t back = 1; back <= value.shape.size(); ++back) {
    const size_t axis = value.shape.size() - back;
    if (value.shape[axis] == 1) continue;
    if (back > shape.size() || value.shape[axis] != shape[shape.size() - back]) {
      throw Error(ErrorKind::kValue, "assignment: the value has shape " + ToString(value.shape) +
                                         ", which does not broadcast to " + ToString(shape));
    }
    stretched.strides[shape.size() - back] = strides[axis];
  }
  if (IsContiguous(shape, stretched.strides)) stretched.strides.clear();
  Pin(value);
  return stretched;
}

void Fill(Array& destination, PyObject* number) {
  static KnownOperator full("_full");
  alignas(8) std::byte element[sizeof(ScalarObject::value)];
  if (TryPackElement(number, destination.dtype, element) &&
      TryRowFill(full.signature(), element, destination))
    return;
  const py::object shape = FromDims(destination.shape), dtype = ScalarType(destination.dtype);
  Invocation invocation(full.signature());
  invocation.Set("shape", shape.ptr());
  invocation.Set("dtype", dtype.ptr());
  invocation.Set("value", number);
  invocation.destinations.push_back(&destination);
  Dispatch(invocation);
}

// Refuses an assignment that cannot be, and serves one that concerns the tape. False for others.
bool AssignsOnTape(PyObject* self, PyObject* key, PyObject* value) {
  if (!value) throw Error(ErrorKind::kType, "the elements of an NDArray cannot be deleted");
  CheckWritable(ArrayOf(self));
  return (HasOrigin(self) || HasOrigin(value)) && IsRecording() &&
         tape_hooks.record_assignment(py::handle(self), py::handle(key), py::handle(value))
             .cast<bool>();
}

bool IsSameView(const Array& a, const Array& b) {
  return a.backing == b.backing && a.offset == b.offset && a.shape == b.shape &&
         a.strides == b.strides && a.dtype == b.dtype;
}

void Assign(Array& view, const Array& value) {
  // `x[1:] += y` ends by assigning the view to itself.
  if (!IsSameView(value, view) && !TryRowCopy(value, view))
    host::Copy(Broadcast(value, view.shape), view);
}

// Serves `x[i] = x[j]`, which may be half of a swap. See mxlite/nd/_row_swaps.py.
bool AssignsRow(PyObject* self, PyObject* key, Array& row, PyObject* value) {
  if (!PyLong_CheckExact(key) || !IsNDArray(value)) return false;
  const Array& other = ArrayOf(value);
  if (other.backing != row.backing || other.offset == row.offset || other.shape != row.shape) {
    return false;
  }
  const py::object source = py::handle(self).attr("_row_to_assign")(
      Wrap(row), py::handle(value), row.offset, other.offset, rows_read);
  Assign(row, ArrayOf(source.ptr()));
  return true;
}

int SetItem(PyObject* self, PyObject* key, PyObject* value) {
  return Guarded<-1>([&]() -> int {
    if (value && IsScalarWithOrigin(value)) return SetItem(self, key, AsOperand(value).ptr());
    if (AssignsOnTape(self, key, value)) return 0;
    const Array& array = ArrayOf(self);
    Array view;
    if (!Select(array, key, view)) {
      Checked(PyObject_CallMethod(self, "_set_advanced", "OO", key, value));
      return 0;
    }
    if (view.shape != array.shape || view.strides != array.strides) Pin(array);
    if (AssignsRow(self, key, view, value)) return 0;
    if (IsRealNumber(value)) {
      Fill(view, value);
      return 0;
    }
    const py::object held = IsNDArray(value) && CanStretch(ArrayOf(value), view.shape)
                                ? py::reinterpret_borrow<py::object>(value)
                                : py::handle(self).attr("_as_value")(py::handle(value));
    Assign(view, ArrayOf(held.ptr()));
    return 0;
  });
}

bool HasEllipsis(PyObject* key) { return std::ranges::count(ItemsOf(key), Py_Ellipsis); }

PyObject* NpGetItem(PyObject* self, PyObject* key) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    if (IsSmall(array)) [[unlikely]]
      return GetOfSmall(self, key);
    const bool is_recorded = IsRecorded(self);
    if (PyLong_CheckExact(key) && array.shape.size() > 1) {
      ++rows_read;
      if (array.strides.empty()) return RecordedView(self, key, Row(array, key, Py_TYPE(self)));
    }
    if (Py_IS_TYPE(self, np_type) && !is_recorded) {
      if (const std::byte* element = FindElement(array, key)) {
        return NewScalar(array.dtype, element, DeviceOf(self)).release().ptr();
      }
    }
    py::object result = NewNDArray(Py_TYPE(self));
    Array& view = ArrayOf(result.ptr());
    if (!Select(array, key, view, Dialect::kNp)) {
      if (py::object selected = TryGetSelection(self, key)) return selected.release().ptr();
      static PyObject* const name = PyUnicode_InternFromString("_get_by_numpy");
      return PyObject_CallMethodOneArg(self, name, key);
    }
    const bool is_element = view.shape.empty() && !HasEllipsis(key);
    if (!is_element) {
      Pin(array);
    } else {
      if (array.backing->layout) Pin(array);
      BeforeRead(*array.backing, "it was read");
      if (Py_IS_TYPE(self, np_type) && !is_recorded) {
        return NewScalar(array.dtype, view.data(), DeviceOf(self)).release().ptr();
      }
      // A subclass's element is a copy too, or `x[0], x[1] = x[1], x[0]` would lose a value.
      const Array element = NewDense({}, array.dtype);
      std::memcpy(element.data(), view.data(), SizeOf(array.dtype));
      view = element;
    }
    result = Checked(RecordedView(self, key, result.release().ptr()));
    if (is_element && Py_IS_TYPE(self, np_type)) result = AsScalar(std::move(result));
    return result.release().ptr();
  });
}

bool TrySetElement(PyObject* self, PyObject* key, PyObject* value) {
  const Array& array = ArrayOf(self);
  std::byte* element = FindElement(array, key);
  if (!element || array.backing->pending_readers || IsRecorded(self) || !IsWritable(array) ||
      !TryPackElement(value, array.dtype, element)) {
    return false;
  }
  array.backing->MarkWritten();
  return true;
}

int NpSetItem(PyObject* self, PyObject* key, PyObject* value) {
  return Guarded<-1>([&]() -> int {
    if (value && IsScalarWithOrigin(value)) return NpSetItem(self, key, AsOperand(value).ptr());
    if (value && TrySetElement(self, key, value)) return 0;
    if (AssignsOnTape(self, key, value)) return 0;
    const Array& array = ArrayOf(self);
    const bool is_number = !IsPlainArray(value) && (IsScalar(value) || IsRealNumber(value));
    Array view;
    // Only NumPy's casts report overflow and invalid values.
    const bool is_array =
        IsNDArray(value) && (ArrayOf(value).dtype == array.dtype || !ReportsErrors());
    if (!(is_number || is_array) || !Select(array, key, view, Dialect::kNp)) {
      if (TrySetSelection(self, key, value)) return 0;
      static PyObject* const name = PyUnicode_InternFromString("_set_by_numpy");
      PyObject* const args[] = {self, key, value};
      Checked(PyObject_VectorcallMethod(name, args, std::size(args), nullptr));
      return 0;
    }
    if (view.shape != array.shape || view.strides != array.strides) Pin(array);
    if (!is_number) {
      if (!AssignsRow(self, key, view, value)) Assign(view, ArrayOf(value));
      return 0;
    }
    Array number;
    MakeDenseIn(number, {}, array.dtype);
    if (!TryPackElement(value, array.dtype, number.data())) {
      PackScalar(AsNumPyScalar(value).ptr(), array.dtype, number.data());
    }
    if (view.shape.empty()) {
      BeforeWrite(*view.backing, "an element was about to be overwritten");
      std::memcpy(view.data(), number.data(), SizeOf(array.dtype));
      view.backing->MarkWritten();
    } else {
      Assign(view, number);
    }
    return 0;
  });
}

Py_ssize_t Length(PyObject* self) {
  return Guarded<-1>([&] {
    const Dims& shape = ArrayOf(self).shape;
    if (shape.empty()) throw Error(ErrorKind::kType, "a 0-d array has no length");
    return static_cast<Py_ssize_t>(shape[0]);
  });
}

// With this, C code takes an array for a sequence. Without, pandas takes it for a number.
PyObject* NpItemAt(PyObject* self, Py_ssize_t index) {
  return Guarded([&] {
    // Python has added the length to a negative index already.
    if (index < 0) RefuseKey(ArrayOf(self), "an index is out of range for axis 0");
    return NpGetItem(self, py::int_(index).ptr());
  });
}

}  // namespace

void AddIndexingSlots(Slots& slots) {
  slots.push_back({Py_mp_subscript, reinterpret_cast<void*>(GetItem)});
  slots.push_back({Py_mp_ass_subscript, reinterpret_cast<void*>(SetItem)});
  slots.push_back({Py_mp_length, reinterpret_cast<void*>(Length)});
}

void AddNpIndexingSlots(Slots& slots) {
  slots.push_back({Py_mp_subscript, reinterpret_cast<void*>(NpGetItem)});
  slots.push_back({Py_mp_ass_subscript, reinterpret_cast<void*>(NpSetItem)});
  slots.push_back({Py_sq_item, reinterpret_cast<void*>(NpItemAt)});
  slots.push_back({Py_sq_length, reinterpret_cast<void*>(Length)});
}

}  // namespace mxlite::python

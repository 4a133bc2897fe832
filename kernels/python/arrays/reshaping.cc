// The commonest reshapes and transposes. Everything else goes to methods in Python.
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/scalar.h"
#include "python/arrays/views.h"
#include "python/dispatch/tape.h"

namespace mxlite::python {
namespace {

// Replaces the -1 among `shape`, if any, so that it holds `size` elements. False if none can.
bool Complete(std::span<int64_t> shape, int64_t size) {
  int64_t known = 1, *unknown = nullptr;
  for (int64_t& extent : shape) {
    if (extent == -1 && !unknown) {
      unknown = &extent;
    } else if (extent <= 0 || __builtin_mul_overflow(known, extent, &known)) {
      return false;
    }
  }
  if (unknown) *unknown = size / known;
  return unknown ? size % known == 0 : known == size;
}

// Reads nd's codes as the operator Reshape does. False for every error, which Python then words.
bool ResolveShape(const Dims& old_shape, std::span<PyObject* const> items, Dialect dialect,
                  Dims& shape) {
  if (!std::ranges::all_of(items, [](PyObject* item) { return PyLong_CheckExact(item); }))
    return false;
  const int64_t *old = old_shape.begin(), *end = old_shape.end();
  for (size_t index = 0; index < items.size(); ++index) {
    const int64_t code = ToInteger(items[index]);
    if (dialect == Dialect::kNp || code > 0 || code == -1) {
      shape.push_back(code);
      old += old != end;
    } else if (code == -2) {
      shape.append(std::exchange(old, end), end);
    } else if (code == 0 && old != end) {
      shape.push_back(*old++);
    } else if (code == -3 && end - old >= 2) {
      shape.push_back(old[0] * old[1]);
      old += 2;
    } else if (code == -4 && old != end && index + 2 < items.size()) {
      for (int part = 0; part < 2; ++part) shape.push_back(ToInteger(items[++index]));
      if (!Complete({shape.end() - 2, 2}, *old++)) return false;
    } else {
      return false;
    }
  }
  return !shape.empty() && shape.size() <= kMaxRank && Complete(shape, Product(old_shape));
}

// Whether a strided array cannot be viewed in `shape`, as an axis would span two that lie apart.
bool NeedsCopy(const Array& array, const Dims& shape) {
  int64_t run = 1, step = 0, covered = 1;
  auto wanted = shape.end();
  for (size_t axis = array.shape.size(); axis-- > 0;) {
    if (array.shape[axis] == 1) continue;
    if (run > 1 && array.strides[axis] != step) {
      while (covered < run) covered *= *--wanted;
      if (covered != run) return true;
    }
    run *= array.shape[axis], step = array.strides[axis] * array.shape[axis];
  }
  return false;
}

bool ReversesTwoAxes(std::span<PyObject* const> axes, bool is_default) {
  const auto is = [](PyObject* item, int64_t axis) {
    return PyLong_CheckExact(item) && ToInteger(item) == axis;
  };
  return is_default || (axes.size() == 2 && is(axes[0], 1) && is(axes[1], 0));
}

PyObject* Reshaped(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords,
                   Dialect dialect) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    std::span<PyObject* const> items(args, count);
    const bool is_named =
        count == 0 && keywords && PyTuple_GET_SIZE(keywords) == 1 &&
        PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "shape") == 0;
    if ((count == 1 || is_named) && PyTuple_CheckExact(args[0])) {
      items = {&PyTuple_GET_ITEM(args[0], 0), static_cast<size_t>(PyTuple_GET_SIZE(args[0]))};
    }
    py::object result = NewNDArray(dialect == Dialect::kNp ? Py_TYPE(self) : ndarray_type);
    Dims& shape = ArrayOf(result.ptr()).shape;
    if ((!keywords || is_named) && ResolveShape(array.shape, items, dialect, shape)) {
      if (array.strides.empty())
        return RecordedView(self, nullptr, FinishView(std::move(result), array, 0));
      if (array.backing->pending && !IsRecorded(self) && NeedsCopy(array, shape)) {
        return RecordedView(self, nullptr, FinishView(std::move(result), CopyOfView(array), 0));
      }
    }
    return PyObject_Vectorcall(py::object(py::handle(self).attr("_reshape")).ptr(), args, count,
                               keywords);
  });
}

}  // namespace

PyObject* Reshape(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return Reshaped(self, args, count, keywords, Dialect::kNd);
}

PyObject* NpReshape(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return Reshaped(self, args, count, keywords, Dialect::kNp);
}

PyObject* NpRavel(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    if (count > 0 || keywords || !array.strides.empty()) {
      return PyObject_Vectorcall(py::object(py::handle(self).attr("_ravel")).ptr(), args, count,
                                 keywords);
    }
    py::object result = NewNDArray(Py_TYPE(self));
    ArrayOf(result.ptr()).shape.push_back(Product(array.shape));
    return RecordedView(self, nullptr, FinishView(std::move(result), array, 0));
  });
}

PyObject* NpTranspose(PyObject* self, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    std::span<PyObject* const> items(args, count);
    if (count == 1 && PyTuple_CheckExact(args[0])) {
      items = {&PyTuple_GET_ITEM(args[0], 0), static_cast<size_t>(PyTuple_GET_SIZE(args[0]))};
    }
    const int64_t rank = std::ssize(array.shape);
    if (IsSmall(array) && rank == 2 && !keywords && ReversesTwoAxes(items, count == 0))
        [[unlikely]] {
      static KnownOperator transpose("transpose");  // It shares the bytes.
      Invocation invocation(transpose.signature());
      invocation.AddInput(array);
      invocation.is_users = true;
      return Dispatch(invocation).release().ptr();
    }
    const Dims strides = array.strides.empty() ? ContiguousStrides(array.shape) : array.strides;
    py::object result = NewNDArray(Py_TYPE(self));
    Array& view = ArrayOf(result.ptr());
    bool is_plain = !keywords && !IsRecorded(self) && (count == 0 || std::ssize(items) == rank);
    uint64_t seen = 0;
    for (int64_t place = 0; is_plain && place < rank; ++place) {
      const int64_t axis = count == 0                        ? rank - 1 - place
                           : PyLong_CheckExact(items[place]) ? ToInteger(items[place])
                                                             : -1;
      is_plain = axis >= 0 && axis < rank && !(seen >> axis & 1);
      if (!is_plain) break;
      seen |= uint64_t{1} << axis;
      view.shape.push_back(array.shape[axis]);
      view.strides.push_back(strides[axis]);
    }
    if (!is_plain) {
      return PyObject_Vectorcall(py::object(py::handle(self).attr("_transpose")).ptr(), args, count,
                                 keywords);
    }
    if (IsContiguous(view.shape, view.strides)) view.strides.clear();
    DeviceOf(result.ptr()) = DeviceOf(self);
    return FinishView(std::move(result), array, 0);
  });
}

PyObject* NpTransposed(PyObject* self, void*) { return NpTranspose(self, nullptr, 0, nullptr); }

PyObject* View(PyObject* self, PyObject* shape) {
  return Guarded([&] {
    const Array& array = ArrayOf(self);
    py::object result = NewNDArray(ResultType(ndarray_type, self));
    const Dims& dims = ArrayOf(result.ptr()).shape = ToDims(shape);
    CheckShape(dims, SizeOf(array.dtype));
    if (Product(dims) != Product(array.shape)) {
      throw Error(ErrorKind::kValue,
                  "shape " + ToString(array.shape) + " cannot be viewed as " + ToString(dims));
    }
    // Only np makes strided arrays, and it too copies those that it cannot reshape in place.
    const Array source = array.strides.empty() ? array : DenseCopy(array);
    py::object view =
        Checked(RecordedView(self, nullptr, FinishView(std::move(result), source, 0)));
    // np's reductions end here, and in its own type a result without axes is a scalar.
    return (Py_IS_TYPE(self, np_type) ? AsScalar(std::move(view)) : std::move(view))
        .release()
        .ptr();
  });
}

}  // namespace mxlite::python

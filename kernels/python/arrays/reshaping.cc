// The commonest reshapes and transposes. Everything else goes to methods in Python.
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/scalar.h"
#include "python/arrays/views.h"
#include "python/dispatch/tape.h"

namespace mxlite::python {
namespace {

// Handles sizes, one -1 and nd's 0. False for every other code, and for every error.
bool ResolveShape(const Dims& old_shape, std::span<PyObject* const> items, Dialect dialect,
                  Dims& shape) {
  if (items.empty() || items.size() > kMaxRank) return false;
  int64_t known = 1;
  size_t unknown = kMaxRank;
  for (PyObject* item : items) {
    if (!PyLong_CheckExact(item)) return false;
    int64_t extent = ToInteger(item);
    if (extent == 0 && dialect == Dialect::kNd && shape.size() < old_shape.size())
      extent = old_shape[shape.size()];
    if (extent == -1 && unknown == kMaxRank) {
      unknown = shape.size();
    } else if (extent <= 0 || __builtin_mul_overflow(known, extent, &known)) {
      return false;
    }
    shape.push_back(extent);
  }
  const int64_t size = Product(old_shape);
  if (unknown == kMaxRank) return size == known;
  shape[unknown] = size / known;
  return shape[unknown] * known == size;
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
    if ((!keywords || is_named) && array.strides.empty() &&
        ResolveShape(array.shape, items, dialect, ArrayOf(result.ptr()).shape)) {
      return RecordedView(self, nullptr, FinishView(std::move(result), array, 0));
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

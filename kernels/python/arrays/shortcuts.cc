// Small new arrays, NumPy's own loops on short arrays, and views that reverse all axes.
#include "python/arrays/shortcuts.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/arrays/views.h"

namespace mxlite::python {
namespace {

using Positionals = std::span<PyObject* const>;

// Beyond it a delegate's cost does not show, and NumPy releases the GIL and gets zeros lazily.
constexpr int64_t kMostShortcutElements = 1 << 15;

bool ReadPlainInteger(PyObject* object, int64_t& value) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return !overflow;
}

bool IsShortAndDense(PyObject* object) {
  return Py_IS_TYPE(object, np_type) && ArrayOf(object).strides.empty() &&
         Product(ArrayOf(object).shape) <= kMostShortcutElements;
}

bool ReadShortShape(PyObject* object, Dims& shape) {
  const Positionals extents = PyTuple_CheckExact(object) ? Positionals(&PyTuple_GET_ITEM(object, 0),
                                                                       PyTuple_GET_SIZE(object))
                                                         : Positionals(&object, 1);
  int64_t size = 1;
  for (PyObject* item : extents) {
    int64_t extent;
    if (!ReadPlainInteger(item, extent) || extent < 1 || extent > kMostShortcutElements ||
        (size *= extent) > kMostShortcutElements) {
      return false;
    }
    shape.push_back(extent);
  }
  return shape.size() <= kMaxRank;
}

// Reads a `dtype` that may follow the first `required` arguments. False if anything else does.
bool ReadLastDType(Positionals args, PyObject* keywords, size_t required, DType& dtype) {
  const size_t total = args.size() + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
  if (args.size() < required || total > required + 1) return false;
  if (total == required) return true;
  if (total > args.size() &&
      PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "dtype") != 0) {
    return false;
  }
  PyArray_Descr* found = nullptr;
  if (!PyArray_DescrConverter2(args.data()[required], &found)) throw py::error_already_set();
  if (!found) return true;
  const auto held = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(found));
  if (!CanHold(found->type_num) || !PyDataType_ISNOTSWAPPED(found)) return false;
  dtype = ToDType(held);
  return true;
}

py::object NewUnset(const Dims& shape, DType dtype) {
  py::object result = NewNDArray(np_type);
  Array& array = ArrayOf(result.ptr());
  array.shape = shape, array.dtype = dtype;
  array.backing = new Backing;
  array.backing->buffer = Buffer::Allocate(Product(shape) * SizeOf(dtype));
  return result;
}

template <class Element>
Element* ElementsOf(const py::object& array) {
  return reinterpret_cast<Element*>(ArrayOf(array.ptr()).data());
}

enum class Filling { kNothing, kZeros, kOnes, kGivenNumber };

// `empty`, `zeros`, `ones` and `full`, of a shape or like an array.
template <Filling kFilling, bool kIsLike>
py::object NewFilled(Positionals args, PyObject* keywords) {
  constexpr size_t kRequired = kFilling == Filling::kGivenNumber ? 2 : 1;
  if (args.size() < kRequired) return {};
  Dims shape;
  DType dtype = DType::kFloat64;
  if constexpr (kIsLike) {
    if (!IsShortAndDense(args[0])) return {};
    shape = ArrayOf(args[0]).shape, dtype = ArrayOf(args[0]).dtype;
  } else if (!ReadShortShape(args[0], shape)) {
    return {};
  }
  if (!ReadLastDType(args, keywords, kRequired, dtype)) return {};
  if constexpr (kFilling == Filling::kGivenNumber) {
    // Integers have their own rules for numbers out of range, and `full` takes its dtype from one.
    const bool is_plain = PyFloat_CheckExact(args[1]) || (kIsLike && PyLong_CheckExact(args[1]));
    if (!is_plain || dtype < DType::kFloat16) return {};
  }
  py::object result = NewUnset(shape, dtype);
  std::byte* data = ElementsOf<std::byte>(result);
  const int64_t bytes = Product(shape) * SizeOf(dtype);
  if constexpr (kFilling == Filling::kZeros) {
    std::memset(data, 0, bytes);
  } else if (kFilling != Filling::kNothing && bytes > 0) {
    PackScalar(kFilling == Filling::kOnes ? py::int_(1).ptr() : args[kRequired - 1], dtype, data);
    for (int64_t done = SizeOf(dtype); done < bytes; done *= 2) {
      std::memcpy(data + done, data, std::min(done, bytes - done));
    }
  }
  return result;
}

py::object NewIntegerRange(Positionals args, PyObject* keywords) {
  if (keywords || args.empty() || args.size() > 3) return {};
  int64_t bounds[] = {0, 0, 1};
  int64_t* next = bounds + (args.size() == 1);
  for (PyObject* argument : args) {
    if (!ReadPlainInteger(argument, *next) || !std::in_range<int32_t>(*next++)) return {};
  }
  const auto [start, stop, step] = bounds;
  const int64_t count = step == 0 ? 0 : (stop - start + step - (step > 0 ? 1 : -1)) / step;
  if (count < 1 || count > kMostShortcutElements) return {};
  py::object result = NewUnset(Dims(1, count), DType::kInt64);
  int64_t* values = ElementsOf<int64_t>(result);
  for (int64_t index = 0; index < count; ++index) values[index] = start + index * step;
  return result;
}

// `array` of a list that holds only floats, or only integers.
py::object NewFromNumbers(Positionals args, PyObject* keywords) {
  if (keywords || args.size() != 1) return {};
  if (!PyList_CheckExact(args[0]) && !PyTuple_CheckExact(args[0])) return {};
  const int64_t count = PySequence_Fast_GET_SIZE(args[0]);
  if (count == 0) return {};
  const bool are_floats = PyFloat_CheckExact(PySequence_Fast_GET_ITEM(args[0], 0));
  if (!are_floats && !PyLong_CheckExact(PySequence_Fast_GET_ITEM(args[0], 0))) return {};
  py::object result = NewUnset(Dims(1, count), are_floats ? DType::kFloat64 : DType::kInt64);
  if (PySequence_Fast_GET_SIZE(args[0]) != count) return {};  // A collection has run Python.
  for (int64_t index = 0; index < count; ++index) {
    PyObject* item = PySequence_Fast_GET_ITEM(args[0], index);
    if (are_floats && PyFloat_CheckExact(item)) {
      ElementsOf<double>(result)[index] = PyFloat_AS_DOUBLE(item);
    } else if (are_floats || !ReadPlainInteger(item, ElementsOf<int64_t>(result)[index])) {
      return {};
    }
  }
  return result;
}

// Null unless the one argument is a short array whose elements are ready to be read in C order.
const Array* LoneReadyArray(Positionals args, PyObject* keywords) {
  if (keywords || args.size() != 1 || !IsShortAndDense(args[0])) return nullptr;
  const Array& array = ArrayOf(args[0]);
  const bool is_ready = !array.backing->pending && !array.backing->layout;
  return is_ready && Product(array.shape) > 0 ? &array : nullptr;
}

const PyArray_ArrFuncs& LoopsOf(DType dtype) {
  return *PyDataType_GetArrFuncs(reinterpret_cast<PyArray_Descr*>(FromDType(dtype).ptr()));
}

// `argmax` and `argmin`.
template <PyArray_ArgFunc* PyArray_ArrFuncs::* kLoop>
py::object PlaceOfExtreme(Positionals args, PyObject* keywords) {
  const Array* array = LoneReadyArray(args, keywords);
  if (!array) return {};
  npy_intp place;
  (LoopsOf(array->dtype).*kLoop)(array->data(), Product(array->shape), &place, nullptr);
  return NewScalar(DType::kInt64, &place);
}

py::object NormOfDoubles(Positionals args, PyObject* keywords) {
  const Array* array = LoneReadyArray(args, keywords);
  if (!array || array->dtype != DType::kFloat64) return {};
  double square;
  LoopsOf(array->dtype)
      .dotfunc(array->data(), sizeof(double), array->data(), sizeof(double), &square,
               Product(array->shape), nullptr);
  // Otherwise squares may have been out of range, and mxlite/np/_carrying.py takes a wider dtype.
  if (!(square > 1e-240 && std::isfinite(square))) return {};
  const double norm = std::sqrt(square);
  return NewScalar(DType::kFloat64, &norm);
}

py::object SortedCopy(Positionals args, PyObject* keywords) {
  const Array* array = LoneReadyArray(args, keywords);
  if (!array || array->shape.empty()) return {};
  Array sorted = NewDense(array->shape, array->dtype);
  std::memcpy(sorted.data(), array->data(), Product(sorted.shape) * SizeOf(sorted.dtype));
  py::object result = NewNDArray(np_type);
  ArrayOf(result.ptr()) = sorted;
  const py::object view = NewView(sorted.spec(), sorted.data(), true, result);
  if (PyArray_Sort(AsArray(view), -1, NPY_QUICKSORT) < 0) throw py::error_already_set();
  return result;
}

bool IsLoneArrayWithAxes(Positionals args, PyObject* keywords) {
  return !keywords && args.size() == 1 && Py_IS_TYPE(args[0], np_type) && !HasOrigin(args[0]) &&
         !ArrayOf(args[0]).shape.empty() && Product(ArrayOf(args[0]).shape) > 0;
}

py::object WithAxesReversed(Positionals args, PyObject* keywords) {
  return IsLoneArrayWithAxes(args, keywords) ? Checked(NpTransposed(args[0], nullptr))
                                             : py::object();
}

py::object WithElementsReversed(Positionals args, PyObject* keywords) {
  if (!IsLoneArrayWithAxes(args, keywords)) return {};
  const Array& array = ArrayOf(args[0]);
  py::object result = NewNDArray(np_type);
  Array& view = ArrayOf(result.ptr());
  view.shape = array.shape;
  view.strides = array.strides.empty() ? ContiguousStrides(array.shape) : array.strides;
  int64_t last = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    last += (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  }
  if (IsContiguous(view.shape, view.strides)) view.strides.clear();
  return Checked(FinishView(std::move(result), array, last * SizeOf(array.dtype)));
}

constexpr std::pair<std::string_view, Shortcut> kShortcuts[] = {
    {"empty", NewFilled<Filling::kNothing, false>},
    {"zeros", NewFilled<Filling::kZeros, false>},
    {"ones", NewFilled<Filling::kOnes, false>},
    {"full", NewFilled<Filling::kGivenNumber, false>},
    {"empty_like", NewFilled<Filling::kNothing, true>},
    {"zeros_like", NewFilled<Filling::kZeros, true>},
    {"ones_like", NewFilled<Filling::kOnes, true>},
    {"full_like", NewFilled<Filling::kGivenNumber, true>},
    {"arange", NewIntegerRange},
    {"array", NewFromNumbers},
    {"argmax", PlaceOfExtreme<&PyArray_ArrFuncs::argmax>},
    {"argmin", PlaceOfExtreme<&PyArray_ArrFuncs::argmin>},
    {"ndarray.argmax", PlaceOfExtreme<&PyArray_ArrFuncs::argmax>},
    {"ndarray.argmin", PlaceOfExtreme<&PyArray_ArrFuncs::argmin>},
    {"linalg.norm", NormOfDoubles},
    {"sort", SortedCopy},
    {"transpose", WithAxesReversed},
    {"flip", WithElementsReversed},
};

}  // namespace

Shortcut FindShortcut(std::string_view name) {
  for (const auto& [known, shortcut] : kShortcuts) {
    if (name == known) return shortcut;
  }
  return nullptr;
}

void PrepareShortcuts() {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
}

}  // namespace mxlite::python

// A function that has quicker ways for some calls. Python decides once for each kind of call.
#include <bit>
#include <cstring>
#include <unordered_map>

#include "python/arrays/error_state.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/arrays/small.h"
#include "python/dispatch/callable.h"

namespace mxlite::python {
namespace {

constexpr size_t kMaxDecisions = 1024, kMaxCallKeyBytes = 1 << 15;

// All that a decision may depend on. It leaves out the values of floats, and of integers too large
// to be axes, so that a loop over them is one kind of call. Of extents it keeps which are equal,
// and between which powers of two they and each array's size lie.
struct CallKey {
  char buffer[kMaxCallKeyBytes];
  size_t length = 0;  // Beyond the buffer if the key is too long.
  std::vector<PyObject*> by_identity;
  int64_t extents[16];  // The first that differ from each other.
  size_t extent_count = 0;
  int64_t largest_array = 0;
  bool is_of_numpy = false;  // Whether the arrays that it understands are NumPy's, or np's.

  void Start(bool of_numpy) {
    length = extent_count = largest_array = 0;
    by_identity.clear();
    is_of_numpy = of_numpy;
  }
  bool fits() const { return length <= kMaxCallKeyBytes; }
  std::string_view bytes() const { return {buffer, length}; }

  void Put(const void* data, size_t size) {
    length += size;
    if (fits()) std::memcpy(buffer + length - size, data, size);
  }
  template <class Value>
  void Put(Value value) {
    Put(&value, sizeof(value));
  }

  // 0 and 1 each have their own, and a power of two is the greatest of its magnitude.
  static char Magnitude(int64_t count) {
    return static_cast<char>(std::bit_width(static_cast<uint64_t>(count - 1)));
  }

  void AddArray(int dtype, std::span<const int64_t> shape, std::span<const int64_t> strides) {
    const char form = strides.empty() ? 'c' : std::ranges::count(strides, 0) ? 'b' : 's';
    Put(std::array<char, 4>{'a', static_cast<char>(dtype), static_cast<char>(shape.size()), form});
    int64_t size = 1;
    for (int64_t extent : shape) {
      size_t place = 0;
      while (place < extent_count && extents[place] != extent) ++place;
      Put(std::array<char, 2>{static_cast<char>(place), Magnitude(extent)});
      if (place == std::size(extents)) {
        Put(extent);
      } else if (place == extent_count) {
        extents[extent_count++] = extent;
      }
      size *= extent;
    }
    Put(Magnitude(size));
    largest_array = std::max(largest_array, size);
  }

  // False for what only NumPy understands.
  bool Add(PyObject* object, int depth = 0) {
    if (!is_of_numpy && IsNpArray(object)) {
      const Array& array = ArrayOf(object);
      AddArray(static_cast<int>(array.dtype), array.shape, array.strides);
      // The general function would decode it, so it is never too short for a quicker way.
      if (IsSmall(array)) Put('w'), largest_array = INT64_MAX;
    } else if (is_of_numpy && PyArray_CheckExact(object)) {
      PyArrayObject* values = AsArray(object);
      if (!CanHold(PyArray_TYPE(values)) || !PyArray_ISBEHAVED_RO(values)) return false;
      const size_t rank = PyArray_NDIM(values);
      AddArray(PyArray_TYPE(values), {PyArray_DIMS(values), rank},
               {PyArray_STRIDES(values), PyArray_IS_C_CONTIGUOUS(values) ? 0 : rank});
    } else if (PyLong_CheckExact(object)) {
      int overflow;
      const long value = PyLong_AsLongAndOverflow(object, &overflow);
      Put(std::array<char, 2>{'i', static_cast<char>(std::clamp(value, -99L, 99L))});
      return !overflow;
    } else if (PyFloat_CheckExact(object)) {
      Put('f');
      return depth == 0;
    } else if (PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object)) {
      Put('s'), Put(PyUnicode_GET_LENGTH(object));
      Put(PyUnicode_DATA(object), PyUnicode_GET_LENGTH(object));
    } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
      Put(PyTuple_CheckExact(object) ? 't' : 'l'), Put(PySequence_Fast_GET_SIZE(object));
      PyObject** items = PySequence_Fast_ITEMS(object);
      return depth < 2 && std::all_of(
                              items, items + PySequence_Fast_GET_SIZE(object),
                              [&](PyObject* item) { return Add(item, depth + 1); });
    } else if (object == Py_None || PyBool_Check(object) || PyType_Check(object) ||
               PyArray_DescrCheck(object)) {
      Put('p'), Put(object);
      by_identity.push_back(object);
    } else if (const std::optional<DType> dtype = DTypeOfScalar(object); dtype && !is_of_numpy) {
      Put(std::array<char, 2>{'n', static_cast<char>(*dtype)});
      if (*dtype >= DType::kFloat16) return depth == 0;
      // Like Python's integers, it may be an axis.
      return Add(Checked(PyNumber_Long(AsNumPyScalar(object).ptr())).ptr(), depth);
    } else {
      return false;
    }
    return fits();
  }
};

struct Answer {
  py::object serve;              // None leaves the call to the general function.
  std::vector<py::object> held;  // So that no other object takes an address that is in the key.
};

struct Decisions {
  std::unordered_map<std::string, Answer> all;
  const std::pair<const std::string, Answer>* last = nullptr;  // A loop needs no hashing.
};

struct Spelling : CallableObject {
  PyObject *decide, *general;
  int64_t least_size;  // Calls whose arrays are all smaller go straight to the general function.
  bool is_of_numpy;
  Decisions* decisions;
};

PyTypeObject* spelling_type;

// Returns what serves the call, or None.
py::object FindServer(const Spelling& spelling, PyObject* const* args, size_t count,
                      PyObject* keywords) {
  if (ReportsErrors()) return py::none();
  static CallKey& key =
      *new CallKey;  // Reused to spare allocations. The GIL guards it until Python runs.
  key.Start(spelling.is_of_numpy);
  const size_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
  if (!std::all_of(args, args + total, [](PyObject* argument) { return key.Add(argument); }) ||
      key.largest_array < spelling.least_size) {
    return py::none();
  }
  key.Put('k');
  if ((keywords && !key.Add(keywords)) || !key.fits()) return py::none();
  auto& [decisions, last] = *spelling.decisions;
  if (last && last->first == key.bytes()) return last->second.serve;
  std::string bytes(key.bytes());
  if (const auto found = decisions.find(bytes); found != decisions.end()) {
    last = &*found;
    return last->second.serve;
  }
  Answer decision;
  for (PyObject* object : key.by_identity) {
    decision.held.push_back(py::reinterpret_borrow<py::object>(object));
  }
  decision.serve = Checked(PyObject_Vectorcall(spelling.decide, args, count, keywords));
  std::unordered_map<std::string, Answer> dropped;  // Freeing them may run Python.
  if (decisions.size() >= kMaxDecisions) decisions.swap(dropped);
  last = &*decisions.try_emplace(std::move(bytes), std::move(decision)).first;
  return last->second.serve;
}

// `call` is an `_OnFirst` of mxlite/np/_operator_calls.py.
PyObject* CallOnFirst(PyObject* call, PyObject* array) {
  PyObject* attributes = PyTuple_GET_ITEM(call, 1);
  SmallVector<PyObject*, 4> args(1, array);
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(attributes); ++index) {
    args.push_back(PyTuple_GET_ITEM(attributes, index));
  }
  PyObject* result =
      PyObject_Vectorcall(PyTuple_GET_ITEM(call, 0), args.data(), args.size(), nullptr);
  if (!result || PyTuple_GET_ITEM(call, 2) != Py_True) return result;
  return View(Checked(result).ptr(), py::tuple().ptr());
}

PyObject* CallSpelling(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const auto& spelling = *reinterpret_cast<Spelling*>(self);
    const py::object serve = FindServer(spelling, args, PyVectorcall_NARGS(flags), keywords);
    if (PyTuple_Check(serve.ptr())) {
      if (PyVectorcall_NARGS(flags) > 0) return CallOnFirst(serve.ptr(), args[0]);
    } else if (!serve.is_none()) {
      PyObject* result = PyObject_Vectorcall(serve.ptr(), args, flags, keywords);
      if (result != Py_NotImplemented) return result;
      Py_DECREF(result);
    }
    return PyObject_Vectorcall(spelling.general, args, flags, keywords);
  });
}

}  // namespace

void BindSpelling(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  spelling_type =
      MakeCallableType(module, "mxlite._core.np.Spelling", sizeof(Spelling), "function");
  module.def("new_spelling",
             [](py::object decide, py::object general, int64_t least_size, bool is_of_numpy) {
               py::object object = NewCallable(spelling_type, CallSpelling);
               auto& spelling = *reinterpret_cast<Spelling*>(object.ptr());
               spelling.decide = decide.release().ptr();
               spelling.general = general.release().ptr();
               spelling.least_size = least_size;
               spelling.is_of_numpy = is_of_numpy;
               spelling.decisions = new Decisions;
               return object;
             });
}

}  // namespace mxlite::python

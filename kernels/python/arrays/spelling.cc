// A function of np that operators serve in some calls. Python decides once for each kind of call.
#include <unordered_map>

#include "python/arrays/error_state.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"
#include "python/dispatch/callable.h"

namespace mxlite::python {
namespace {

constexpr size_t kMaxDecisions = 1024, kMaxCallKeyBytes = 1 << 15;

// All that a decision may depend on. It leaves out the values of floats, and of integers too large
// to be axes, so that a loop over them is one kind of call.
struct CallKey {
  std::string bytes;
  std::vector<PyObject*> by_identity;
  int64_t largest_array = 0;

  template <class Value>
  void Put(Value value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  // False for what only NumPy understands.
  bool Add(PyObject* object, int depth = 0) {
    if (IsNpArray(object)) {
      const Array& array = ArrayOf(object);
      Put(std::array<char, 4>{'a', static_cast<char>(array.dtype),
                              static_cast<char>(array.shape.size()), array.strides.empty()});
      for (int64_t extent : array.shape) Put(extent);
      for (int64_t stride : array.strides) Put(stride);
      largest_array = std::max(largest_array, Product(array.shape));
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
      bytes.append(static_cast<const char*>(PyUnicode_DATA(object)), PyUnicode_GET_LENGTH(object));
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
    } else {
      return false;
    }
    return bytes.size() <= kMaxCallKeyBytes;
  }
};

struct Answer {
  py::object serve;              // None leaves the call to the general function.
  std::vector<py::object> held;  // So that no other object takes an address that is in the key.
};

struct Spelling : CallableObject {
  PyObject *decide, *general;
  int64_t least_size;  // Calls whose arrays are all smaller go straight to the general function.
  std::unordered_map<std::string, Answer>* decisions;
};

PyTypeObject* spelling_type;

// Returns what serves the call by operators, or None.
py::object FindServer(const Spelling& spelling, PyObject* const* args, size_t count,
                      PyObject* keywords) {
  static CallKey& key =
      *new CallKey;  // Reused to spare allocations. The GIL guards it until Python runs.
  key.bytes.clear(), key.by_identity.clear(), key.largest_array = 0;
  const size_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
  if (!std::all_of(args, args + total, [](PyObject* argument) { return key.Add(argument); }) ||
      key.largest_array < spelling.least_size) {
    return py::none();
  }
  key.Put('k');
  if ((keywords && !key.Add(keywords)) || ReportsErrors()) return py::none();
  auto& decisions = *spelling.decisions;
  if (const auto found = decisions.find(key.bytes); found != decisions.end()) {
    return found->second.serve;
  }
  std::string bytes = key.bytes;
  Answer decision;
  for (PyObject* object : key.by_identity) {
    decision.held.push_back(py::reinterpret_borrow<py::object>(object));
  }
  decision.serve = Checked(PyObject_Vectorcall(spelling.decide, args, count, keywords));
  std::unordered_map<std::string, Answer> dropped;  // Freeing them may run Python.
  if (decisions.size() >= kMaxDecisions) decisions.swap(dropped);
  return decisions.try_emplace(std::move(bytes), std::move(decision)).first->second.serve;
}

PyObject* CallSpelling(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const auto& spelling = *reinterpret_cast<Spelling*>(self);
    const py::object serve = FindServer(spelling, args, PyVectorcall_NARGS(flags), keywords);
    if (!serve.is_none()) {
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
  module.def("new_spelling", [](py::object decide, py::object general, int64_t least_size) {
    py::object object = NewCallable(spelling_type, CallSpelling);
    auto& spelling = *reinterpret_cast<Spelling*>(object.ptr());
    spelling.decide = decide.release().ptr();
    spelling.general = general.release().ptr();
    spelling.least_size = least_size;
    spelling.decisions = new std::unordered_map<std::string, Answer>;
    return object;
  });
}

}  // namespace mxlite::python

// Encodes the common kinds of attribute value without running any Python.
#include "python/dispatch/attribute_key.h"

#include <cmath>
#include <limits>

#include "python/arrays/scalar.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/tape.h"

namespace mxlite::python {
namespace {

// The low byte of a value's first word.
enum Tag : uint64_t { kNone, kFalse, kTrue, kInteger, kReal, kText, kSequence, kType, kPlain };

Scalar FromReal(double real) {
  constexpr double kLimit = 0x1p63;
  using Limits = std::numeric_limits<int64_t>;
  const int64_t integer = std::isnan(real)  ? 0
                          : real >= kLimit  ? Limits::max()
                          : real <= -kLimit ? Limits::min()
                                            : static_cast<int64_t>(real);
  return {real, integer, false};
}

bool ReadInteger(PyObject* value, int64_t& integer) {
  int overflow;
  integer = PyLong_AsLongLongAndOverflow(value, &overflow);
  return overflow == 0;
}

bool ReadScalar(PyObject* value, Scalar& scalar) {
  if (PyLong_Check(value)) {
    scalar.is_integer = ReadInteger(value, scalar.integer);
    scalar.real = static_cast<double>(scalar.integer);
    return scalar.is_integer;
  }
  if (!PyFloat_Check(value) || IsScalarWithOrigin(value)) return false;
  scalar = FromReal(PyFloat_AS_DOUBLE(value));
  return true;
}

bool AddText(PyObject* value, RouteKey& key) {
  Py_ssize_t size;
  const char* text = PyUnicode_AsUTF8AndSize(value, &size);
  if (!text) {
    PyErr_Clear();
    return false;
  }
  key.Add(kText | size << 8);
  for (Py_ssize_t start = 0; start < size; start += 8) {
    uint64_t word = 0;
    for (Py_ssize_t at = start; at < std::min(size, start + 8); ++at) {
      word = word << 8 | static_cast<uint8_t>(text[at]);
    }
    key.Add(word);
  }
  return true;
}

// False for a value of any other kind, or a sequence that holds one. It stops at that item.
bool AddValue(PyObject* value, RouteKey& key, bool is_item = false) {
  if (PyLong_CheckExact(value)) {
    int64_t integer;
    if (!ReadInteger(value, integer)) return false;
    key.Add(kInteger);
    key.Add(integer);
  } else if (value == Py_None || value == Py_False || value == Py_True) {
    key.Add(value == Py_None ? kNone : value == Py_True ? kTrue : kFalse);
  } else if (PyFloat_CheckExact(value)) {
    key.Add(kReal);
    key.Add(std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(value)));
  } else if (PyUnicode_CheckExact(value)) {
    return AddText(value, key);
  } else if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(value);
    if (is_item) return false;
    key.Add(kSequence | size << 8);
    for (Py_ssize_t index = 0; index < size; ++index) {
      if (!AddValue(PySequence_Fast_GET_ITEM(value, index), key, true)) return false;
    }
  } else if (IsScalarType(value) ||
             (PyType_Check(value) &&
              !PyType_HasFeature(reinterpret_cast<PyTypeObject*>(value), Py_TPFLAGS_HEAPTYPE))) {
    // A static type, such as numpy.float32, never gives up its address. Nor does np's.
    key.Add(kType);
    key.Add(reinterpret_cast<uint64_t>(value));
  } else {
    return false;
  }
  return true;
}

// No gradient reaches an attribute.
void RefuseIfRecorded(PyObject* value) {
  const py::object operand = AsOperand(value);
  if (HasOrigin(operand.ptr()) && ArrayOf(operand.ptr()).dtype >= DType::kFloat16 &&
      IsRecording()) {
    throw Error(ErrorKind::kType,
                "an attribute is a recorded value, and would get no gradient; call its item()");
  }
}

[[gnu::noinline]] void AddUnusualValue(const Invocation& invocation, PyObject* value,
                                       RouteKey& key) {
  RefuseIfRecorded(value);
  key.Add(kPlain);
  const py::object plain = hooks.plain(py::handle(value));
  if (AddValue(plain.ptr(), key)) return;
  // Either this raises, or the parsed attributes stand for the value.
  const py::object parsed = hooks.parse(invocation.signature.definition,
                                        GivenAttributes(invocation), py::handle(invocation.label));
  key.Add(kPlain);
  AddText(py::repr(parsed).ptr(), key);
}

[[gnu::noinline]] Scalar ParseArgument(const Invocation& invocation, size_t parameter) {
  RefuseIfRecorded(invocation.values[parameter]);
  const Signature& signature = invocation.signature;
  return ToScalar(hooks.parse_argument(signature.definition, signature.parameters[parameter],
                                       py::handle(invocation.values[parameter]),
                                       py::handle(invocation.label)));
}

}  // namespace

void AddAttributes(const Invocation& invocation, RouteKey& key, Arguments& arguments) {
  const Signature& signature = invocation.signature;
  const uint64_t attributes = invocation.given >> signature.input_count << signature.input_count;
  for (uint64_t rest = attributes | signature.arguments; rest; rest &= rest - 1) {
    const size_t parameter = std::countr_zero(rest);
    if (!(signature.arguments >> parameter & 1)) {
      PyObject* value = invocation.values[parameter];
      if (!AddValue(value, key)) AddUnusualValue(invocation, value, key);
      continue;
    }
    Scalar& scalar = arguments.emplace_back(signature.argument_defaults[arguments.size()]);
    if (invocation.Has(parameter) && !ReadScalar(invocation.values[parameter], scalar)) {
      scalar = ParseArgument(invocation, parameter);
    }
    uint64_t reached = 0;
    for (double threshold : signature.argument_thresholds[arguments.size() - 1]) {
      reached += scalar.real >= threshold;
    }
    key.Add((scalar.is_integer ? kInteger : kReal) | reached << 8);
  }
}

py::dict GivenAttributes(const Invocation& invocation) {
  const Signature& signature = invocation.signature;
  py::dict attributes;
  for (size_t index = signature.input_count; index < signature.parameters.size(); ++index) {
    if (invocation.Has(index)) attributes[signature.parameters[index]] = invocation.values[index];
  }
  return attributes;
}

Scalar ToScalar(py::handle number) {
  Scalar scalar{};
  if (ReadScalar(number.ptr(), scalar)) return scalar;
  throw Error(ErrorKind::kType, "expected a number, not " + TypeName(number.ptr()));
}

py::tuple FromScalars(std::span<const Scalar> scalars) {
  py::tuple numbers(scalars.size());
  for (size_t index = 0; index < scalars.size(); ++index) {
    const Scalar& scalar = scalars[index];
    numbers[index] = scalar.is_integer ? py::cast(scalar.integer) : py::cast(scalar.real);
  }
  return numbers;
}

}  // namespace mxlite::python

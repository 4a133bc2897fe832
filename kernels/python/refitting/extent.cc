// The type's slots.
#include "python/refitting/extent.h"

#include <bit>

namespace mxlite::python {
namespace {

using enum Operation;

bool IsNumber(PyObject* object) {
  return AsExtent(object) || PyLong_Check(object) || PyFloat_Check(object);
}
bool IsReal(PyObject* number) {
  return AsExtent(number) ? AsExtent(number)->is_real : PyFloat_Check(number);
}

bool Is(PyObject* number, long value) {
  int overflow;  // That gives -1, which nobody asks for.
  return PyLong_Check(number) && PyLong_AsLongAndOverflow(number, &overflow) == value;
}

int Apply(Operation operation, int left, int right) {
  return recording->arithmetic.Apply(operation, left, right);
}
bool Holds(Operation guard, int left, int right) {
  if (left == right) return guard == kEqual;
  const int outcome = Apply(guard, left, right);
  return recording->arithmetic.values[outcome];
}

int RealRegisterOf(PyObject* number) {
  if (PyFloat_Check(number))
    return recording->arithmetic.Constant(std::bit_cast<int64_t>(PyFloat_AS_DOUBLE(number)));
  const int place = RegisterOf(number);
  return IsReal(number) ? place : Apply(kToReal, place, place);
}

py::object Pinned(PyObject* object) {
  if (!AsExtent(object)) return py::reinterpret_borrow<py::object>(object);
  const int place = RegisterOf(object);
  const int64_t value = recording->arithmetic.values[place];
  Holds(kEqual, place, recording->arithmetic.Constant(value));
  return PlainNumber(value, IsReal(object));
}

// Runs a slot on two numbers, of which at least one is an extent.
template <class Body>
PyObject* OnNumbers(PyObject* left, PyObject* right, const Body& body) {
  if (!IsNumber(left) || !IsNumber(right)) return Py_NewRef(Py_NotImplemented);
  return Guarded([&] {
    RegisterOf(AsExtent(left) ? left : right);  // It may belong to no recording.
    return py::object(body()).release().ptr();
  });
}

template <binaryfunc kPlain>
PyObject* OnValues(PyObject* left, PyObject* right) {
  return OnNumbers(left, right,
                   [&] { return Checked(kPlain(Pinned(left).ptr(), Pinned(right).ptr())); });
}

template <unaryfunc kPlain>
PyObject* OnValue(PyObject* self) {
  return Guarded([&] { return kPlain(Pinned(self).ptr()); });
}

// An operation that has no form for reals gives `kLoad` for it, and one that has none for integers
// too.
template <Operation kOfIntegers, Operation kOfReals, binaryfunc kPlain>
PyObject* Binary(PyObject* left, PyObject* right) {
  return OnNumbers(left, right, [&] {
    if (IsReal(left) || IsReal(right) || kOfIntegers == kLoad) {
      if (kOfReals == kLoad) return Checked(OnValues<kPlain>(left, right));
      return NewExtent(Apply(kOfReals, RealRegisterOf(left), RealRegisterOf(right)), true);
    }
    const long identity = kOfIntegers == kMultiply || kOfIntegers == kFloorDivide;
    const bool commutes = kOfIntegers == kAdd || kOfIntegers == kMultiply;
    if (kOfIntegers != kModulo && Is(right, identity))
      return py::reinterpret_borrow<py::object>(left);
    if (commutes && Is(left, identity)) return py::reinterpret_borrow<py::object>(right);
    if (kOfIntegers == kMultiply && (Is(left, 0) || Is(right, 0))) return py::object(py::int_(0));
    int first = RegisterOf(left), second = RegisterOf(right);
    if (commutes && second < first) std::swap(first, second);
    return NewExtent(Apply(kOfIntegers, first, second));
  });
}

PyObject* Compare(PyObject* left, PyObject* right, int comparison) {
  return OnNumbers(left, right, [&] {
    const bool is_real = IsReal(left) || IsReal(right);
    const int a = is_real ? RealRegisterOf(left) : RegisterOf(left),
              b = is_real ? RealRegisterOf(right) : RegisterOf(right);
    const Operation less = is_real ? kLessReals : kLess;
    if (comparison == Py_LT || comparison == Py_GE)
      return py::bool_(Holds(less, a, b) == (comparison == Py_LT));
    if (comparison == Py_GT || comparison == Py_LE)
      return py::bool_(Holds(less, b, a) == (comparison == Py_GT));
    const bool is_equal = is_real ? !Holds(less, a, b) && !Holds(less, b, a) : Holds(kEqual, a, b);
    return py::bool_(is_equal == (comparison == Py_EQ));
  });
}

PyObject* Negative(PyObject* self) { return PyNumber_Multiply(self, py::int_(-1).ptr()); }
int IsTrue(PyObject* self) { return PyObject_RichCompareBool(self, py::int_(0).ptr(), Py_NE); }

PyObject* Absolute(PyObject* self) {
  const int is_negative = PyObject_RichCompareBool(self, py::int_(0).ptr(), Py_LT);
  return is_negative < 0 ? nullptr : is_negative ? Negative(self) : Py_NewRef(self);
}

PyObject* QuotientAndRemainder(PyObject* left, PyObject* right) {
  return OnNumbers(left, right, [&] {
    return py::make_tuple(Checked(PyNumber_FloorDivide(left, right)),
                          Checked(PyNumber_Remainder(left, right)));
  });
}

PyObject* PlainPower(PyObject* base, PyObject* exponent) {
  return PyNumber_Power(base, exponent, Py_None);
}
PyObject* Power(PyObject* base, PyObject* exponent, PyObject*) {
  return OnValues<PlainPower>(base, exponent);
}

Py_hash_t Hash(PyObject* self) {
  return Guarded<-1>([&] { return PyObject_Hash(Pinned(self).ptr()); });
}

PyObject* Format(PyObject* self, PyObject* format) {
  return Guarded([&] {
    const int marked = 2 * RegisterOf(self) + IsReal(self);
    return PyUnicode_FromFormat("%s%d%s%V%s", kOpeningMark, marked, kFormatMark, format, "",
                                kClosingMark);
  });
}

// It passes for an int or a float, and has their attributes.
PyObject* GetAttribute(PyObject* self, PyObject* name) {
  auto* plain = reinterpret_cast<PyObject*>(IsReal(self) ? &PyFloat_Type : &PyLong_Type);
  if (PyUnicode_CompareWithASCIIString(name, "__class__") == 0) return Py_NewRef(plain);
  if (PyUnicode_READ_CHAR(name, 0) == '_' || !PyObject_HasAttr(plain, name))
    return PyObject_GenericGetAttr(self, name);
  return Guarded([&] { return PyObject_GetAttr(Pinned(self).ptr(), name); });
}

PyObject* Ceiling(PyObject* self, PyObject*) {
  if (!IsReal(self)) return Py_NewRef(self);
  return Guarded([&] {
    const int place = RegisterOf(self);
    return NewExtent(Apply(kCeiling, place, place)).release().ptr();
  });
}

PyMethodDef methods[] = {
    {"__ceil__", Ceiling, METH_NOARGS, nullptr}, {"__format__", Format, METH_O, nullptr}, {}};

}  // namespace

py::object NewExtent(int place, bool is_real) {
  py::object object = Checked(PyType_GenericAlloc(extent_type, 0));
  auto& extent = *reinterpret_cast<ExtentObject*>(object.ptr());
  extent.recording = recording->id, extent.place = place, extent.is_real = is_real;
  return object;
}

py::object PlainNumber(int64_t value, bool is_real) {
  return Checked(is_real ? PyFloat_FromDouble(std::bit_cast<double>(value))
                         : PyLong_FromLongLong(value));
}

int RegisterOf(py::handle number) {
  const ExtentObject* extent = AsExtent(number);
  if (!recording || (extent && extent->recording != recording->id)) Spoil();
  return extent ? extent->place : recording->arithmetic.Constant(number.cast<int64_t>());
}

void Spoil() {
  if (!recording) throw std::logic_error("an extent has outlived the planning of its call");
  recording->is_spoiled = true;
  throw std::logic_error("this planning cannot be replayed");
}

void BindExtent(py::module_ module) {
  const auto slot = [](int number, auto* function) {
    return PyType_Slot{number, reinterpret_cast<void*>(function)};
  };
  PyType_Slot slots[] = {
      slot(Py_nb_add, Binary<kAdd, kAddReals, PyNumber_Add>),
      slot(Py_nb_subtract, Binary<kSubtract, kSubtractReals, PyNumber_Subtract>),
      slot(Py_nb_multiply, Binary<kMultiply, kMultiplyReals, PyNumber_Multiply>),
      slot(Py_nb_true_divide, Binary<kLoad, kDivideReals, PyNumber_TrueDivide>),
      slot(Py_nb_floor_divide, Binary<kFloorDivide, kLoad, PyNumber_FloorDivide>),
      slot(Py_nb_remainder, Binary<kModulo, kLoad, PyNumber_Remainder>),
      slot(Py_nb_divmod, QuotientAndRemainder),
      slot(Py_nb_negative, Negative),
      slot(Py_nb_absolute, Absolute),
      slot(Py_nb_bool, IsTrue),
      slot(Py_tp_richcompare, Compare),
      slot(Py_nb_power, Power),
      slot(Py_nb_and, OnValues<PyNumber_And>),
      slot(Py_nb_or, OnValues<PyNumber_Or>),
      slot(Py_nb_lshift, OnValues<PyNumber_Lshift>),
      slot(Py_nb_rshift, OnValues<PyNumber_Rshift>),
      slot(Py_nb_index, OnValue<PyNumber_Index>),
      slot(Py_nb_int, OnValue<PyNumber_Long>),
      slot(Py_nb_float, OnValue<PyNumber_Float>),
      slot(Py_tp_hash, Hash),
      slot(
          Py_tp_repr, +[](PyObject* self) { return Format(self, nullptr); }),
      slot(Py_tp_getattro, GetAttribute),
      slot(Py_tp_methods, methods),
      {},
  };
  PyType_Spec spec = {"mxlite._core.Extent", sizeof(ExtentObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  extent_type = reinterpret_cast<PyTypeObject*>(Checked(PyType_FromSpec(&spec)).release().ptr());
  module.attr("Extent") = py::handle(reinterpret_cast<PyObject*>(extent_type));
  module.def("least", [](py::object a, py::object b) {
    if (!AsExtent(a) && !AsExtent(b)) return b < a ? b : a;
    if (IsReal(a.ptr()) || IsReal(b.ptr())) throw py::type_error("least takes integers");
    const int left = RegisterOf(a), right = RegisterOf(b);
    return NewExtent(Apply(kLeast, left, right));
  });
}

}  // namespace mxlite::python

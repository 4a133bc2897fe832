// The scalar types and their conversions. mxlite/np/_scalars.py gives them their methods.
#include "python/arrays/scalar.h"

#include <array>
#include <cmath>

#include "python/arrays/metatype.h"
#include "python/arrays/numpy.h"
#include "python/arrays/numpy_api.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

struct Kind {
  PyArray_Descr* descriptor;
  // A subtype of NumPy's scalar type, and a type that passes for one only with `isinstance`.
  PyTypeObject *subtype, *lookalike;
};

std::array<Kind, static_cast<size_t>(DType::kComplex128) + 1> kinds;
const Kind& KindOf(DType dtype) { return kinds[static_cast<size_t>(dtype)]; }

PyObject* spare_scalars[64];
size_t spare_count = 0;

// As with NumPy's, `is` may compare them.
PyObject* booleans[2];

// mxlite/np/_protocols.py says when.
bool avoids_subtypes = false;

PyTypeObject* TypeFor(DType dtype, bool has_origin) {
  // `numpy.float64(2) * loss` would read a narrower subtype without asking it, and so lose the
  // gradient. It does ask an object that it does not know.
  const bool is_exposed = has_origin && (dtype == DType::kFloat16 || dtype == DType::kFloat32);
  return is_exposed || avoids_subtypes ? KindOf(dtype).lookalike : KindOf(dtype).subtype;
}

void SetType(PyObject* object, PyTypeObject* type) {
  Py_INCREF(type);
  Py_DECREF(Py_TYPE(object));
  Py_SET_TYPE(object, type);
}

int SetOrigin(PyObject* self, PyObject* origin, void*) {
  if (self == booleans[0] || self == booleans[1]) return 0;  // No gradient passes through them.
  if (origin == Py_None) origin = nullptr;
  if (origin && !PyObject_GC_IsTracked(self)) PyObject_GC_Track(self);
  SetType(self, TypeFor(ScalarOf(self).dtype, origin != nullptr));
  Py_XSETREF(ScalarOf(self).origin, Py_XNewRef(origin));
  return 0;
}

PyObject* GetOrigin(PyObject* self, void*) {
  return Py_NewRef(ScalarOf(self).origin ? ScalarOf(self).origin : Py_None);
}

PyObject* GetValue(PyObject* self, void*) {
  return PyArray_Scalar(ScalarOf(self).value, KindOf(ScalarOf(self).dtype).descriptor, nullptr);
}

int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(ScalarOf(self).origin);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

int Clear(PyObject* self) {
  Py_CLEAR(ScalarOf(self).origin);
  return 0;
}

void Deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Clear(self);
  if (kReusesObjects && spare_count < std::size(spare_scalars)) {
    spare_scalars[spare_count++] = self;
  } else {
    PyObject_GC_Del(self);
  }
  Py_DECREF(type);
}

// NumPy's would tell a boolean by its address.
int IsTrue(PyObject* self) {
  const ScalarObject& scalar = ScalarOf(self);
  if (scalar.dtype == DType::kBool || IsIntegral(scalar.dtype)) {
    uint64_t bits = 0;
    CopyElement(&bits, scalar.value, scalar.dtype);
    return bits != 0;
  }
  return Guarded<-1>([&] { return PyObject_IsTrue(AsNumPyScalar(self).ptr()); });
}

// A `__getitem__` in Python would also make it a sequence.
PyObject* GetItem(PyObject* self, PyObject* key) {
  return Guarded([&] { return PyObject_GetItem(AsOperand(self).ptr(), key); });
}

// The libraries for which subtypes are avoided also assign to the results of reductions, which the
// Array API makes arrays.
int SetItem(PyObject* self, PyObject* key, PyObject* value) {
  return Guarded<-1>([&] {
    ScalarObject& scalar = ScalarOf(self);
    if (!value || !avoids_subtypes || scalar.origin ||
        Py_IS_TYPE(self, KindOf(scalar.dtype).subtype)) {
      throw Error(ErrorKind::kType,
                  "a scalar does not support item assignment; np.array makes an array of it");
    }
    const py::object array = AsOperand(self);
    if (PyObject_SetItem(array.ptr(), key, value) < 0) return -1;
    const py::object written = AsScalar(array);
    std::memcpy(scalar.value, ScalarOf(written.ptr()).value, SizeOf(scalar.dtype));
    return SetOrigin(self, ScalarOf(written.ptr()).origin, nullptr);
  });
}

// `isinstance` asks for this, so a lookalike passes.
PyObject* GetClass(PyObject* self, void*) {
  return Py_NewRef(reinterpret_cast<PyObject*>(KindOf(ScalarOf(self).dtype).subtype));
}

PyMemberDef members[] = {{"_device", T_INT, offsetof(ScalarObject, device), READONLY, nullptr}, {}};

PyGetSetDef attributes[] = {
    {"__class__", GetClass, nullptr, nullptr, nullptr},
    {"_origin", GetOrigin, SetOrigin, nullptr, nullptr},
    {"_value", GetValue, nullptr, nullptr, nullptr},
    {},
};

PyTypeObject* MakeType(const std::string& name, PyTypeObject* numpy_type, PyTypeObject* base) {
  Slots slots = {
      {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
      {Py_tp_free, reinterpret_cast<void*>(PyObject_GC_Del)},
      {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(Clear)},
      {Py_tp_hash, reinterpret_cast<void*>(numpy_type->tp_hash)},
      {Py_tp_getset, attributes},
      {Py_tp_members, members},
      {Py_nb_bool, reinterpret_cast<void*>(IsTrue)},
      {Py_mp_subscript, reinterpret_cast<void*>(GetItem)},
      {Py_mp_ass_subscript, reinterpret_cast<void*>(SetItem)},
  };
  AddScalarOperatorSlots(slots);
  slots.push_back({});
  // Python 3.10 points to the name for ever.
  PyType_Spec spec = {(new std::string("mxlite.np." + name))->c_str(), sizeof(ScalarObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  py::object type = Checked(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(base)));
  SetMetatype(type.ptr(), scalar_metatype);
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

// A subtype equals NumPy's type. A lookalike equals only itself, or libraries that cache by type
// would take it for NumPy's.
PyObject* Identity(PyObject* type) {
  PyTypeObject* base =
      IsScalarType(type) ? reinterpret_cast<PyTypeObject*>(type)->tp_base : nullptr;
  return base && base != &PyBaseObject_Type ? reinterpret_cast<PyObject*>(base) : type;
}

Py_hash_t HashType(PyObject* type) { return PyBaseObject_Type.tp_hash(Identity(type)); }

PyObject* CompareTypes(PyObject* type, PyObject* other, int comparison) {
  if ((comparison != Py_EQ && comparison != Py_NE) || !PyType_Check(other))
    Py_RETURN_NOTIMPLEMENTED;
  return PyBool_FromLong((Identity(type) == Identity(other)) == (comparison == Py_EQ));
}

// The caller gives it a value.
[[gnu::always_inline]] inline py::object Allocate(DType dtype, int32_t device) {
  PyTypeObject* type = TypeFor(dtype, false);
  auto* scalar = spare_count > 0 ? &ScalarOf(PyObject_Init(spare_scalars[--spare_count], type))
                                 : PyObject_GC_New(ScalarObject, type);
  py::object object = Checked(reinterpret_cast<PyObject*>(scalar));
  scalar->origin = nullptr;
  scalar->device = device;
  scalar->dtype = dtype;
  return object;
}

}  // namespace

py::object NewScalar(DType dtype, const void* value, int32_t device, PyObject* origin) {
  if (dtype == DType::kBool && !device && !origin && !avoids_subtypes) {
    return py::reinterpret_borrow<py::object>(booleans[*static_cast<const uint8_t*>(value) != 0]);
  }
  // The allocation can start a collection, and with it Python code that moves the value.
  alignas(8) std::byte copy[sizeof(ScalarObject::value)];
  CopyElement(copy, value, dtype);
  py::object scalar = Allocate(dtype, device);
  CopyElement(ValueOfScalar(scalar.ptr()), copy, dtype);
  if (origin) SetOrigin(scalar.ptr(), origin, nullptr);
  return scalar;
}

py::object AsScalar(py::object object) {
  PyObject* given = object.ptr();
  if (Py_IS_TYPE(given, np_type)) {
    const Array& array = ArrayOf(given);
    if (!array.shape.empty()) return object;
    BeforeRead(*array.backing, "it was read");
    if (array.backing->layout) MakeDense(array);
    return NewScalar(array.dtype, array.data(), DeviceOf(given),
                     reinterpret_cast<NDArrayObject*>(given)->origin);
  }
  const std::optional<DType> dtype = IsScalar(given) ? std::nullopt : DTypeOfScalar(given);
  return dtype ? NewScalar(*dtype, ValueOfScalar(given)) : object;
}

std::optional<DType> DTypeOfScalar(PyObject* object) {
  if (IsScalar(object)) return ScalarOf(object).dtype;
  PyTypeObject* type = Py_TYPE(object);
  if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE)) return {};
  // C's `long long` is a second type for the same 64 bits.
  if (type == &PyLongLongArrType_Type) return DType::kInt64;
  if (type == &PyULongLongArrType_Type) return DType::kUInt64;
  for (size_t index = kinds.size(); index-- > 0;) {
    if (kinds[index].descriptor->typeobj == type) return static_cast<DType>(index);
  }
  return {};
}

bool TryPackElement(PyObject* number, DType dtype, void* element) {
  double real;
  if (PyFloat_CheckExact(number)) {
    real = PyFloat_AS_DOUBLE(number);
  } else if (PyLong_CheckExact(number)) {
    int overflow;
    const int64_t integer = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) return false;
    if (IsIntegral(dtype)) {
      static_assert(std::endian::native == std::endian::little);  // A narrow value comes first.
      if (!Holds(dtype, integer)) return false;
      return CopyElement(element, &integer, dtype), true;
    }
    real = static_cast<double>(integer);
  } else {
    if (DTypeOfScalar(number) != dtype) return false;
    return CopyElement(element, ValueOfScalar(number), dtype), true;
  }
  if (dtype == DType::kFloat64) return CopyElement(element, &real, dtype), true;
  const auto narrow = static_cast<float>(real);
  if (dtype != DType::kFloat32 || !(std::isnormal(narrow) || narrow == real)) return false;
  std::memcpy(element, &narrow, sizeof narrow);
  return true;
}

py::object AsNumPyScalar(PyObject* object) {
  return IsScalar(object) ? Checked(GetValue(object, nullptr))
                          : py::reinterpret_borrow<py::object>(object);
}

py::object AsOperand(PyObject* object) {
  if (!object || !IsScalar(object)) return py::reinterpret_borrow<py::object>(object);
  const ScalarObject& scalar = ScalarOf(object);
  py::object array = NewNDArray(np_type);
  ArrayOf(array.ptr()) = NewDense({}, scalar.dtype);
  std::memcpy(ArrayOf(array.ptr()).data(), scalar.value, SizeOf(scalar.dtype));
  DeviceOf(array.ptr()) = scalar.device;
  if (scalar.origin) array.attr("_origin") = py::handle(scalar.origin);
  return array;
}

void BindScalar(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  scalar_metatype = NewMetatype("mxlite._core.np.ScalarType",
                                {{Py_tp_hash, reinterpret_cast<void*>(HashType)},
                                 {Py_tp_richcompare, reinterpret_cast<void*>(CompareTypes)}});
  module.attr("ScalarType") = py::handle(reinterpret_cast<PyObject*>(scalar_metatype));
  py::list types;
  for (size_t index = 0; index < kinds.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    Kind& kind = kinds[index];
    kind.descriptor = reinterpret_cast<PyArray_Descr*>(FromDType(dtype).release().ptr());
    PyTypeObject* numpy_type = kind.descriptor->typeobj;
    const std::string name = py::str(FromDType(dtype));
    kind.subtype = MakeType(name, numpy_type, numpy_type);
    kind.lookalike = MakeType(name + "_like", numpy_type, &PyBaseObject_Type);
    types.append(py::make_tuple(py::handle(reinterpret_cast<PyObject*>(kind.subtype)),
                                py::handle(reinterpret_cast<PyObject*>(kind.lookalike))));
  }
  for (const bool value : {false, true}) {
    booleans[value] = Allocate(DType::kBool, 0).release().ptr();
    CopyElement(ValueOfScalar(booleans[value]), &value, DType::kBool);
  }
  module.attr("scalar_types") = types;
  module.def("as_scalar", AsScalar);
  module.def("avoid_scalar_subtypes", [] { avoids_subtypes = true; });
}

}  // namespace mxlite::python

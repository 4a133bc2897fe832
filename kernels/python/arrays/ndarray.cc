// The array types: their lifetime, attributes and method tables.
#include "python/arrays/ndarray.h"

#include <numeric>

#include "python/arrays/metatype.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/arrays/small.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

// Dead objects of the plain types, for reuse.
PyObject* spare_objects[256];
size_t spare_count = 0;

// Before Python 3.12 an allocation can start a collection, and with it any Python code. That must
// not come between a route's lookup and its run.
[[gnu::noinline]] py::object Allocate(PyTypeObject* type) {
  const bool was_enabled = PyGC_Disable();
  PyObject* object = type->tp_alloc(type, 0);
  if (was_enabled) PyGC_Enable();
  return Checked(object);
}

// An array can be in a cycle only through its origin, so a plain one is tracked once it has one.
int Traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(reinterpret_cast<NDArrayObject*>(self)->origin);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

int Clear(PyObject* self) {
  Py_CLEAR(reinterpret_cast<NDArrayObject*>(self)->origin);
  return 0;
}

void Deallocate(PyObject* self) {
  auto* object = reinterpret_cast<NDArrayObject*>(self);
  PyObject_GC_UnTrack(self);
  if (object->weak_references) PyObject_ClearWeakRefs(self);
  object->array.~Array();
  Py_XDECREF(object->origin);
  PyTypeObject* type = Py_TYPE(self);
  if (kReusesObjects && IsPlainArray(self) && spare_count < std::size(spare_objects)) {
    spare_objects[spare_count++] = self;
  } else {
    type->tp_free(self);
  }
  Py_DECREF(type);
}

// Adapts a function of the array to both a getter and a method without arguments.
template <auto kFunction, class Unused>
PyObject* OfArray(PyObject* self, Unused*) {
  return Guarded([&] { return py::object(kFunction(ArrayOf(self))).release().ptr(); });
}

template <auto kFunction>
PyGetSetDef Attribute(const char* name, const char* doc) {
  return {name, OfArray<kFunction, void>, nullptr, doc, nullptr};
}

template <auto kFunction>
PyMethodDef Method(const char* name, const char* doc) {
  return {name, OfArray<kFunction, PyObject>, METH_NOARGS, doc};
}

PyCFunction FastMethod(PyObject* (*method)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*)) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(method));
}

py::tuple Shape(const Array& array) { return FromDims(array.shape); }
py::int_ Rank(const Array& array) { return array.shape.size(); }
py::int_ Size(const Array& array) { return Product(array.shape); }
py::object ElementType(const Array& array) { return ScalarType(array.dtype); }
py::bool_ IsOpaque(const Array& array) {
  return array.backing->layout && !array.backing->layout->host_type();
}
py::bool_ Writable(const Array& array) { return IsWritable(array); }
py::object Descriptor(const Array& array) { return FromDType(array.dtype); }
py::object SpecOf(const Array& array) { return FromSpec(array.spec()); }
py::object DenseSpecOf(const Array& array) {
  return FromSpec({array.shape, array.dtype, nullptr, {}});
}
py::none WaitToRead(const Array& array) {
  BeforeRead(*array.backing, "it was waited for");
  return {};
}
py::str LayoutName(const Array& array) {
  return array.backing->layout ? array.backing->layout->name() : "dense";
}

py::object Detach(const Array& array) {
  py::object alias = Wrap(array);
  DeviceOf(alias.ptr()) = DeviceOf(ObjectOf(array));
  return Retyped(std::move(alias), ResultType(ndarray_type, ObjectOf(array)));
}

py::object AsNd(const Array& array) {
  return Retyped(py::reinterpret_borrow<py::object>(ObjectOf(array)), ndarray_type);
}

void RequirePlain(PyObject* array) {
  if (IsPlainArray(array)) return;
  throw Error(ErrorKind::kType, "np arrays are dense; convert this one with tostype('default')");
}

PyObject* As(PyObject* self, PyObject* kind) {
  return Guarded([&] {
    RequirePlain(self);
    auto* type = reinterpret_cast<PyTypeObject*>(kind);
    if (!PyType_Check(kind) ||
        (type != ndarray_type && type != np_type && type->tp_base != np_type)) {
      throw Error(ErrorKind::kType, "expected NDArray, np.ndarray or a subclass of np.ndarray");
    }
    return Retyped(py::reinterpret_borrow<py::object>(self), type).release().ptr();
  });
}

// Objects change between these types, and are reused across them, so all must be laid out alike.
PyObject* CheckSubclass(PyObject* subclass, PyObject*) {
  const auto* type = reinterpret_cast<PyTypeObject*>(subclass);
  if (type->tp_base == np_type && type->tp_basicsize == np_type->tp_basicsize &&
      type->tp_dictoffset == 0 && !type->tp_finalize) {
    Py_RETURN_NONE;
  }
  return PyErr_Format(PyExc_TypeError,
                      "a subclass of np.ndarray must be a direct one, with `__slots__ = ()` and no "
                      "`__del__`");
}

PyObject* GetOrigin(PyObject* self, void*) {
  PyObject* origin = reinterpret_cast<NDArrayObject*>(self)->origin;
  return Py_NewRef(origin ? origin : Py_None);
}

int SetOrigin(PyObject* self, PyObject* origin, void*) {
  if (origin && origin != Py_None && !PyObject_GC_IsTracked(self)) PyObject_GC_Track(self);
  Py_XSETREF(reinterpret_cast<NDArrayObject*>(self)->origin,
             origin == Py_None ? nullptr : Py_XNewRef(origin));
  return 0;
}

PyGetSetDef attributes[] = {
    Attribute<Shape>("shape", "The size of each axis."),
    Attribute<Rank>("ndim", "The number of axes."),
    Attribute<Size>("size", "The number of elements."),
    Attribute<ElementType>("dtype", "The type of the elements, such as numpy.float32."),
    Attribute<LayoutName>("layout", "How the values lie in memory: 'dense', or such as 'nhwc'."),
    Attribute<IsOpaque>("is_opaque", "Whether the layout is a backend's own."),
    Attribute<Writable>(
        "writable",
        "False for small weights, broadcasts, diagonals, windows and shared read-only memory."),
    Attribute<SpecOf>("_spec", nullptr),
    Attribute<DenseSpecOf>("_dense_spec", nullptr),
    {"_origin", GetOrigin, SetOrigin, nullptr, nullptr},
    {},
};

PyMethodDef methods[] = {
    Method<CopyToNumPy>("asnumpy", "asnumpy($self)\n--\n\nReturn a copy as a NumPy array."),
    Method<WaitToRead>("wait_to_read",
                       "wait_to_read($self)\n--\n\nReturn once the values have been computed."),
    Method<Detach>(
        "detach",
        "detach($self)\n--\n\nReturn an array that shares these values, and is not recorded."),
    Method<AsNd>("as_nd_ndarray",
                 "as_nd_ndarray($self)\n--\n\nReturn an nd array that shares these values."),
    Method<ExportToNumPy>("_export", nullptr),
    {"reshape", FastMethod(Reshape), METH_FASTCALL | METH_KEYWORDS,
     "reshape($self, *shape, **kwargs)\n--\n\n"
     "Return a view with another shape, which may use the codes of nd.reshape."},
    {"_as", As, METH_O, nullptr},
    {"_view", View, METH_O, nullptr},
    {},
};

PyMemberDef members[] = {
    {"__weaklistoffset__", T_PYSSIZET, offsetof(NDArrayObject, weak_references), READONLY, nullptr},
    {"_device", T_INT, offsetof(NDArrayObject, device), 0, nullptr},
    {},
};

int SetShape(PyObject* self, PyObject* shape, void*) {
  return Guarded<-1>([&] {
    if (!shape) throw Error(ErrorKind::kType, "an array's shape cannot be deleted");
    if (reinterpret_cast<NDArrayObject*>(self)->origin) {
      throw Error(ErrorKind::kValue, "the shape of a recorded array cannot be set; use reshape");
    }
    const py::object view = Checked(NpReshape(self, &shape, 1, nullptr));
    Array& array = ArrayOf(self);
    if (!IsNDArray(view.ptr()) ||
        (ArrayOf(view.ptr()).backing != array.backing && Product(array.shape) > 0)) {
      PyErr_SetString(PyExc_AttributeError, "this shape would take a copy; use reshape");
      return -1;
    }
    array.shape = ArrayOf(view.ptr()).shape;
    array.strides = ArrayOf(view.ptr()).strides;
    return 0;
  });
}

// `isinstance` asks for this, so libraries that test for NumPy's array in Python take np's as one.
// Another dialect's array makes no such claim.
PyObject* GetClass(PyObject* self, void*) {
  PyTypeObject* type = Py_IS_TYPE(self, np_type) ? &PyArray_Type : Py_TYPE(self);
  return Py_NewRef(reinterpret_cast<PyObject*>(type));
}

PyGetSetDef np_attributes[] = {
    {"__class__", GetClass, nullptr, nullptr, nullptr},
    {"shape", OfArray<Shape, void>, SetShape, "The size of each axis.", nullptr},
    Attribute<Descriptor>("dtype", "The type of the elements, as a NumPy dtype."),
    {"T", NpTransposed, nullptr, "A view with the axes reversed.", nullptr},
    {},
};

PyMethodDef np_methods[] = {
    {"__init_subclass__", CheckSubclass, METH_NOARGS | METH_CLASS, nullptr},
    {"reshape", FastMethod(NpReshape), METH_FASTCALL | METH_KEYWORDS,
     "reshape($self, *shape, order='C', copy=None)\n--\n\n"
     "Return the values in another shape, as a view where that can be."},
    {"transpose", FastMethod(NpTranspose), METH_FASTCALL | METH_KEYWORDS,
     "transpose($self, *axes)\n--\n\n"
     "Return a view with the axes in another order, by default reversed."},
    {"ravel", FastMethod(NpRavel), METH_FASTCALL | METH_KEYWORDS,
     "ravel($self, order='C')\n--\n\nReturn the values with one axis, as a view where that can "
     "be."},
    {},
};

// The consumer holds a NumPy view, and with it an export.
int GetBuffer(PyObject* self, Py_buffer* buffer, int flags) {
  buffer->obj = nullptr;
  return Guarded<-1>(
      [&] { return PyObject_GetBuffer(ExportToNumPy(ArrayOf(self)).ptr(), buffer, flags); });
}

// Returns the one element as a Python number.
py::object Element(const Array& array) {
  if (Product(array.shape) != 1) {
    throw Error(ErrorKind::kType, "only an array of one element is a number, but this has shape " +
                                      ToString(array.shape));
  }
  BeforeRead(*array.backing, "it was read");
  const void* data = array.data();
  if (!array.backing->layout) {
    if (array.dtype == DType::kFloat32) return py::float_(*static_cast<const float*>(data));
    if (array.dtype == DType::kFloat64) return py::float_(*static_cast<const double*>(data));
    if (array.dtype == DType::kInt64) return py::int_(*static_cast<const int64_t*>(data));
    if (array.dtype == DType::kBool) return py::bool_(*static_cast<const uint8_t*>(data) != 0);
  }
  return CopyToNumPy(array).attr("item")();
}

template <PyObject* (*kConvert)(PyObject*)>
PyObject* ToNumber(PyObject* self) {
  return Guarded([&] { return kConvert(Element(ArrayOf(self)).ptr()); });
}

int IsTrue(PyObject* self) {
  return Guarded<-1>([&] {
    const Array& array = ArrayOf(self);
    if (Product(array.shape) == 1) return PyObject_IsTrue(Element(array).ptr());
    throw Error(ErrorKind::kValue, "the truth of an array of shape " + ToString(array.shape) +
                                       " is ambiguous; use any(), all() or size");
  });
}

py::object MakeNpType() {
  Slots slots = {
      {Py_tp_doc, const_cast<char*>("An array with the semantics of NumPy's.")},
      {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
      {Py_tp_hash, reinterpret_cast<void*>(PyObject_HashNotImplemented)},
      {Py_tp_getset, np_attributes},
      {Py_tp_methods, np_methods},
      {Py_nb_float, reinterpret_cast<void*>(ToNumber<PyNumber_Float>)},
      {Py_nb_int, reinterpret_cast<void*>(ToNumber<PyNumber_Long>)},
      {Py_nb_bool, reinterpret_cast<void*>(IsTrue)},
      {Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)},
  };
  AddUfuncSlots(slots);
  AddNpIndexingSlots(slots);
  AddNpIterationSlots(slots);
  slots.push_back({});
  PyType_Spec spec = {"mxlite.np.ndarray", sizeof(NDArrayObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  return Checked(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(ndarray_type)));
}

// np's scalars count as NDArrays, since all that reads an NDArray takes them.
PyObject* IsInstance(PyObject* kind, PyObject* object) {
  auto* type = reinterpret_cast<PyTypeObject*>(kind);
  return PyBool_FromLong(PyObject_TypeCheck(object, type) ||
                         (type == ndarray_type && IsScalar(object)));
}

PyMethodDef metatype_methods[] = {{"__instancecheck__", IsInstance, METH_O, nullptr}, {}};

py::object Empty(const Spec& spec) {
  if (!spec.strides.empty()) throw Error(ErrorKind::kValue, "a new array cannot be strided");
  if (spec.is_encoded())
    throw Error(ErrorKind::kValue, "an encoded array cannot be without values");
  const Array array = ArrayOn(Buffer::Allocate(spec.bytes()), spec);
  if (spec.layout && spec.layout->is_padded()) std::memset(array.data(), 0, spec.bytes());
  return Wrap(array);
}

// MXNet's pickles call NDArray(None), and then give that placeholder its values.
PyObject* NewPlaceholder(PyTypeObject* type, PyObject* args, PyObject* kwargs) {
  return Guarded([&] {
    if (type != ndarray_type || (kwargs && PyDict_Size(kwargs) > 0) ||
        PyTuple_GET_SIZE(args) != 1 || PyTuple_GET_ITEM(args, 0) != Py_None) {
      throw Error(ErrorKind::kType,
                  "the class cannot be called; make an array with nd.array or np.array");
    }
    return Empty({{0}, DType::kFloat32, nullptr, {}}).release().ptr();
  });
}

void FillPlaceholder(py::handle placeholder, py::handle source) {
  if (!IsNDArray(placeholder.ptr()) || !IsNDArray(source.ptr()) ||
      Product(ArrayOf(placeholder.ptr()).shape) != 0 || !placeholder.attr("_origin").is_none()) {
    throw Error(ErrorKind::kValue, "only a new NDArray(None) can take a pickled state");
  }
  ArrayOf(placeholder.ptr()) = ArrayOf(source.ptr());
}

}  // namespace

py::object NewNDArray(PyTypeObject* plain_type) {
  PyObject* self;
  if (spare_count > 0) [[likely]] {
    self = PyObject_Init(spare_objects[--spare_count], plain_type);
  } else {
    self = Allocate(plain_type).release().ptr();
    PyObject_GC_UnTrack(self);
  }
  auto* object = reinterpret_cast<NDArrayObject*>(self);
  object->weak_references = object->origin = nullptr;
  object->device = 0;
  new (&object->array) Array;
  return py::reinterpret_steal<py::object>(self);
}

py::object Retyped(py::object array, PyTypeObject* plain_type) {
  PyObject* old = array.ptr();
  if (Py_IS_TYPE(old, plain_type) || !IsPlainArray(old)) return array;
  if (Py_REFCNT(old) == 1) {
    Py_DECREF(Py_TYPE(old));
    Py_INCREF(plain_type);
    Py_SET_TYPE(old, plain_type);
    return array;
  }
  py::object alias = NewNDArray(plain_type);
  ArrayOf(alias.ptr()) = ArrayOf(old);
  DeviceOf(alias.ptr()) = DeviceOf(old);
  SetOrigin(alias.ptr(), reinterpret_cast<NDArrayObject*>(old)->origin, nullptr);
  return alias;
}

py::object NewNDArray(const Layout* layout) {
  if (!layout || !layout->host_type()) return NewNDArray();
  py::object object = Allocate(static_cast<PyTypeObject*>(layout->host_type()));
  new (&ArrayOf(object.ptr())) Array;
  return object;
}

py::object Wrap(const Array& array) {
  py::object object = NewNDArray(array.backing->layout.get());
  ArrayOf(object.ptr()) = array;
  return object;
}

Array DenseCopy(const Array& array) {
  Array copy = NewDense(array.shape, array.dtype);
  host::Copy(array, copy);
  return copy;
}

Array CopyOfView(const Array& view) {
  static KnownOperator copy("_copy"), transpose("transpose");
  // A kernel can write through a transpose of all of its result, though not through a view of it.
  Dims order(view.shape.size(), 0), axes = order;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](int64_t axis) { return view.strides[axis]; });
  Array whole = view;
  for (size_t place = 0; place < order.size(); ++place) {
    whole.shape[place] = view.shape[order[place]],
    whole.strides[place] = view.strides[order[place]];
    axes[order[place]] = place;
  }
  const bool is_transpose = view.backing->pending && IsContiguous(whole.shape, whole.strides);
  whole.strides.clear();
  const py::object permutation = is_transpose ? py::object(FromDims(axes)) : py::object();
  Invocation invocation((is_transpose ? transpose : copy).signature());
  invocation.AddInput(is_transpose ? whole : view);
  if (is_transpose) invocation.Set("axes", permutation.ptr());
  return ArrayOf(Dispatch(invocation).ptr());
}

void MakeDense(const Array& array) {
  Backing& backing = *array.backing;
  if (backing.layout && backing.layout->host_type()) {
    throw Error(ErrorKind::kValue, "a " + backing.layout->name() +
                                       " array has no views; convert it with tostype('default')");
  }
  if (IsSmall(array)) throw std::logic_error("a small array was about to be made dense");
  // The copy lets other threads run, and one of them may write or convert the backing meanwhile.
  while (backing.layout) {
    const uint64_t version = backing.version;
    const Array dense = DenseCopy(array);
    // Pending readers have routes for the old layout.
    BeforeWrite(backing, "one of its inputs was made dense");
    if (!backing.layout || backing.version != version) continue;
    backing.buffer = dense.backing->buffer;
    backing.layout = nullptr;
  }
}

bool IsWritable(const Array& array) {
  // With more elements than places for them, as in sliding windows, some must overlap.
  int64_t places = 1, elements = 1;
  for (size_t axis = 0; axis < array.strides.size(); ++axis) {
    if (array.strides[axis] == 0 && array.shape[axis] > 1) return false;
    places += std::abs(array.strides[axis]) * (array.shape[axis] - 1);
    elements *= array.shape[axis];
  }
  return !array.backing->read_only && !array.is_read_only_view &&
         (elements <= places || elements == 0);
}

void CheckWritable(const Array& array) {
  if (IsWritable(array)) [[likely]]
    return;
  const std::string remedy = "; to_layout('dense') gives a copy that can be written";
  if (IsSmall(array)) {
    throw Error(ErrorKind::kValue, "the destination has the layout " +
                                       array.backing->layout->name() + ", and so is read-only" +
                                       remedy);
  }
  throw Error(
      ErrorKind::kValue,
      array.backing->read_only
          ? "the destination shares a read-only NumPy array, or is a view of small weights" + remedy
          : "the destination is a broadcast, a diagonal or a window, and so is read-only");
}

void BindNDArray(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  Slots slots = {
      {Py_tp_doc, const_cast<char*>("An array of numbers, in dense or opaque storage.")},
      {Py_tp_new, reinterpret_cast<void*>(NewPlaceholder)},
      {Py_tp_dealloc, reinterpret_cast<void*>(Deallocate)},
      {Py_tp_traverse, reinterpret_cast<void*>(Traverse)},
      {Py_tp_clear, reinterpret_cast<void*>(Clear)},
      {Py_tp_hash, reinterpret_cast<void*>(PyBaseObject_Type.tp_hash)},
      {Py_tp_getset, attributes},
      {Py_tp_methods, methods},
      {Py_tp_members, members},
  };
  AddArithmeticSlots(slots);
  AddIndexingSlots(slots);
  slots.push_back({});
  PyType_Spec spec = {"mxlite.nd.NDArray", sizeof(NDArrayObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots.data()};
  py::object type = Checked(PyType_FromSpec(&spec));
  // Makes NumPy's scalars and arrays leave mixed arithmetic to us.
  type.attr("__array_priority__") = 1000.0;
  module.attr("NDArray") = type;
  ndarray_type = reinterpret_cast<PyTypeObject*>(type.release().ptr());
  module.attr("ndarray") = MakeNpType();
  np_type =
      reinterpret_cast<PyTypeObject*>(module.attr("ndarray").cast<py::object>().release().ptr());
  PyTypeObject* metatype =
      NewMetatype("mxlite._core.ArrayType", {{Py_tp_methods, metatype_methods}});
  for (PyTypeObject* each : {ndarray_type, np_type}) {
    SetMetatype(reinterpret_cast<PyObject*>(each), metatype);
  }
  BindSmall(module);
  module.def("empty", Empty);
  module.def("is_np",
             [](py::handle object) { return IsNpArray(object.ptr()) || IsScalar(object.ptr()); });
  module.def("as_np", [](py::handle array) {
    if (IsScalar(array.ptr())) return AsOperand(array.ptr());
    RequirePlain(array.ptr());
    return Retyped(py::reinterpret_borrow<py::object>(array), ResultType(np_type, array.ptr()));
  });
  module.def("fill_placeholder", FillPlaceholder);
}

}  // namespace mxlite::python

// The type that each kind of callable in C is made from.
#include "python/dispatch/callable.h"

namespace mxlite::python {
namespace {

PyObject* BindAsMethod(PyObject* self, PyObject* instance, PyObject*) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

PyObject* Represent(PyObject* self) {
  return Guarded([&] {
    const py::handle callable = self;
    const py::str text =
        py::str("<{} {}>").format(callable.attr("_noun"), callable.attr("__name__"));
    return Py_NewRef(text.ptr());
  });
}

// Pickle and copy treat it as the global of that name.
PyObject* Reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(CallableObject, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(CallableObject, dict), READONLY, nullptr},
    {},
};
PyMethodDef methods[] = {{"__reduce__", Reduce, METH_NOARGS, nullptr}, {}};

}  // namespace

PyTypeObject* MakeCallableType(py::module_ module, const char* name, size_t size, const char* noun,
                               PyGetSetDef getter) {
  // The type points to them for ever.
  auto* getters = new PyGetSetDef[3]{
      {"__dict__", PyObject_GenericGetDict, nullptr, nullptr, nullptr}, getter, {}};
  PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
      {Py_tp_descr_get, reinterpret_cast<void*>(BindAsMethod)},
      {Py_tp_repr, reinterpret_cast<void*>(Represent)},
      {Py_tp_members, members},
      {Py_tp_getset, getters},
      {Py_tp_methods, methods},
      {},
  };
  // Python skips making a bound method only for an immutable type.
  PyType_Spec spec = {name, static_cast<int>(size), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                          Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  auto* type = reinterpret_cast<PyTypeObject*>(Checked(PyType_FromSpec(&spec)).release().ptr());
  py::handle(type->tp_dict)["_noun"] = noun;
  PyType_Modified(type);
  if (PyModule_AddType(module.ptr(), type) < 0) throw py::error_already_set();
  return type;
}

}  // namespace mxlite::python

// The iterator over the first axis of an np array.
#include "python/arrays/ndarray.h"

namespace mxlite::python {
namespace {

struct ArrayIterator {
  PyObject base;
  PyObject* array;
  Py_ssize_t next, length;
};

ArrayIterator& IteratorOf(PyObject* self) { return *reinterpret_cast<ArrayIterator*>(self); }

PyObject* NextItem(PyObject* self) {
  ArrayIterator& iterator = IteratorOf(self);
  if (iterator.next >= iterator.length) return nullptr;
  PyObject* index = PyLong_FromSsize_t(iterator.next++);
  PyObject* item = index ? PyObject_GetItem(iterator.array, index) : nullptr;
  Py_XDECREF(index);
  return item;
}

int TraverseIterator(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(IteratorOf(self).array);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

void DeallocateIterator(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  Py_DECREF(IteratorOf(self).array);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

// Copies and pickles go on from the same item.
PyObject* ReduceIterator(PyObject* self, PyObject*) {
  return Guarded([&] {
    const ArrayIterator& iterator = IteratorOf(self);
    const py::object rest =
        py::handle(iterator.array)[py::slice(iterator.next, iterator.length, 1)];
    const py::object iterate = py::module_::import("builtins").attr("iter");
    return py::make_tuple(iterate, py::make_tuple(rest)).release().ptr();
  });
}

PyTypeObject* MakeIteratorType() {
  static PyMethodDef members[] = {{"__reduce__", ReduceIterator, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {
      {Py_tp_dealloc, reinterpret_cast<void*>(DeallocateIterator)},
      {Py_tp_traverse, reinterpret_cast<void*>(TraverseIterator)},
      {Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
      {Py_tp_iternext, reinterpret_cast<void*>(NextItem)},
      {Py_tp_methods, members},
      {},
  };
  PyType_Spec spec = {"mxlite._core.np.Iterator", sizeof(ArrayIterator), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots};
  return reinterpret_cast<PyTypeObject*>(Checked(PyType_FromSpec(&spec)).release().ptr());
}

PyTypeObject* iterator_type;

PyObject* Iterate(PyObject* self) {
  const Dims& shape = ArrayOf(self).shape;
  if (shape.empty()) return PyErr_Format(PyExc_TypeError, "a 0-d array cannot be iterated over");
  const Py_ssize_t length = shape[0];
  ArrayIterator* iterator = PyObject_GC_New(ArrayIterator, iterator_type);
  if (!iterator) return nullptr;
  iterator->array = Py_NewRef(self);
  iterator->next = 0;
  iterator->length = length;
  PyObject_GC_Track(iterator);
  return &iterator->base;
}

}  // namespace

void AddNpIterationSlots(Slots& slots) {
  iterator_type = MakeIteratorType();
  slots.push_back({Py_tp_iter, reinterpret_cast<void*>(Iterate)});
}

}  // namespace mxlite::python

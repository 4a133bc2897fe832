// Error translation, and the conversions that casters.h declares.
#include "python/interpreter.h"

namespace mxlite::python {
namespace {

void RaiseError(ErrorKind kind, const char* message) {
  constexpr const char* kClasses[] = {"InvalidValueError", "InvalidTypeError", "InvalidIndexError",
                                      "OutOfMemoryError"};
  const auto errors = py::reinterpret_steal<py::object>(PyImport_ImportModule("mxlite.errors"));
  if (errors) PyErr_SetString(errors.attr(kClasses[static_cast<int>(kind)]).ptr(), message);
}

}  // namespace

void Raise(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (py::error_already_set& error) {
    // Unlike restore(), this may be repeated. Unlike PyErr_SetObject, it keeps the traceback and
    // the context.
    PyErr_Restore(error.type().inc_ref().ptr(), error.value().inc_ref().ptr(),
                  error.trace().inc_ref().ptr());
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const Error& error) {
    RaiseError(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    RaiseError(ErrorKind::kMemory, "out of memory");
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

Dims ToDims(py::handle sequence) {
  Dims dims;
  const py::object items = Checked(PySequence_Tuple(sequence.ptr()));
  for (PyObject* item :
       std::span(PySequence_Fast_ITEMS(items.ptr()), PyTuple_GET_SIZE(items.ptr()))) {
    int overflow;
    dims.push_back(PyLong_AsLongLongAndOverflow(item, &overflow));
    if (dims.back() == -1 && PyErr_Occurred()) throw py::error_already_set();
    if (overflow) {
      throw Error(ErrorKind::kMemory, "the shape " + std::string(py::str(sequence)) +
                                          " is too large: its size overflows 64 bits");
    }
  }
  return dims;
}

py::tuple FromDims(const Dims& dims) {
  py::tuple tuple(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, py::int_(dims[axis]).release().ptr());
  }
  return tuple;
}

Spec ToSpec(py::handle source) {
  const py::tuple fields = py::reinterpret_borrow<py::object>(source);
  Spec spec{ToDims(fields[0]), ToDType(fields[1]), nullptr, {}};
  if (!fields[2].is_none()) spec.layout = fields[2].cast<Ref<Layout>>();
  if (!fields[3].is_none()) spec.strides = ToDims(fields[3]);
  CheckSpec(spec);
  return spec;
}

py::object FromSpec(const Spec& spec) {
  const py::object strides = spec.strides.empty() ? py::object(py::none()) : FromDims(spec.strides);
  return hooks.spec(spec.shape, spec.dtype, spec.layout, strides);
}

}  // namespace mxlite::python

// Keeps the overrides in context variables, so that threads and asyncio tasks each have their own.
#include "python/dispatch/modes.h"

namespace mxlite::python {
namespace {

// mxlite._runtime.config packs its settings into a word. A context overrides some bits of the
// default: the variable holds their mask in its upper half and their values in its lower.
uint32_t default_modes = 0;
PyObject* mode_overrides;
// What that held as each open `with` began, as nested pairs with the innermost first.
PyObject* outer_overrides;

py::object ValueOf(PyObject* variable, py::handle fallback) {
  PyObject* value;
  if (PyContextVar_Get(variable, fallback.ptr(), &value) < 0) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(value);
}

// The two halves of `with` for a mxlite._runtime.config.Override.
void EnterOverride(py::handle self) {
  const auto mask = self.attr("_mask").cast<uint64_t>(), bits = self.attr("_bits").cast<uint64_t>();
  const py::object outer = ValueOf(mode_overrides, py::int_(0));
  const py::int_ inner((outer.cast<uint64_t>() & ~mask) | mask << 32 | bits);
  const py::tuple stack = py::make_tuple(outer, ValueOf(outer_overrides, py::none()));
  Checked(PyContextVar_Set(outer_overrides, stack.ptr()));
  Checked(PyContextVar_Set(mode_overrides, inner.ptr()));
}

void ExitOverride(py::handle self, const py::args&) {
  const py::object top = ValueOf(outer_overrides, py::none());
  if (top.is_none()) throw py::value_error("a `with` ended in a context where it had not begun");
  const auto [outer, rest] = top.cast<std::pair<uint64_t, py::object>>();
  const auto mask = self.attr("_mask").cast<uint64_t>(), ours = mask << 32 | mask;
  const auto inner = ValueOf(mode_overrides, py::int_(0)).cast<uint64_t>();
  Checked(PyContextVar_Set(outer_overrides, rest.ptr()));
  Checked(PyContextVar_Set(mode_overrides, py::int_((inner & ~ours) | (outer & ours)).ptr()));
}

}  // namespace

uint32_t Modes() {
  PyObject* overrides;
  if (PyContextVar_Get(mode_overrides, nullptr, &overrides) < 0) throw py::error_already_set();
  if (!overrides) return default_modes;
  const uint64_t word = PyLong_AsUnsignedLongLongMask(overrides);
  Py_DECREF(overrides);
  return (default_modes & ~(word >> 32)) | static_cast<uint32_t>(word);
}

bool IsRecording() { return Modes() & 1; }

void BindModes(py::module_ module) {
  module.def("modes", Modes);
  module.def("is_recording", IsRecording);
  module.def("set_default_modes", [](uint32_t mask, uint32_t modes) {
    default_modes = (default_modes & ~mask) | modes;
  });
  mode_overrides = Checked(PyContextVar_New("mxlite_modes", nullptr)).release().ptr();
  module.attr("mode_overrides") = py::handle(mode_overrides);
  outer_overrides = Checked(PyContextVar_New("mxlite_outer_modes", nullptr)).release().ptr();
  const auto method = [](auto body) {
    return Checked(PyInstanceMethod_New(py::cpp_function(body).ptr()));
  };
  module.attr("enter_override") = method(EnterOverride);
  module.attr("exit_override") = method(ExitOverride);
}

}  // namespace mxlite::python

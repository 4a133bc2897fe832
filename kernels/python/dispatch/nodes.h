// Making and walking the tape's nodes, whose classes mxlite/autograd defines. A model may have a
// hundred thousand in a step, and in Python each would cost several times what a small kernel does.
#pragma once

#include "python/dispatch/dispatcher.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// An attribute of Python's objects, whose name is interned on first use.
class Field {
 public:
  constexpr Field(const char* text) : text_(text) {}

  py::object operator()(py::handle owner) { return Checked(PyObject_GetAttr(owner.ptr(), name())); }
  void Set(py::handle owner, py::handle value) {
    if (PyObject_SetAttr(owner.ptr(), name(), value.ptr()) < 0) throw py::error_already_set();
  }
  template <class... Objects>
  py::object Call(py::handle owner, const Objects&... arguments) {
    PyObject* all[] = {owner.ptr(), arguments.ptr()...};
    return Checked(PyObject_VectorcallMethod(name(), all, std::size(all), nullptr));
  }

 private:
  PyObject* name() { return name_ ? name_ : name_ = PyUnicode_InternFromString(text_); }

  const char* text_;
  PyObject* name_ = nullptr;
};

namespace field {
inline Field age("age"), inputs("inputs"), specs("specs"), outputs("outputs"), is_freed("is_freed"),
    request("request"), origin("_origin"), form("form"), arguments("arguments"), saved("saved"),
    backwards("backwards");
}

// mxlite/autograd/_backward.py sets these. `ages` numbers the nodes as they are made.
struct TapeNodes {
  py::handle call_type, variable_type, ages;
};

inline TapeNodes tape_nodes;

inline bool IsVariable(py::handle node) {
  return py::type::handle_of(node).is(tape_nodes.variable_type);
}
inline bool IsCall(py::handle node) { return py::type::handle_of(node).is(tape_nodes.call_type); }
inline bool IsFreed(py::handle node) { return field::is_freed(node).ptr() == Py_True; }

// Puts a call that has run on the tape, if one of its inputs is.
void RecordCall(const Invocation& invocation, const DescribedRoute& route,
                std::span<const Scalar> arguments, py::handle results);

// Returns the gradient of each input of a recorded call, from its operator's rules.
py::list RunRules(py::handle node, const py::list& grads, const py::tuple& wanted);
// Lets go of a node's inputs, and of what it has saved.
void FreeNode(py::handle node);

void BindRecording(py::module_ module);
void BindWalk(py::module_ module);

}  // namespace mxlite::python

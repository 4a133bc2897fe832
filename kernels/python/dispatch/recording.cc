// Makes the node of a call from its form, which Python works out once for each route.
#include <unordered_map>

#include "python/arrays/scalar.h"
#include "python/dispatch/nodes.h"
#include "python/dispatch/saved.h"
#include "python/dispatch/tape.h"

namespace mxlite::python {
namespace {

constexpr size_t kMaxForms = 2048;  // As many as there are routes.

// By the route's id. Never destroyed, as it holds Python objects.
auto& call_forms = *new std::unordered_map<uint64_t, py::object>;

// None if the array is absent, or has no place on the tape any more.
py::object LiveOrigin(py::handle array) {
  if (array.is_none()) return py::none();
  const py::object origin = field::origin(array);
  return origin.is_none() || IsFreed(PyTuple_GET_ITEM(origin.ptr(), 0)) ? py::none() : origin;
}

bool WantsGradient(py::handle origin) {
  if (origin.is_none()) return false;
  const py::handle node = PyTuple_GET_ITEM(origin.ptr(), 0);
  return !IsVariable(node) || PyUnicode_CompareWithASCIIString(field::request(node).ptr(), "null");
}

// `arrays` are the inputs, with None for those that are absent, and then the outputs.
void RecordNode(py::handle form, py::handle arguments, const py::list& arrays) {
  static Field form_field("form"), arguments_field("arguments"), saved_field("saved"),
      backwards("backwards");
  const py::object specs = field::specs(form);
  const size_t count = py::len(specs);
  py::tuple origins(count), wanted(count);
  bool is_constant = true;
  for (size_t place = 0; place < count; ++place) {
    const py::object origin = LiveOrigin(arrays[place]);
    is_constant &= origin.is_none();
    origins[place] = origin;
    wanted[place] = py::bool_(WantsGradient(origin));
  }
  if (is_constant) return;

  const py::tuple backward = backwards(form)[wanted];
  const py::list places = backward[1];
  py::tuple saved(places.empty() ? 0 : arrays.size());
  for (size_t place = 0; place < saved.size(); ++place) saved[place] = py::none();
  for (py::handle place : places) {
    const size_t at = PyLong_AsSize_t(place.ptr());
    saved[at] = py::cast(std::make_unique<Saved>(ArrayOf(AsOperand(arrays[at].ptr()).ptr())));
  }

  auto* type = reinterpret_cast<PyTypeObject*>(tape_nodes.call_type.ptr());
  const py::object node = Checked(type->tp_alloc(type, 0));
  field::age.Set(node, Checked(PyIter_Next(tape_nodes.ages.ptr())));
  field::inputs.Set(node, origins);
  field::specs.Set(node, specs);
  field::outputs.Set(node, field::outputs(form));
  field::is_freed.Set(node, Py_False);
  form_field.Set(node, form);
  arguments_field.Set(node, arguments);
  saved_field.Set(node, saved);
  for (size_t place = count; place < arrays.size(); ++place) {
    field::origin.Set(arrays[place], py::make_tuple(node, place - count));
  }
}

}  // namespace

[[gnu::noinline]] void RecordCall(const Invocation& invocation, const DescribedRoute& route,
                                  std::span<const Scalar> arguments, py::handle results) {
  static Field absent("absent");
  py::list arrays;
  for (const Array* input : invocation.inputs) arrays.append(py::handle(ObjectOf(*input)));
  if (PyList_Check(results.ptr())) {
    for (py::handle result : results) arrays.append(result);
  } else {
    arrays.append(results);
  }
  if (const auto known = call_forms.find(route.id); known != call_forms.end()) {
    const py::object form = known->second;
    for (py::handle place : absent(form)) arrays.insert(place.cast<size_t>(), py::none());
    return RecordNode(form, FromScalars(arguments), arrays);
  }
  const py::object form = tape_hooks.record_call(
      Described(route).Description(), FromScalars(arguments), arrays, invocation.inputs.size());
  if (call_forms.size() >= kMaxForms) std::exchange(call_forms, {});
  call_forms.emplace(route.id, form);
}

void BindRecording(py::module_ module) {
  module.def("record_node", RecordNode);
  module.def("set_tape_nodes", [](py::object call_type, py::object variable_type, py::object ages) {
    tape_nodes = {call_type.release(), variable_type.release(), ages.release()};
  });
}

}  // namespace mxlite::python

// Makes the node of a call and runs its rules, by the form that Python works out for its route.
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

// Cycles come of the objects that other kinds of node hold, such as a user's Function. Calls that
// lead back only to variables are hidden from the garbage collector, as they would otherwise set
// off full collections: a third of the time of a step of 13,000 calls.
bool MayLeadToCycle(py::handle origin) {
  if (origin.is_none()) return false;
  PyObject* node = PyTuple_GET_ITEM(origin.ptr(), 0);
  return !IsVariable(node) && PyObject_GC_IsTracked(node);
}

// Shows the collector the calls that led to `last`, so that the history of a tracked node is too.
void TrackHistory(py::handle last) {
  std::vector<py::object> origins = {py::reinterpret_borrow<py::object>(last)};
  while (!origins.empty()) {
    const py::object origin = std::move(origins.back());
    origins.pop_back();
    if (origin.is_none()) continue;
    if (!PyObject_GC_IsTracked(origin.ptr())) PyObject_GC_Track(origin.ptr());
    PyObject* node = PyTuple_GET_ITEM(origin.ptr(), 0);
    if (PyObject_GC_IsTracked(node)) continue;
    const py::object inputs = field::inputs(node);
    if (py::len(inputs) == 0) continue;
    PyObject_GC_Track(node);
    if (!PyObject_GC_IsTracked(inputs.ptr())) PyObject_GC_Track(inputs.ptr());
    for (py::handle input : inputs) origins.push_back(py::reinterpret_borrow<py::object>(input));
  }
}

// `arrays` are the inputs, with None for those that are absent, and then the outputs.
void RecordNode(py::handle form, py::handle arguments, const py::list& arrays) {
  const py::object specs = field::specs(form);
  const size_t count = py::len(specs);
  py::tuple origins(count), wanted(count);
  bool is_constant = true, is_tracked = false;
  for (size_t place = 0; place < count; ++place) {
    const py::object origin = LiveOrigin(arrays[place]);
    is_constant &= origin.is_none();
    is_tracked |= MayLeadToCycle(origin);
    origins[place] = origin;
    wanted[place] = py::bool_(WantsGradient(origin));
  }
  if (is_constant) return;

  const py::tuple backward = field::backwards(form)[wanted];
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
  field::form.Set(node, form);
  field::arguments.Set(node, arguments);
  field::saved.Set(node, saved);
  for (size_t place = count; place < arrays.size(); ++place) {
    const py::tuple origin = py::make_tuple(node, place - count);
    field::origin.Set(arrays[place], origin);
    if (!is_tracked) PyObject_GC_UnTrack(origin.ptr());
  }
  if (is_tracked) {
    for (py::handle origin : origins) TrackHistory(origin);
  } else {
    for (PyObject* part : {node.ptr(), origins.ptr(), saved.ptr()}) PyObject_GC_UnTrack(part);
  }
}

// Returns an array that the node has saved, at the place on the tape that it had then.
py::object LoadSaved(py::handle node, size_t place) {
  static Field refuse("refuse_overwritten");
  const py::tuple saved = field::saved(node), inputs = field::inputs(node);
  const py::object array = saved[place].cast<const Saved&>().Load();
  if (array.is_none()) return refuse.Call(node, py::int_(place));
  if (place < inputs.size()) {
    field::origin.Set(array, inputs[place]);
  } else {
    field::origin.Set(array, py::make_tuple(node, place - inputs.size()));
  }
  return array;
}

// `_Reader` in mxlite/autograd/_calls.py lists the kinds.
py::object ReadArgument(py::handle reader, py::handle node, const py::list& grads) {
  if (reader.is_none()) return grads[0];
  if (PyLong_Check(reader.ptr())) return LoadSaved(node, reader.cast<size_t>());
  if (!PyTuple_Check(reader.ptr())) return reader(node, grads);
  return py::reinterpret_borrow<py::object>(PyTuple_GET_ITEM(reader.ptr(), 0));
}

}  // namespace

py::list RunRules(py::handle node, const py::list& grads, const py::tuple& wanted) {
  static Field usual_op("op"), own_op("_op");
  const py::object form = field::form(node);
  const py::object op = py::len(field::arguments(node)) ? own_op(node) : usual_op(form);
  const py::tuple backward = field::backwards(form)[wanted];
  const py::list steps = backward[0];
  py::list results(wanted.size());
  for (size_t at = 0; at < wanted.size(); ++at) results[at] = py::none();
  for (py::handle each : steps) {
    const auto step = py::reinterpret_borrow<py::tuple>(each);
    const py::list readers = step[2];
    py::tuple arguments(1 + readers.size());
    arguments[0] = op;
    for (size_t at = 0; at < readers.size(); ++at) {
      arguments[1 + at] = ReadArgument(readers[at], node, grads);
    }
    const py::object found = Checked(PyObject_Call(step[0].ptr(), arguments.ptr(), nullptr));
    size_t position = step[1].cast<size_t>();
    if (PyList_Check(found.ptr()) || PyTuple_Check(found.ptr())) {
      for (py::handle grad : found) results[position++] = grad;
    } else {
      results[position] = found;
    }
  }
  return results;
}

void FreeNode(py::handle node) {
  static Field free("free");
  if (!IsCall(node)) return void(free.Call(node));
  field::inputs.Set(node, py::tuple());
  field::saved.Set(node, py::tuple());
  field::is_freed.Set(node, Py_True);
}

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
  module.def("track_history", TrackHistory);
  module.def("load_saved", LoadSaved);
  module.def("set_tape_nodes", [](py::object call_type, py::object variable_type, py::object ages) {
    tape_nodes = {call_type.release(), variable_type.release(), ages.release()};
  });
}

}  // namespace mxlite::python

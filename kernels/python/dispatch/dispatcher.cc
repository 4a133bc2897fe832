// Finds a call's route in the cache, asks Python on a miss, and runs it.
#include "python/dispatch/dispatcher.h"

#include "mxlite/parallel.h"
#include "mxlite/stats.h"
#include "python/arrays/ndarray.h"
#include "python/dispatch/attribute_key.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/nodes.h"
#include "python/dispatch/tape.h"
#include "python/refitting/planning.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

void MakeKey(const Invocation& invocation, Circumstances circumstances, RouteKey& key,
             Arguments& arguments) {
  AddHead(invocation, circumstances, key);
  // Attributes may run Python, which may change the arrays, so those come last.
  AddAttributes(invocation, key, arguments);
  for (const Array* input : invocation.inputs) key.Add(*input);
  for (const Array* destination : invocation.destinations) {
    key.Add(*destination);
    key.Add(destination->backing->is_replaceable());
  }
}

// The route fits the arrays as they are on return, and until any Python runs.
Ref<Route> FindRoute(const Invocation& invocation, Arguments& arguments, bool is_counted) {
  const Circumstances circumstances{Modes(), ThreadCount()};
  for (;; is_counted = true) {
    RouteKey key;
    arguments.clear();
    MakeKey(invocation, circumstances, key, arguments);
    if (Ref<Route> route = route_cache.Find(key)) {
      stats.plan_hits += !is_counted;
      return route;
    }
    // Other threads run meanwhile and may convert an input, so the loop looks again.
    route_cache.Insert(key, PlanCall(invocation, circumstances));
  }
}

void Run(const Route& route, InputArrays inputs, const Scalar* arguments, OutputArrays outputs) {
  if (Described(route).IsObserved()) [[unlikely]] {
    Report(Described(route), ExecuteTimed(route, inputs, arguments, outputs));
  } else {
    Execute(route, inputs, arguments, outputs);
  }
}

py::object RunIntoNewArrays(const Route& route, InputArrays inputs, const Scalar* arguments) {
  if (route.output_count == 1) {
    const Layout* layout = route.output(0).layout.get();
    py::object result = layout ? NewNDArray(layout) : NewNDArray();
    Array* output = &ArrayOf(result.ptr());
    output->Reset(route.output(0));
    Run(route, inputs, arguments, {&output, 1});
    // A transpose of small weights has their very bytes. A sparse copy may too, and can be written.
    if (layout && !inputs.empty() && output->backing->buffer == inputs[0]->backing->buffer)
      output->backing->read_only = inputs[0]->backing->read_only;
    return result;
  }
  py::list results;
  std::vector<Array*> outputs;
  for (int index = 0; index < route.output_count; ++index) {
    const py::object result = Wrap(Array(route.output(index)));
    outputs.push_back(&ArrayOf(result.ptr()));
    results.append(result);
  }
  Run(route, inputs, arguments, outputs);
  return results;
}

py::list Objects(const Invocation& invocation, InputArrays arrays) {
  py::list objects;
  for (const Array* array : arrays) {
    objects.append(invocation.is_users ? py::reinterpret_borrow<py::object>(ObjectOf(*array))
                                       : Wrap(*array));
  }
  return objects;
}

[[gnu::noinline]] py::object Expand(const Invocation& invocation, const DescribedRoute& route,
                                    const Arguments& arguments) {
  py::list inputs;  // Definitions are written in nd's dialect.
  for (py::handle input : Objects(invocation, invocation.inputs)) {
    inputs.append(Retyped(py::reinterpret_borrow<py::object>(input), ndarray_type));
  }
  const py::object results =
      route.expansion(FromScalars(arguments), inputs, Objects(invocation, invocation.destinations));
  return invocation.destinations.empty() ? results : py::object();
}

// A gradient may need what the destinations hold, and the tape may refuse the write, so the call
// makes new arrays first.
[[gnu::noinline]] void RecordWrite(const Invocation& invocation) {
  Invocation plain = invocation;
  plain.destinations.clear();
  plain.request = Request::kWrite;
  tape_hooks.record_write(invocation.signature.name, Dispatch(plain),
                          Objects(invocation, invocation.destinations),
                          invocation.request == Request::kAdd);
}

[[gnu::noinline]] void SetDevice(py::handle results, int32_t device) {
  if (IsNDArray(results.ptr())) {
    DeviceOf(results.ptr()) = device;
  } else {
    for (py::handle result : results) SetDevice(result, device);
  }
}

py::object AllRetyped(py::object results, PyTypeObject* type) {
  if (IsNDArray(results.ptr())) return Retyped(std::move(results), type);
  py::list all;
  for (py::handle result : results) {
    all.append(AllRetyped(py::reinterpret_borrow<py::object>(result), type));
  }
  return all;
}

py::object Serve(const Invocation& invocation) try {
  for (const Array* destination : invocation.destinations) CheckWritable(*destination);
  Arguments arguments;
  Ref<Route> route = FindRoute(invocation, arguments, false);
  if (invocation.request == Request::kNull) return {};
  if (Described(*route).expansion) [[unlikely]] {
    return Expand(invocation, Described(*route), arguments);
  }
  const bool is_recorded = Described(*route).is_recorded && TouchesTape(invocation);
  if (is_recorded && !invocation.destinations.empty()) [[unlikely]] {
    RecordWrite(invocation);
    return {};
  }
  while (InvolvesDeferral(Described(*route), invocation)) [[unlikely]] {
    py::object result;
    const Arrangement arrangement = Arrange(invocation, Described(*route), arguments, result);
    if (arrangement == Arrangement::kServed) return result;
    if (arrangement == Arrangement::kRunNow) break;
    route = FindRoute(invocation, arguments, true);
  }
  if (invocation.destinations.empty()) {
    py::object results = RunIntoNewArrays(*route, invocation.inputs, arguments.data());
    if (is_recorded) [[unlikely]]
      RecordCall(invocation, Described(*route), arguments, results);
    return results;
  }
  if (invocation.request == Request::kWrite) {
    Run(*route, invocation.inputs, arguments.data(), invocation.destinations);
  } else {
    // The route reads what the destinations hold as further inputs.
    auto inputs = invocation.inputs;
    inputs.append(invocation.destinations.begin(), invocation.destinations.end());
    Run(*route, inputs, arguments.data(), invocation.destinations);
  }
  return {};
} catch (const Error& error) {
  const std::string prefix = invocation.signature.name + ": ", message = error.what();
  if (message.starts_with(prefix)) throw;  // A recorded write has made the call again.
  throw Error(error.kind(), prefix + message);
}

}  // namespace

void Invocation::Set(const char* name, PyObject* value) {
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    if (PyUnicode_CompareWithASCIIString(signature.parameters[index].ptr(), name) == 0) {
      return Set(index, value);
    }
  }
  throw std::logic_error(signature.name + " has no parameter " + name);
}

py::object Dispatch(const Invocation& invocation) {
  py::object results = Serve(invocation);
  if (invocation.is_users && results) {
    int32_t device = 0;
    PyTypeObject* type = ndarray_type;
    for (const Array* input : invocation.inputs) {
      device = std::max(device, DeviceOf(ObjectOf(*input)));
      type = ResultType(type, ObjectOf(*input));
    }
    if (device) [[unlikely]]
      SetDevice(results, device);
    if (type != ndarray_type) return AllRetyped(std::move(results), type);
  }
  return results;
}

py::tuple Describe(const Invocation& invocation) {
  const Circumstances circumstances{Modes(), ThreadCount()};
  RouteKey key;
  Arguments arguments;
  MakeKey(invocation, circumstances, key, arguments);
  Ref<Route> route = route_cache.Find(key);
  if (!route) route = PlanCallPlainly(invocation, circumstances);
  const py::object joined = DescribeRegion(invocation, Described(*route), arguments);
  py::list packed;
  for (const Step& step : route->steps) {
    if (step.packing) packed.append(IsPacked(step, invocation.inputs));
  }
  py::list shared;
  for (const Array* input : invocation.inputs) shared.append(input->backing->is_shared());
  return py::make_tuple(Described(*route).Description(), packed, shared, joined);
}

}  // namespace mxlite::python

void mxlite::host::Copy(const Array& source, Array& destination) {
  static python::KnownOperator copy("_copyto");
  python::Invocation invocation(copy.signature());
  invocation.AddInput(source);
  invocation.destinations.push_back(&destination);
  python::Dispatch(invocation);
}

// Recording and replaying the calls and routes of a planning.
#include "python/refitting/blueprint.h"

namespace mxlite::python {
namespace {

bool IsFixed(PyObject* value) {
  return value == Py_None || PyBool_Check(value) || PyUnicode_Check(value);
}

int PlaceIn(const auto& items, const auto& matches) {
  const auto found = std::ranges::find_if(items, matches);
  return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

PyObject* CallReplayed(PyObject* function, PyObject* const* args, Py_ssize_t count,
                       PyObject* keywords) {
  if (!recording) return PyObject_Vectorcall(function, args, count, keywords);
  return Guarded([&] {
    return Blueprint::Current()->RecordCall(function, args, count, keywords).release().ptr();
  });
}

PyMethodDef replayed_method = {"replayed",
                               reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(CallReplayed)),
                               METH_FASTCALL | METH_KEYWORDS, nullptr};

}  // namespace

py::object Replayed(py::object function) {
  return Checked(PyCFunction_New(&replayed_method, function.ptr()));
}

py::object Blueprint::Invoke(const Call& call, const Mould::Filling& filling) {
  SmallVector<py::object, 8> held;
  SmallVector<PyObject*, 8> args;
  for (const Mould& argument : call.arguments)
    args.push_back(held.emplace_back(argument.Cast(filling)).ptr());
  return Checked(
      PyObject_Vectorcall(call.function.ptr(), args.data(), call.positional, call.keywords.ptr()));
}

py::object Blueprint::RecordCall(py::handle function, PyObject* const* args, size_t count,
                                 PyObject* keywords) {
  Call call{py::reinterpret_borrow<py::object>(function),
            py::reinterpret_borrow<py::object>(keywords),
            {},
            count};
  for (size_t index = 0; index < count + (keywords ? PyTuple_GET_SIZE(keywords) : 0); ++index) {
    call.arguments.emplace_back(args[index], *this, made_places_);
  }
  py::object result;
  try {
    const RecordingScope paused(nullptr);
    result = Invoke(call, {arithmetic.values, made_});
  } catch (const py::error_already_set&) {
    is_spoiled = true;  // The caller may handle it, and no guard would say so.
    throw;
  }
  if (std::ranges::all_of(call.arguments, &Mould::is_constant)) return result;
  result = Adopt(std::move(result), call);
  actions_.push_back({arithmetic.late.size(), std::move(call)});
  return result;
}

// Returns the result as planning is to see it.
py::object Blueprint::Adopt(py::object result, Call& call) {
  if (PyTuple_CheckExact(result.ptr())) {
    py::list items;
    for (py::handle item : result)
      items.append(Adopt(py::reinterpret_borrow<py::object>(item), call));
    return py::tuple(items);
  }
  if (PyLong_CheckExact(result.ptr())) {
    return NewExtent(call.outcomes.emplace_back(arithmetic.Late(result.cast<int64_t>())).place);
  }
  if (IsFixed(result.ptr())) {
    call.outcomes.push_back({-1, result});
  } else {
    if (!py::isinstance<Kernel>(result)) Spoil();  // Planning could look into anything else.
    call.outcomes.emplace_back();
    made_places_[result.ptr()] = static_cast<int>(made_.size());
    made_.push_back(result);
  }
  return result;
}

// False if the result is of another kind than the recorded one.
bool Blueprint::Take(py::handle result, const Call& call, size_t& next, Registers& registers,
                     Made& made) {
  PyObject* const object = result.ptr();
  if (PyTuple_CheckExact(object)) {
    return std::ranges::all_of(
        std::span(PySequence_Fast_ITEMS(object), PyTuple_GET_SIZE(object)),
        [&](PyObject* item) { return Take(item, call, next, registers, made); });
  }
  if (next == call.outcomes.size()) return false;
  const Outcome& outcome = call.outcomes[next++];
  if (outcome.fixed || IsFixed(object)) return outcome.fixed && result.equal(outcome.fixed);
  if (outcome.place >= 0) {
    registers[outcome.place] = result.cast<int64_t>();
  } else {
    made.push_back(py::reinterpret_borrow<py::object>(result));
  }
  return true;
}

void Blueprint::RecordRoute(Ref<DescribedRoute> route, const py::list& specs) {
  const auto places = [](py::handle numbers) {
    Places found;
    if (numbers.is_none()) return found;
    for (py::handle number : numbers) found.push_back(RegisterOf(number));
    return found;
  };
  RouteParts parts{route, {}, {}};
  for (py::handle spec : specs) {
    const py::object layout = spec.attr("layout");
    if (const Layout* made = route->slots[parts.slots.size()].spec.layout.get();
        made && made->host_type())
      Spoil();
    parts.slots.push_back({places(spec.attr("shape")), places(spec.attr("strides")),
                           places(layout.is_none() ? layout : layout.attr("physical_shape"))});
  }
  for (const Step& step : route->steps) {
    StepParts& found = parts.steps.emplace_back();
    found.kernel = PlaceIn(
        made_, [&](const py::object& each) { return each.cast<Kernel*>() == step.kernel.get(); });
    found.packing = PlaceIn(routes_, [&](const Route* each) { return each == step.packing.get(); });
    if (step.packing) found.kind = kinds_.at(step.packing.get());
  }
  routes_.push_back(route.get());
  actions_.push_back({arithmetic.late.size(), std::move(parts)});
}

void Blueprint::Finish(const DescribedRoute* result) {
  if (result && !is_spoiled) {
    if (result->expansion) expansion_.emplace(result->expansion, *this);
    result_ = PlaceIn(routes_, [&](const Route* each) { return each == result; });
    first_description_ = result->description;
  }
  if (is_plain()) actions_ = {};
  made_ = {}, made_places_ = {}, routes_ = {}, kinds_ = {};
  arithmetic.Close();
}

bool Blueprint::Admits(Sources sources, Registers& registers) const {
  registers = arithmetic.values;
  return Evaluate(arithmetic.early, registers.data(), sources);
}

Ref<DescribedRoute> Blueprint::Compose(const RouteParts& parts, const Registers& registers,
                                       const Made& made, const Routes& routes) {
  const DescribedRoute& first = *parts.first;
  const auto dims = [&](const Places& places) {
    Dims found;
    for (int place : places) found.push_back(registers[place]);
    return found;
  };
  std::vector<Spec> specs;
  specs.reserve(parts.slots.size());
  for (const Slot& slot : parts.slots) {
    const Spec& like = first.slots[specs.size()].spec;
    Spec& spec = specs.emplace_back(dims(slot.shape), like.dtype, nullptr, dims(slot.strides));
    if (like.is_encoded()) {
      spec.layout = like.layout;  // Naming it has pinned its shape.
    } else if (like.layout) {
      std::vector<Tile> tiles = like.layout->tiles();
      for (size_t index = 0; index < tiles.size(); ++index)
        tiles[index].extent = registers[slot.tiles[index]];
      spec.layout = Layout::Intern(like.layout->name(), spec.shape, std::move(tiles));
    }
    CheckSpec(spec);
  }
  std::vector<Step> steps = first.steps;
  for (size_t index = 0; index < steps.size(); ++index) {
    const auto [kernel, packing, kind] = parts.steps[index];
    if (kernel >= 0) steps[index].kernel = made[kernel].cast<Kernel*>();
    if (packing >= 0)
      steps[index].packing = routes[packing], steps[index].packing_kind = registers[kind];
  }
  const auto route =
      Make<DescribedRoute>(specs, first.input_count, first.output_count, std::move(steps));
  route->reorders = first.reorders, route->fallbacks = first.fallbacks;
  route->is_logged = first.is_logged, route->is_recorded = first.is_recorded;
  route->role = first.role, route->is_large = first.is_large, route->region = first.region;
  return route;
}

Ref<DescribedRoute> Blueprint::Refit(Registers& registers) {
  Made made;
  Routes routes;
  size_t evaluated = 0;
  const auto evaluate_to = [&](size_t end) {
    const size_t begin = std::exchange(evaluated, end);
    return Evaluate(std::span(arithmetic.late).subspan(begin, end - begin), registers.data(), {});
  };
  for (const Action& action : actions_) {
    if (!evaluate_to(action.late_instructions)) return nullptr;
    if (const Call* call = std::get_if<Call>(&action.what)) {
      size_t next = 0;
      if (!Take(Invoke(*call, {registers, made}), *call, next, registers, made) ||
          next != call->outcomes.size())
        return nullptr;
    } else {
      routes.push_back(Compose(std::get<RouteParts>(action.what), registers, made, routes));
    }
  }
  if (!evaluate_to(arithmetic.late.size())) return nullptr;
  DescribedRoute& route = *routes[result_];
  if (expansion_) route.expansion = expansion_->Cast({registers});
  if (is_large_ >= 0) route.is_large = registers[is_large_];
  route.blueprint = this, route.registers = std::move(registers);
  return &route;
}

py::object Blueprint::Describe(const Registers& registers, int source) {
  if (!description_) {
    Mould mould(first_description_, *this);  // Another thread may do the same meanwhile.
    if (!description_) description_.emplace(std::move(mould));
  }
  return description_->Cast({registers, {}, source});
}

}  // namespace mxlite::python

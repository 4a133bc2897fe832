// The classes of shapes, and the blueprints that each has. The GIL guards them.
#include "python/refitting/planning.h"

#include <algorithm>

#include "mxlite/stats.h"
#include "python/dispatch/attribute_key.h"
#include "python/refitting/blueprint.h"
#include "python/refitting/formula.h"

namespace mxlite::python {
namespace {

// Its blueprints differ in their guards. The one that served last comes first.
struct ShapeClass : RefCounted {
  std::vector<Ref<Blueprint>> blueprints;
  int64_t credit = 48;  // Recording spends one and a refit earns one, so a class that never refits
                        // stops recording.
};

constexpr size_t kMostBlueprints = 2048, kMostInClass = 96;

struct KeyHash {
  size_t operator()(const RouteKey& key) const { return key.hash(); }
};

// Never destroyed: blueprints hold Python objects.
auto& classes = *new std::unordered_map<RouteKey, Ref<ShapeClass>, KeyHash>;
size_t blueprint_count = 0;
py::handle layout_hook;

Ref<DescribedRoute> TryRefit(ShapeClass& kin, Sources sources) {
  Registers registers;
  for (size_t index = 0; index < kin.blueprints.size(); ++index) {
    const Ref<Blueprint> blueprint = kin.blueprints[index];
    if (blueprint->is_plain() || !blueprint->Admits(sources, registers)) continue;
    Ref<DescribedRoute> route;
    try {
      route = blueprint->Refit(registers);
    } catch (const Error&) {
      return nullptr;  // Python words the error.
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return nullptr;
    }
    if (!route) continue;
    if (index < kin.blueprints.size())
      std::rotate(kin.blueprints.begin(), kin.blueprints.begin() + index,
                  kin.blueprints.begin() + index + 1);
    return route;
  }
  return nullptr;
}

bool IsKnownAsPlain(const ShapeClass& kin, Sources sources) {
  Registers registers;
  return kin.credit <= 0 ||
         std::ranges::any_of(kin.blueprints, [&](const Ref<Blueprint>& blueprint) {
           return blueprint->is_plain() && blueprint->Admits(sources, registers);
         });
}

// `plan()` asks Python, on extents if a recording is under way.
template <class Plan>
Ref<DescribedRoute> RefitOrPlan(const RouteKey& key, Sources sources, const Plan& plan) {
  const RecordingScope apart(nullptr);  // Planning may make a call of its own.
  if (blueprint_count + classes.size() > 2 * kMostBlueprints) ForgetBlueprints();
  Ref<ShapeClass>& entry = classes[key];
  if (!entry) entry = Make<ShapeClass>();
  const Ref<ShapeClass> kin = entry;
  if (Ref<DescribedRoute> route = TryRefit(*kin, sources)) {
    ++stats.plan_refits, ++kin->credit;
    return route;
  }
  ++stats.plan_misses;
  if (IsKnownAsPlain(*kin, sources)) return plan();

  const auto blueprint = Make<Blueprint>();
  try {
    const RecordingScope scope(blueprint.get());
    const Ref<DescribedRoute> first = plan();
    blueprint->Finish(first.get());
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    blueprint->Finish(nullptr);
  } catch (const std::exception&) {
    blueprint->Finish(nullptr);
  }
  // The recorded route holds extents, so even this call gets a replayed one. A bad call raises
  // here.
  Registers registers = blueprint->arithmetic.values;
  Ref<DescribedRoute> route = blueprint->is_plain() ? nullptr : blueprint->Refit(registers);
  if (!route) route = plan();
  --kin->credit, ++blueprint_count;
  kin->blueprints.insert(kin->blueprints.begin(), blueprint);
  if (kin->blueprints.size() > kMostInClass) {
    const Ref<Blueprint> oldest = kin->blueprints.back();
    kin->blueprints.pop_back(), --blueprint_count;
  }
  return route;
}

// Tells open profiles how long `plan()` takes.
Ref<DescribedRoute> Profiled(std::string_view name, const auto& plan) {
  if (open_profiles == 0) return plan();
  const double start = Now();
  const int64_t misses = stats.plan_misses;
  Ref<DescribedRoute> route = plan();
  hooks.planned(name, start, Now() - start, stats.plan_misses == misses);
  return route;
}

// Extents of 0 and 1 change what a call means, so they belong to the class. So do reshape's codes.
bool Varies(int64_t number) { return number > 1 || number < -4; }

// Walks the numbers of a call, always in one order. First it makes the key and lists the extents.
// While planning is recorded, it gives Python's values with those extents in them.
class CallWalk {
 public:
  CallWalk(const Invocation& invocation, Circumstances circumstances)
      : invocation_(invocation), circumstances_(circumstances), arrays_(invocation) {}

  // False for a call that cannot be refitted.
  bool Classify(RouteKey& key) {
    const auto add = [&](int64_t number) {
      key.Add(Varies(number) ? 2 : number);
      if (Varies(number)) extents.push_back(number);
    };
    AddHead(invocation_, circumstances_, key);
    for (const Spec& spec : arrays_.specs) {
      if (spec.is_encoded()) {  // Its shape belongs to the class.
        if (spec.layout->host_type()) return false;
        key.Add(static_cast<uint64_t>(spec.dtype) | uint64_t{1} << 63), key.Add(spec.layout->id());
        continue;
      }
      const size_t tiles = spec.layout ? spec.layout->tiles().size() : 0;
      key.Add(static_cast<uint64_t>(spec.dtype) | spec.shape.size() << 8 |
              spec.strides.size() << 16 | tiles << 24);
      std::ranges::for_each(spec.shape, add), std::ranges::for_each(spec.strides, add);
      if (!spec.layout) continue;
      for (char letter : spec.layout->name()) key.Add(letter);
      key.Add(0);
      ForEachTile(*spec.layout, [&](Tile tile, int64_t block) {
        key.Add(tile.axis), key.Add(block ? -1 : tile.extent);
      });
    }
    for (bool is_replaceable : arrays_.are_replaceable) key.Add(is_replaceable);
    Invocation rest = invocation_;
    for (uint64_t left = invocation_.given & invocation_.signature.extents; left;
         left &= left - 1) {
      const size_t parameter = std::countr_zero(left);
      const auto items = ItemsOf(invocation_.values[parameter]);
      if (!std::ranges::all_of(items, IsSmallOrNone)) continue;
      const uint64_t bit = uint64_t{1} << parameter;
      varying_ |= bit, rest.given &= ~bit;
      key.Add(items.data() == &invocation_.values[parameter] ? ~uint64_t{0} : items.size());
      for (PyObject* item : items) item == Py_None ? key.Add(3) : add(PyLong_AsLongLong(item));
    }
    key.Add(varying_);
    Arguments arguments;
    AddAttributes(rest, key, arguments);
    return true;
  }

  Ref<DescribedRoute> AskPython() {
    next_ = 0;
    const Signature& signature = invocation_.signature;
    py::list inputs, destinations;
    auto spec = arrays_.specs.begin();
    const auto last_input = spec + invocation_.inputs.size();
    for (size_t index = 0; index < signature.input_count || spec != last_input; ++index) {
      const bool is_absent = index < signature.input_count && !invocation_.Has(index);
      inputs.append(is_absent ? py::none() : Shown(*spec++));
    }
    for (bool is_replaceable : arrays_.are_replaceable)
      destinations.append(py::make_tuple(Shown(*spec++), is_replaceable));
    const py::dict attributes = GivenAttributes(invocation_);
    for (uint64_t left = recording ? varying_ : 0; left; left &= left - 1) {
      const size_t parameter = std::countr_zero(left);
      const auto items = ItemsOf(invocation_.values[parameter]);
      py::list shown;
      for (PyObject* item : items)
        shown.append(item == Py_None ? py::none() : Shown(py::handle(item).cast<int64_t>()));
      attributes[signature.parameters[parameter]] =
          items.data() == &invocation_.values[parameter] ? py::object(shown[0]) : py::tuple(shown);
    }
    return hooks
        .resolve(signature.definition, attributes, py::handle(invocation_.label), inputs,
                 destinations, invocation_.request, circumstances_.modes, circumstances_.threads)
        .cast<Ref<DescribedRoute>>();
  }

  SmallVector<int64_t, 24> extents;

 private:
  static std::span<PyObject* const> ItemsOf(PyObject* const& value) {
    if (!PyTuple_CheckExact(value) && !PyList_CheckExact(value)) return {&value, 1};
    return {PySequence_Fast_ITEMS(value), static_cast<size_t>(PySequence_Fast_GET_SIZE(value))};
  }

  static bool IsSmallOrNone(PyObject* item) {
    int overflow = 0;
    if (PyLong_CheckExact(item)) PyLong_AsLongLongAndOverflow(item, &overflow);
    return item == Py_None || (PyLong_CheckExact(item) && !overflow);
  }

  // Calls `visit(tile, block)`. An axis's outermost tile follows from the shape and from `block`,
  // the product of its others. For those, `block` is 0.
  static void ForEachTile(const Layout& layout, const auto& visit) {
    const std::vector<Tile>& tiles = layout.tiles();
    for (auto tile = tiles.begin(); tile != tiles.end(); ++tile) {
      int64_t block = std::ranges::count(tiles.begin(), tile, tile->axis, &Tile::axis) == 0;
      for (auto inner = tile + 1; inner != tiles.end(); ++inner)
        block *= inner->axis == tile->axis ? inner->extent : 1;
      visit(*tile, block);
    }
  }

  py::object Shown(int64_t number) {
    if (!Varies(number)) return py::int_(number);
    if (next_ == extents.size() || extents[next_] != number)
      Spoil();  // A list has changed meanwhile.
    return NewExtent(recording->arithmetic.Load(0, static_cast<int>(next_++), number));
  }

  py::tuple Shown(const Dims& dims) {
    py::list numbers;
    for (int64_t number : dims) numbers.append(Shown(number));
    return numbers;
  }

  py::object Shown(const Spec& spec) {
    if (!recording || spec.is_encoded()) return FromSpec(spec);
    const py::tuple shape = Shown(spec.shape);
    py::object layout = py::none();
    if (spec.layout) {
      py::list tiles;
      ForEachTile(*spec.layout, [&](Tile tile, int64_t block) {
        const py::object padded = py::object(shape[tile.axis]) + py::int_(block - 1);
        tiles.append(py::make_tuple(
            tile.axis, block ? Checked(PyNumber_FloorDivide(padded.ptr(), py::int_(block).ptr()))
                             : py::int_(tile.extent)));
      });
      layout = layout_hook(spec.layout->name(), shape, tiles);
    }
    return hooks.spec(shape, spec.dtype, layout,
                      spec.strides.empty() ? py::object(py::none()) : Shown(spec.strides));
  }

  const Invocation& invocation_;
  Circumstances circumstances_;
  CallSpecs arrays_;
  uint64_t varying_ = 0;  // A bit for each attribute that holds extents.
  size_t next_ = 0;
};

}  // namespace

CallSpecs::CallSpecs(const Invocation& invocation) {
  for (const Array* input : invocation.inputs) specs.push_back(input->spec());
  for (const Array* destination : invocation.destinations) {
    specs.push_back(destination->spec());
    are_replaceable.push_back(destination->backing->is_replaceable());
  }
}

Ref<DescribedRoute> PlanCallPlainly(const Invocation& invocation, Circumstances circumstances) {
  const RecordingScope apart(nullptr);
  return CallWalk(invocation, circumstances).AskPython();
}

Ref<DescribedRoute> PlanCall(const Invocation& invocation, Circumstances circumstances) {
  CallWalk walk(invocation, circumstances);
  return Profiled(invocation.signature.name, [&] {
    RouteKey key;
    if (!walk.Classify(key)) {
      ++stats.plan_misses;
      return PlanCallPlainly(invocation, circumstances);
    }
    const int64_t* const extents = walk.extents.data();
    return RefitOrPlan(key, {&extents, 1}, [&] { return walk.AskPython(); });
  });
}

Ref<DescribedRoute> PlanRegion(const RegionOutline& outline) {
  // Another thread may run the members meanwhile.
  const std::vector<Ref<DescribedRoute>> members(outline.routes.begin(), outline.routes.end());
  RouteKey key;
  outline.AddTo(key, std::mem_fn(&DescribedRoute::lineage));
  SmallVector<const int64_t*, 16> sources;
  for (const Ref<DescribedRoute>& member : members) sources.push_back(member->registers.data());
  const auto fuse = [&] {
    std::vector<py::object> descriptions;
    for (const Ref<DescribedRoute>& member : members) {
      const int source = static_cast<int>(descriptions.size());
      descriptions.push_back(recording && member->blueprint
                                 ? member->blueprint->Describe(member->registers, source)
                                 : member->Description());
    }
    const std::vector<int> wiring(outline.wiring.begin(), outline.wiring.end());
    return hooks.fuse(descriptions, wiring, outline.seed, outline.wanted)
        .cast<Ref<DescribedRoute>>();
  };
  return Profiled("fusion", [&] { return RefitOrPlan(key, sources, fuse); });
}

void ForgetBlueprints() {
  blueprint_count = 0;
  const auto dropped = std::exchange(classes, {});  // Dropping one can run Python.
}

void BindRefitting(py::module_ module) {
  // A kernel is made for exact extents, and what it says of itself may depend on them.
  for (const char* family : {"half", "layers", "movement", "pointwise", "products", "random",
                             "recurrent", "reductions", "updates"}) {
    const py::dict members = module.attr(family).attr("__dict__");
    for (const auto& [name, member] : members) {
      if (PyCFunction_Check(member.ptr()))
        members[name] = Replayed(py::reinterpret_borrow<py::object>(member));
    }
  }
  module.attr("python_kernel") = Replayed(module.attr("python_kernel"));
  module.attr("np").attr("inner_loop") = Replayed(module.attr("np").attr("inner_loop"));
  const py::object kernel = module.attr("Kernel"),
                   property = py::module_::import("builtins").attr("property");
  for (const char* name : {"scratch_bytes", "runs_in_place", "releases_gil"}) {
    kernel.attr(name) = property(Replayed(kernel.attr(name).attr("fget")));
  }
  BindExtent(module);
  BindFormula(module);
  BindMould(module);
  module.def("replayed", Replayed);
  module.def("require_plain", [] {
    if (recording) Spoil();
  });
  module.def("set_layout_hook", [](py::object hook) { layout_hook = hook.release(); });
}

}  // namespace mxlite::python

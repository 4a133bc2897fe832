// One recorded planning: its arithmetic, the kernels that it made and the routes that it composed.
// Replayed on other extents that pass its guards, it gives the route that planning them would.
#pragma once

#include <optional>
#include <variant>

#include "python/dispatch/routes.h"
#include "python/refitting/mould.h"

namespace mxlite::python {

class Blueprint final : public Recording, public RefCounted {
 public:
  // The one that this thread is recording, or null.
  static Blueprint* Current() { return static_cast<Blueprint*>(recording); }

  // Calls `function`. If its arguments depend on the extents, replays call it again.
  py::object RecordCall(py::handle function, PyObject* const* args, size_t count,
                        PyObject* keywords);
  // `specs` are the Python forms of the route's slots.
  void RecordRoute(Ref<DescribedRoute> route, const py::list& specs);
  void RecordPackingKind(const Route& packing, py::handle kind) {
    kinds_[&packing] = RegisterOf(kind);
  }
  // Whether the call is large is an extent too, so that both sides of that bound share a blueprint.
  void RecordIsLarge(py::handle flag) { is_large_ = RegisterOf(flag); }
  // `result` is null if planning failed. Then calls that get this far are planned on plain
  // integers.
  void Finish(const DescribedRoute* result);

  bool is_plain() const { return result_ < 0; }
  // Fills `registers`, and tells whether the early guards hold. It runs no Python.
  bool Admits(Sources sources, Registers& registers) const;
  // Null if a late guard fails.
  Ref<DescribedRoute> Refit(Registers& registers);
  // `source` is as in Mould::Filling.
  py::object Describe(const Registers& registers, int source);

 private:
  using Places = SmallVector<int32_t, 5>;

  // One item of a call's result: a number, an object for later calls and routes, or a fixed value.
  struct Outcome {
    int place = -1;
    py::object fixed = {};
  };
  struct Call {
    py::object function, keywords;
    std::vector<Mould> arguments;
    size_t positional;
    std::vector<Outcome> outcomes = {};
  };
  struct Slot {
    Places shape, strides, tiles;
  };
  // Where a step's kernel is among the made objects, and its packing among the routes; or -1.
  struct StepParts {
    int kernel = -1, packing = -1, kind = -1;
  };
  struct RouteParts {
    Ref<DescribedRoute> first;
    std::vector<Slot> slots;
    std::vector<StepParts> steps;
  };
  struct Action {
    size_t late_instructions;  // How many come before it.
    std::variant<Call, RouteParts> what;
  };
  using Made = SmallVector<py::object, 6>;
  using Routes = SmallVector<Ref<DescribedRoute>, 3>;

  py::object Adopt(py::object result, Call& call);
  static py::object Invoke(const Call& call, const Mould::Filling& filling);
  static bool Take(py::handle result, const Call& call, size_t& next, Registers& registers,
                   Made& made);
  static Ref<DescribedRoute> Compose(const RouteParts& parts, const Registers& registers,
                                     const Made& made, const Routes& routes);

  std::vector<Action> actions_;
  int result_ = -1;    // Among the routes.
  int is_large_ = -1;  // A register, if it varies.
  py::object first_description_;
  std::optional<Mould> description_, expansion_;

  // Only while it is recorded.
  std::vector<py::object> made_;
  MadeObjects made_places_;
  std::vector<const Route*> routes_;
  std::unordered_map<const Route*, int> kinds_;
};

// Returns `function` for planning to call: replays then call it again, and do not reuse its result.
py::object Replayed(py::object function);

}  // namespace mxlite::python

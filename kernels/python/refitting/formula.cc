// Shape inference over a graph is recorded as planning is, but it makes no kernel and no route.
#include "python/refitting/formula.h"

#include "python/refitting/blueprint.h"

namespace mxlite::python {
namespace {

class Formula {
 public:
  // Raises if `function` does, or if it does something that cannot be replayed.
  Formula(const py::function& function, const std::vector<int64_t>& numbers)
      : count_(numbers.size()) {
    const auto blueprint = Make<Blueprint>();
    const RecordingScope scope(blueprint.get());
    py::list extents;
    for (int place = 0; const int64_t number : numbers)
      extents.append(NewExtent(blueprint->arithmetic.Load(0, place++, number)));
    result_.emplace(function(extents), *blueprint);
    if (blueprint->is_spoiled || !blueprint->arithmetic.late.empty()) Spoil();
    arithmetic_ = std::move(blueprint->arithmetic);
    arithmetic_.Close();
  }

  // None if the function would take another path on these numbers.
  py::object Result(const std::vector<int64_t>& numbers) const {
    Registers registers = arithmetic_.values;
    const int64_t* const source = numbers.data();
    if (numbers.size() != count_ || !Evaluate(arithmetic_.early, registers.data(), {&source, 1}))
      return py::none();
    return result_->Cast({registers});
  }

 private:
  size_t count_;
  Arithmetic arithmetic_;
  std::optional<Mould> result_;
};

}  // namespace

void BindFormula(py::module_ module) {
  py::class_<Formula>(module, "Formula")
      .def(py::init<const py::function&, const std::vector<int64_t>&>())
      .def("__call__", &Formula::Result);
}

}  // namespace mxlite::python

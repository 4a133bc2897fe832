// The order of a backward pass, and the sums of its gradients. The nodes run their own rules.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "python/dispatch/modes.h"
#include "python/dispatch/nodes.h"
#include "python/dispatch/saved.h"

namespace mxlite::python {
namespace {

// Whether `grad` can stand as it is for an array of `spec`. A backward pass widens float16.
bool IsCarriedAs(py::handle grad, py::handle spec) {
  if (!IsPlainArray(grad.ptr())) return false;
  const Array& array = ArrayOf(grad.ptr());
  PyObject* shape = PyTuple_GET_ITEM(spec.ptr(), 0);
  const auto is_equal = [](int64_t ours, PyObject* its) { return ours == PyLong_AsLongLong(its); };
  return array.dtype != DType::kFloat16 &&
         FromDType(array.dtype).ptr() == PyTuple_GET_ITEM(spec.ptr(), 1) &&
         std::ranges::equal(array.shape,
                            std::span(PySequence_Fast_ITEMS(shape), PyTuple_GET_SIZE(shape)),
                            is_equal);
}

// Each waiting gradient has an NDArray object of its own. So one that is the sole owner of its
// storage is known to nobody else, and can be added to in place or handed over.
class Walk {
 public:
  // Finds the nodes that `heads`, which are origins, depend on. `conform(grad, spec)` checks and
  // converts a gradient, and `densify(grad)` is for nodes that take no sparse one.
  Walk(const py::list& heads, py::object conform, py::object densify)
      : conform_(std::move(conform)), densify_(std::move(densify)) {
    for (py::handle head : heads) Reach(head);
    for (size_t at = 0; at < visits_.size(); ++at) {
      has_freed_ |= IsFreed(visits_[at].node);
      visits_[at].first_input = inputs_.size();
      for (py::handle origin : field::inputs(visits_[at].node)) {
        const Output input = inputs_.emplace_back(origin.is_none() ? Output{} : Reach(origin));
        if (input.visit == kNone || !visits_[input.visit].is_variable) continue;
        visits_[input.visit].turn = std::min(visits_[input.visit].turn, visits_[at].turn - 1);
      }
      visits_[at].input_count = inputs_.size() - visits_[at].first_input;
    }
  }

  bool has_freed() const { return has_freed_; }
  bool Reaches(py::handle node) const { return places_.contains(node.ptr()); }

  py::list Variables() const {
    py::list variables;
    for (const Visit& visit : visits_) {
      if (visit.is_variable) variables.append(visit.node);
    }
    return variables;
  }

  void Seed(const py::tuple& origin, py::object grad) { Add(Find(origin), std::move(grad)); }

  // Calls `receive(origin, grad)` for each target as soon as its gradient is complete, with None
  // for zeros.
  void Run(const py::set& targets, py::handle receive, bool retains) {
    for (py::handle target : targets) {
      Visit& visit = visits_[Find(py::reinterpret_borrow<py::tuple>(target)).visit];
      visit.is_target = visit.is_useful = true;
    }
    std::vector<Visit*> order;
    for (Visit& visit : visits_) order.push_back(&visit);
    std::ranges::stable_sort(order, {}, &Visit::turn);
    for (Visit* visit : order) visit->is_useful |= WantsAny(*visit);
    for (; !order.empty(); order.pop_back()) {
      const Visit& visit = *order.back();
      py::list grads = TakeGradients(visit);
      for (size_t index = 0; visit.is_target && index < grads.size(); ++index) {
        const py::tuple origin = py::make_tuple(visit.node, index);
        if (targets.contains(origin)) receive(origin, grads[index]);
      }
      if (WantsAny(visit)) PassOn(visit, std::move(grads));
      if (!retains && !visit.is_variable) FreeNode(visit.node);
    }
  }

 private:
  static constexpr size_t kNone = -1;

  struct Output {
    size_t visit = kNone, index = 0;
  };

  struct Visit {
    py::object node;
    py::list specs;  // Of its outputs.
    // The highest goes first. It is twice the age, except that a variable's turn comes straight
    // after its last reader's, as that frees memory.
    int64_t turn;
    bool is_variable;
    size_t first_grad, first_input = 0, input_count = 0;
    bool is_target = false;
    bool is_useful = false;  // Whether its gradient leads to a target.
  };

  Output Find(const py::tuple& origin) const {
    return {places_.at(origin[0].ptr()), origin[1].cast<size_t>()};
  }

  Output Reach(py::handle origin) {
    const py::handle node = PyTuple_GET_ITEM(origin.ptr(), 0);
    const auto [found, is_new] = places_.try_emplace(node.ptr(), visits_.size());
    if (is_new) {
      const int64_t turn = IsVariable(node) ? std::numeric_limits<int64_t>::max()
                                            : 2 * field::age(node).cast<int64_t>();
      visits_.push_back({py::reinterpret_borrow<py::object>(node), field::outputs(node), turn,
                         IsVariable(node), grads_.size()});
      grads_.resize(grads_.size() + visits_.back().specs.size());
    }
    return {found->second, PyLong_AsSize_t(PyTuple_GET_ITEM(origin.ptr(), 1))};
  }

  std::span<const Output> InputsOf(const Visit& visit) const {
    return std::span(inputs_).subspan(visit.first_input, visit.input_count);
  }
  bool Wants(Output input) const { return input.visit != kNone && visits_[input.visit].is_useful; }
  bool WantsAny(const Visit& visit) const {
    return std::ranges::any_of(InputsOf(visit), [&](Output input) { return Wants(input); });
  }

  py::list TakeGradients(const Visit& visit) {
    py::list grads(visit.specs.size());
    for (size_t index = 0; index < grads.size(); ++index) {
      const py::object grad = std::move(grads_[visit.first_grad + index]);
      grads[index] = grad ? grad : py::none();
    }
    return grads;
  }

  void PassOn(const Visit& visit, py::list grads) {
    static Field gradients("gradients"), takes_sparse("takes_sparse_gradient");
    static Field starts("starts_gradient");
    bool is_reached = false;
    for (size_t index = 0; index < grads.size(); ++index) {
      const py::object grad = grads[index];
      if (grad.is_none()) continue;
      is_reached = true;
      if (!Py_IS_TYPE(grad.ptr(), ndarray_type) && !py::bool_(takes_sparse(visit.node))) {
        grads[index] = densify_(grad);
      }
    }
    // A user's rule may have run a pass of its own, and freed the node.
    if (IsFreed(visit.node) || !(is_reached || py::bool_(starts(visit.node)))) return;
    const std::span<const Output> inputs = InputsOf(visit);
    py::tuple wanted(inputs.size());
    for (size_t at = 0; at < inputs.size(); ++at) wanted[at] = py::bool_(Wants(inputs[at]));
    const py::list found = IsCall(visit.node) ? RunRules(visit.node, grads, wanted)
                                              : py::list(gradients.Call(visit.node, grads, wanted));
    grads = py::list();
    for (size_t at = 0; at < inputs.size(); ++at) {
      if (Wants(inputs[at]) && !found[at].is_none()) Add(inputs[at], found[at]);
    }
  }

  void Add(Output output, py::object grad) {
    static Field detach("detach");
    const Visit& visit = visits_[output.visit];
    const py::object spec = visit.specs[output.index];
    if (!IsCarriedAs(grad, spec)) grad = conform_(grad, spec);
    py::object& total = grads_[visit.first_grad + output.index];
    if (!total) {
      total = detach.Call(grad);
      if (is_recorded_) field::origin.Set(total, field::origin(grad));
    } else if (!is_recorded_ && Py_IS_TYPE(total.ptr(), ndarray_type) &&
               IsSoleOwner(ArrayOf(total.ptr()))) {
      Checked(PyNumber_InPlaceAdd(total.ptr(), grad.ptr()));
    } else {
      total = total + grad;
    }
  }

  py::object conform_, densify_;
  const bool is_recorded_ = IsRecording();
  bool has_freed_ = false;
  std::vector<Visit> visits_;
  std::unordered_map<PyObject*, size_t> places_;  // Of each node among the visits.
  std::vector<Output> inputs_;
  std::vector<py::object> grads_;  // Null for zeros.
};

}  // namespace

void BindWalk(py::module_ module) {
  py::class_<Walk>(module, "Walk")
      .def(py::init<const py::list&, py::object, py::object>())
      .def_property_readonly("has_freed", &Walk::has_freed)
      .def("reaches", &Walk::Reaches)
      .def("variables", &Walk::Variables)
      .def("seed", &Walk::Seed)
      .def("run", &Walk::Run);
}

}  // namespace mxlite::python

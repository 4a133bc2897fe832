// Lets Python compose routes, and tells it of their runs.
#include "python/dispatch/routes.h"

#include <chrono>

namespace mxlite::python {
namespace {

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Timing ExecuteTimed(const Route& route, InputArrays inputs, const Scalar* arguments,
                    OutputArrays outputs) {
  const double start = Now();
  const int repacks = Execute(route, inputs, arguments, outputs);
  return {start, Now() - start, repacks};
}

void Report(const DescribedRoute& route, const Timing& timing, py::handle origin,
            const char* cause) {
  hooks.observe(route.description, timing.start, timing.seconds, timing.repacks, origin, cause);
}

void BindRoutes(py::module_ module) {
  py::class_<Step>(module, "Step")
      .def(py::init([](Ref<Kernel> kernel, std::vector<int> reads, std::vector<int> writes) {
        return Step{kernel, nullptr, 0, reads, writes};
      }))
      .def_static("packing", [](Ref<DescribedRoute> route, int64_t kind, std::vector<int> reads,
                                int write, bool is_optional) {
        return Step{nullptr, route,   kind,
                    reads,   {write}, is_optional ? Make<PackingHistory>() : nullptr};
      });
  using Role = DescribedRoute::Role;
  BindEnum<Role>(module, "Role",
                 {{"IMMEDIATE", Role::kImmediate},
                  {"FOLLOWER", Role::kFollower},
                  {"PRODUCER", Role::kProducer},
                  {"VIEW", Role::kView}});
  py::class_<DescribedRoute, Ref<DescribedRoute>>(module, "Route")
      .def(py::init<const std::vector<Spec>&, int, int, std::vector<Step>>())
      .def_readwrite("reorders", &Route::reorders)
      .def_readwrite("fallbacks", &Route::fallbacks)
      .def_readwrite("description", &DescribedRoute::description)
      .def_readwrite("expansion", &DescribedRoute::expansion)
      .def_readwrite("is_logged", &DescribedRoute::is_logged)
      .def_readwrite("is_recorded", &DescribedRoute::is_recorded)
      .def_readwrite("role", &DescribedRoute::role)
      .def_readwrite("absorbed", &DescribedRoute::absorbed)
      .def_readwrite("refusal", &DescribedRoute::refusal);

  module.def("clear_routes", [] { route_cache.Clear(); });
  module.def("route_count", [] { return route_cache.size(); });
  module.def("count_profiles", [](int change) { open_profiles += change; });
}

}  // namespace mxlite::python

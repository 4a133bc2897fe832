// Lets Python compose routes, and tells it of their runs.
#include "python/dispatch/routes.h"

#include "python/refitting/blueprint.h"
#include "python/refitting/planning.h"

namespace mxlite::python {
namespace {

Ref<DescribedRoute> NewRoute(const py::list& specs, int input_count, int output_count,
                             std::vector<Step> steps) {
  const py::object concrete =
      recording ? Mould(specs, *recording).Cast({recording->arithmetic.values}) : py::object(specs);
  const auto route = Make<DescribedRoute>(concrete.cast<std::vector<Spec>>(), input_count,
                                          output_count, std::move(steps));
  if (recording) Blueprint::Current()->RecordRoute(route, specs);
  return route;
}

Step PackingStep(Ref<DescribedRoute> route, py::handle kind, std::vector<int> reads, int write,
                 bool is_optional) {
  if (recording) Blueprint::Current()->RecordPackingKind(*route, kind);
  const int64_t number =
      recording ? recording->arithmetic.values[RegisterOf(kind)] : kind.cast<int64_t>();
  return {nullptr, route, number, reads, {write}, is_optional ? Make<PackingHistory>() : nullptr};
}

}  // namespace

DescribedRoute::DescribedRoute(const std::vector<Spec>& specs, int input_count, int output_count,
                               std::vector<Step> steps)
    : Route(specs, input_count, output_count, std::move(steps)) {}

DescribedRoute::~DescribedRoute() = default;

uint64_t DescribedRoute::lineage() const { return blueprint ? 2 * blueprint->id : 2 * id + 1; }

py::object DescribedRoute::Description() {
  if (!description && blueprint) {
    const RecordingScope apart(nullptr);
    description = blueprint->Describe(registers, -1);
  }
  return description ? description : py::none();
}

Timing ExecuteTimed(const Route& route, InputArrays inputs, const Scalar* arguments,
                    OutputArrays outputs) {
  const double start = Now();
  const int repacks = Execute(route, inputs, arguments, outputs);
  return {start, Now() - start, repacks};
}

void Report(const DescribedRoute& route, const Timing& timing, py::handle origin,
            const char* cause) {
  hooks.observe(Described(route).Description(), timing.start, timing.seconds, timing.repacks,
                origin, cause);
}

void BindRoutes(py::module_ module) {
  py::class_<Step>(module, "Step")
      .def(py::init([](Ref<Kernel> kernel, std::vector<int> reads, std::vector<int> writes) {
        return Step{kernel, nullptr, 0, reads, writes};
      }))
      .def_static("packing", PackingStep);
  BindEnum<Role>(module, "Role",
                 {{"IMMEDIATE", Role::kImmediate},
                  {"POINTWISE", Role::kPointwise},
                  {"ROWS", Role::kRows},
                  {"RESHAPE", Role::kReshape},
                  {"MOVE", Role::kMove},
                  {"LAYER", Role::kLayer},
                  {"CONVOLUTION", Role::kConvolution},
                  {"DEPTHWISE", Role::kDepthwise},
                  {"PRODUCT", Role::kProduct}});
  py::class_<DescribedRoute, Ref<DescribedRoute>>(module, "Route")
      .def(py::init(&NewRoute))
      .def_readwrite("reorders", &Route::reorders)
      .def_readwrite("fallbacks", &Route::fallbacks)
      .def_property(
          "description", &DescribedRoute::Description,
          [](DescribedRoute& route, py::object description) { route.description = description; })
      .def_readwrite("expansion", &DescribedRoute::expansion)
      .def_readwrite("is_logged", &DescribedRoute::is_logged)
      .def_readwrite("is_recorded", &DescribedRoute::is_recorded)
      .def_readwrite("role", &DescribedRoute::role)
      .def("set_large",
           [](DescribedRoute& route, py::handle flag) {
             if (AsExtent(flag)) return Blueprint::Current()->RecordIsLarge(flag);
             route.is_large = flag.cast<bool>();
           })
      .def("choose", [](DescribedRoute& route, uint64_t taken, uint64_t stored, uint64_t leaves) {
        route.region = {taken, stored, leaves};
      });

  module.def("clear_routes", [] { ForgetBlueprints(), route_cache.Clear(); });
  module.def("route_count", [] { return route_cache.size(); });
  module.def("count_profiles", [](int change) { open_profiles += change; });
}

}  // namespace mxlite::python

// Assembles mxlite._core.
#include <omp.h>

#include "mxlite/parallel.h"
#include "mxlite/resources.h"
#include "mxlite/stats.h"
#include "native/isa.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/parameter_file.h"
#include "python/bindings/families.h"
#include "python/dispatch/c_kernel.h"
#include "python/dispatch/dispatcher.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/steps.h"
#include "python/dispatch/tape.h"
#include "python/exiting.h"
#include "python/fork_gate.h"
#include "python/refitting/planning.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

using TilePairs = std::vector<std::pair<int, int64_t>>;

void BindLayout(py::module_ module) {
  py::class_<Layout, Ref<Layout>>(module, "Layout")
      .def(py::init([](std::string name, const Dims& shape, const TilePairs& pairs) {
        std::vector<Tile> tiles;
        for (const auto& [axis, extent] : pairs) tiles.push_back({axis, extent});
        return Layout::Intern(std::move(name), shape, std::move(tiles));
      }))
      .def_static("encoded",
                  [](std::string name, const Dims& shape, py::object type) {
                    const bool is_ours =
                        PyType_Check(type.ptr()) &&
                        PyType_IsSubtype(reinterpret_cast<PyTypeObject*>(type.ptr()), ndarray_type);
                    if (!is_ours && !type.is_none())
                      throw Error(ErrorKind::kType, "expected a subclass of NDArray");
                    // The class is kept for ever.
                    return Layout::InternEncoded(std::move(name), shape,
                                                 is_ours ? type.release().ptr() : nullptr);
                  })
      .def_property_readonly("is_encoded", &Layout::is_encoded)
      .def_property_readonly("name", &Layout::name)
      .def_property_readonly("shape", &Layout::shape)
      .def_property_readonly("physical_shape", &Layout::physical_shape)
      .def_property_readonly("is_padded", &Layout::is_padded)
      .def_property_readonly("tiles",
                             [](const Layout& layout) {
                               TilePairs pairs;
                               for (Tile tile : layout.tiles()) {
                                 pairs.emplace_back(tile.axis, tile.extent);
                               }
                               return pairs;
                             })
      .def(
          "__eq__", [](const Layout& a, const Layout& b) { return &a == &b; }, py::is_operator())
      .def("__hash__", &Layout::id)
      .def("__repr__",
           [](const Layout& layout) { return layout.name() + ToString(layout.shape()); });
}

void BindIsa(py::module_ module) {
  using native::Isa;
  BindEnum<Isa>(module, "Isa",
                {{NameOf(Isa::kPortable), Isa::kPortable},
                 {NameOf(Isa::kAvx2), Isa::kAvx2},
                 {NameOf(Isa::kAvx512), Isa::kAvx512}});
  module.def("active_isa", [] { return NameOf(native::ActiveIsa()); });
  module.def("limit_isa", native::LimitIsa);
  module.def("allow_extensions", native::AllowExtensions);
}

py::dict Counters() {
  py::dict counters;
  counters["plan_hits"] = stats.plan_hits;
  counters["plan_misses"] = stats.plan_misses;
  counters["plan_refits"] = stats.plan_refits;
  counters["reorders"] = stats.reorders;
  counters["repacks"] = stats.repacks;
  counters["fallbacks"] = stats.fallbacks;
  counters["pool_misses"] = stats.pool_misses;
  counters["pooled_bytes"] = stats.pooled_bytes;
  counters["packed_bytes"] = stats.packed_bytes;
  return counters;
}

// The hooks are kept for ever, since arrays can be used until the interpreter's last moment.
void SetHooks(const py::kwargs& given) {
  const auto keep = [&](const char* name) { return py::object(given[name]).release(); };
  hooks = {keep("spec"),    keep("plain"),  keep("parse"),         keep("parse_argument"),
           keep("resolve"), keep("fuse"),   keep("find_function"), keep("origin"),
           keep("observe"), keep("planned")};
}

void Bind(py::module_ module) {
  py::register_local_exception_translator([](std::exception_ptr exception) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error&) {
      Raise(exception);
    }
  });
  GuardExit();
  BindLayout(module);
  py::class_<Kernel, Ref<Kernel>>(module, "Kernel")
      .def_readonly("scratch_bytes", &Kernel::scratch_bytes)
      .def_readonly("runs_in_place", &Kernel::runs_in_place)
      .def_readonly("releases_gil", &Kernel::releases_gil);
  module.def("check_spec", CheckSpec);
  module.attr("physical_memory") = PhysicalMemory();
  module.def("limit_memory", [self = py::handle(module)](int64_t bytes) {
    LimitMemory(bytes);
    self.attr("physical_memory") = PhysicalMemory();
  });
  module.def("limit_processors", LimitProcessors);
  module.def("counters", Counters);
  module.def("set_hooks", SetHooks);
  module.def("thread_count", ThreadCount);
  module.def("set_thread_count", SetThreadCount);
  module.def("set_own_thread_count", [](int count) { omp_set_num_threads(count); });
  BindNumPy(module);
  BindNDArray(module);
  BindParameterFile(module);
  BindRoutes(module);
  BindCKernel(module);
  BindModes(module);
  BindSteps(module);
  BindForkGate(module);
  BindDeferral(module);
  BindFunction(module);
  BindTape(module);
  BindUfunc(module.def_submodule("np"));
  BindDelegate(module.attr("np"));
  BindInnerLoop(module.attr("np"));
  BindIsa(module);
  BindHalf(module.def_submodule("half"));
  BindLayers(module.def_submodule("layers"));
  BindMovement(module.def_submodule("movement"));
  BindPointwise(module.def_submodule("pointwise"));
  BindProducts(module.def_submodule("products"));
  BindRandom(module.def_submodule("random"));
  BindRecurrent(module.def_submodule("recurrent"));
  BindReductions(module.def_submodule("reductions"));
  BindSparse(module.def_submodule("sparse"));
  BindUpdates(module.def_submodule("updates"));
  BindOnednn(module.def_submodule("onednn"));
  BindRefitting(module);
}

}  // namespace
}  // namespace mxlite::python

PYBIND11_MODULE(_core, module) { mxlite::python::Bind(module); }

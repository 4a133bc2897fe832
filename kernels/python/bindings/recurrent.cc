// Binds the kernels of kernels/native/recurrent.
#include "native/recurrent/kernels.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindRecurrent(py::module_ module) {
  using namespace native;

  BindEnum<CellKind>(module, "CellKind",
                     {{"rnn_relu", CellKind::kRelu},
                      {"rnn_tanh", CellKind::kTanh},
                      {"lstm", CellKind::kLstm},
                      {"gru", CellKind::kGru}});
  py::class_<ScanShape>(module, "ScanShape")
      .def(py::init<CellKind, int64_t, int64_t, int64_t, int64_t, bool>());
  py::class_<NetworkCell>(module, "NetworkCell")
      .def(py::init<ScanShape, decltype(NetworkCell::weights)>());
  module.def("network", [](const std::vector<NetworkCell>& cells, int64_t directions,
                           bool returns_states, bool saves, int threads) {
    const LayerKernels kernels =
        RecurrentNetwork({cells, directions, returns_states, saves}, threads);
    return py::make_tuple(kernels.run, kernels.pack, kernels.packed_bytes);
  });
  module.def("scan_gradient", ScanGradient);
}

}  // namespace mxlite::python

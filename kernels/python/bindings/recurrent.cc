// Binds the kernels of kernels/native/recurrent.
#include "native/recurrent/kernels.h"
#include "python/bindings/families.h"

namespace mxlite::python {
namespace {

native::ScanShape ToScanShape(py::handle tuple) {
  const auto [kind, steps, batch, features, size, is_reversed] = FieldsOf<6>(tuple);
  return {kind.cast<native::CellKind>(), steps.cast<int64_t>(), batch.cast<int64_t>(),
          features.cast<int64_t>(),      size.cast<int64_t>(),  is_reversed.cast<bool>()};
}

}  // namespace

void BindRecurrent(py::module_ module) {
  using namespace native;

  BindEnum<CellKind>(module, "CellKind",
                     {{"rnn_relu", CellKind::kRelu},
                      {"rnn_tanh", CellKind::kTanh},
                      {"lstm", CellKind::kLstm},
                      {"gru", CellKind::kGru}});
  module.def("network", [](py::handle descriptions, int64_t directions, bool returns_states,
                           bool saves, int threads) {
    std::vector<NetworkCell> cells;
    for (py::handle description : descriptions) {
      const auto [shape, weights] = FieldsOf<2>(description);
      cells.push_back({ToScanShape(shape), weights.cast<decltype(NetworkCell::weights)>()});
    }
    const LayerKernels kernels =
        RecurrentNetwork({cells, directions, returns_states, saves}, threads);
    return py::make_tuple(kernels.run, kernels.pack, kernels.packed_bytes);
  });
  module.def("scan_gradient", [](py::handle shape, int threads) {
    return ScanGradient(ToScanShape(shape), threads);
  });
}

}  // namespace mxlite::python

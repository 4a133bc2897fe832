// Recurrent networks and their gradients, for dense float32. mxlite/_ops/layers/recurrent_scan.py
// defines a scan, its weights and its history.
#pragma once

#include <array>
#include <vector>

#include "native/products/kernels.h"
#include "native/recurrent/gates.h"

namespace mxlite::native {

struct ScanShape {
  int64_t rows() const { return steps * batch; }
  // The values of one sequence's gates at one step.
  int64_t width() const {
    return size * (kind == CellKind::kLstm ? 4 : kind == CellKind::kGru ? 3 : 1);
  }

  CellKind kind;
  int64_t steps, batch, features, size;
  bool is_reversed;
};

struct NetworkCell {
  ScanShape shape;
  // For each of the four weights, which of the sources holds it, and at what offset.
  std::array<std::pair<int, int64_t>, 4> weights;
};

struct Network {
  std::vector<NetworkCell> cells;  // By layer, then by direction.
  int64_t directions;
  bool returns_states;
  // Whether the history of its one cell follows the other outputs.
  bool saves;
};

// The inputs are the data, the states, and the packed weights. Training changes the weights after
// every run, so a network that `saves` takes their sources instead, and keeps no packed copy.
LayerKernels RecurrentNetwork(const Network& network, int threads);

// The inputs and outputs are those of _backward_rnn_scan.
Ref<Kernel> ScanGradient(const ScanShape& shape, int threads);

}  // namespace mxlite::native

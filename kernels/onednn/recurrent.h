// A stack of recurrent layers as one kernel, and the gradient of one scan.
// Including this does not include oneDNN.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "onednn/primitives.h"

namespace mxlite::onednn {

// Where one layer's values begin in the sources, laid end to end: an offset for each gate of each
// direction, in oneDNN's order of gates. Each gate's weights are (out, in).
struct RecurrentLayer {
  Dims input_weights;
  Dims state_weights;
  Dims projections;  // One for each direction, or none.
  Dims biases;
  Dims added_biases;  // Summed with `biases`; negative where there is nothing to add.
};

struct RecurrentNetwork {
  std::string mode;  // "lstm", "gru", "rnn_tanh" or "rnn_relu".
  int64_t steps;
  int64_t batch;
  int64_t features;
  int64_t directions;
  int64_t state_size;
  int64_t output_size;  // Of one direction: the projection's, or else `state_size`.
  std::vector<RecurrentLayer> layers;
  bool returns_states;
  bool is_reversed;     // Of a network with one direction.
  Dims source_sizes;    // Of the arrays that hold the parameters.
  int64_t first_state;  // Its position among the inputs of the call.
};

struct RecurrentKernels {
  // Reads the packed parameters, and then the call's inputs, all dense float32.
  Ref<Kernel> run;
  std::string implementation;
  Packing packing;  // Reads the sources.
};

// Throws Distrusted if a float is NaN, infinite, or large enough to lead to those. oneDNN's
// activations lose NaN. The kernels of this file check all their values so, and need a fallback.
void RequireTame(const void* data, int64_t count);

RecurrentKernels Recurrent(const RecurrentNetwork& network);

struct RecurrentScan {
  std::string mode;
  int64_t steps, batch, features, gates, size;
  bool is_reversed;
};

// Returns a kernel for _backward_rnn_scan, and its implementation's name.
std::pair<Ref<Kernel>, std::string> RecurrentGradient(const RecurrentScan& scan,
                                                      const Dims& input_sizes);

}  // namespace mxlite::onednn

// The arithmetic of a recurrent cell between its products, for one sequence at one step.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

enum class CellKind { kRelu, kTanh, kLstm, kGru };

// Arrays of gates have `size` values for each gate; the others have `size` in all.
struct GateRow {
  int64_t size;
  float* gates;  // The product with the input, which becomes the activated gates.
  const float *recurrent, *input_bias, *recurrent_bias;
  const float *state, *cell;
  float *next_state, *next_cell, *output;
};

struct GateGradientRow {
  int64_t size;
  const float *gates, *state, *cell, *next_cell;
  const float *output_grad, *state_grad;
  // What goes back a step without passing a product, updated in place: the gradient of an LSTM's
  // cell, or a further term of that of a GRU's state.
  float* carried;
  // The gradients of the two products. They are one array, except in a GRU.
  float *input_grad, *recurrent_grad;
};

struct GateLoops {
  // Indexed by CellKind.
  void (*forward[4])(const GateRow& row);
  void (*backward[4])(const GateGradientRow& row);
  float (*sum)(const float* values, int64_t count);
};

MXLITE_DECLARE_SIMD_TABLE(GateLoops);

}  // namespace mxlite::native

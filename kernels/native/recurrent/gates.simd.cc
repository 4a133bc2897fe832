// Each kind of cell and its gradient, a vector of units at a time.
#include "native/recurrent/gates.h"

#include "native/math.h"

namespace mxlite::native {
namespace {

// A vector of adjacent units, or the `count` that are left at the end of a row.
template <bool kIsWhole>
struct Units {
  MXLITE_INLINE Floats Get(const float* row, int gate = 0) const {
    row += gate * size + first;
    return kIsWhole ? Load(row) : LoadFirst(row, count);
  }
  MXLITE_INLINE void Set(float* row, Floats values, int gate = 0) const {
    row += gate * size + first;
    kIsWhole ? Store(row, values) : StoreFirst(row, values, count);
  }

  int64_t size, first, count;
};

template <class Body>
MXLITE_INLINE void ForEachVector(int64_t size, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= size; first += kLanes) body(Units<true>{size, first, kLanes});
  if (first < size) body(Units<false>{size, first, size - first});
}

template <CellKind kKind>
void Forward(const GateRow& given) {
  const GateRow row = given;  // Which no store can change.
  const auto incoming = [&](auto at, int gate) __attribute__((always_inline)) {
    return at.Get(row.gates, gate) + at.Get(row.input_bias, gate);
  };
  const auto recurrent = [&](auto at, int gate) __attribute__((always_inline)) {
    return at.Get(row.recurrent, gate) + at.Get(row.recurrent_bias, gate);
  };
  // A pass for each gate keeps the chains of dependent instructions short enough to overlap.
  const auto activate = [&](int gate, const auto& function) __attribute__((always_inline)) {
    ForEachVector(row.size, [&](auto at) __attribute__((always_inline)) {
      at.Set(row.gates, function(incoming(at, gate) + recurrent(at, gate)), gate);
    });
  };
  const auto sigmoid = [](Floats x) __attribute__((always_inline)) { return Sigmoid(x); };
  const auto tanh = [](Floats x) __attribute__((always_inline)) { return Tanh(x); };
  if constexpr (kKind == CellKind::kRelu) {
    activate(0, [](Floats x) __attribute__((always_inline)) { return AtLeast(x, Floats{}); });
  } else if constexpr (kKind == CellKind::kTanh) {
    activate(0, tanh);
  } else {
    activate(0, sigmoid), activate(1, sigmoid);
    if constexpr (kKind == CellKind::kLstm) activate(2, tanh), activate(3, sigmoid);
  }

  ForEachVector(row.size, [&](auto at) __attribute__((always_inline)) {
    Floats state = at.Get(row.gates), cell = {};
    if constexpr (kKind == CellKind::kLstm) {
      cell = at.Get(row.gates, 1) * at.Get(row.cell) + at.Get(row.gates, 0) * at.Get(row.gates, 2);
      state = at.Get(row.gates, 3) * Tanh(cell);
    } else if constexpr (kKind == CellKind::kGru) {
      cell = recurrent(at, 2);
      const Floats candidate = Tanh(incoming(at, 2) + at.Get(row.gates, 0) * cell);
      const Floats update = at.Get(row.gates, 1);
      at.Set(row.gates, candidate, 2);
      state = (1 - update) * candidate + update * at.Get(row.state);
    }
    at.Set(row.next_cell, cell);
    at.Set(row.next_state, state);
    at.Set(row.output, state);
  });
}

template <CellKind kKind>
void Backward(const GateGradientRow& given) {
  const GateGradientRow row = given;
  ForEachVector(row.size, [&](auto at) __attribute__((always_inline)) {
    Floats grad = at.Get(row.state_grad) + at.Get(row.output_grad);
    if constexpr (kKind == CellKind::kLstm) {
      const Floats admit = at.Get(row.gates, 0), forget = at.Get(row.gates, 1);
      const Floats candidate = at.Get(row.gates, 2), emit = at.Get(row.gates, 3);
      const Floats squashed = Tanh(at.Get(row.next_cell));
      const Floats cell_grad = at.Get(row.carried) + grad * emit * (1 - squashed * squashed);
      at.Set(row.input_grad, cell_grad * candidate * admit * (1 - admit), 0);
      at.Set(row.input_grad, cell_grad * at.Get(row.cell) * forget * (1 - forget), 1);
      at.Set(row.input_grad, cell_grad * admit * (1 - candidate * candidate), 2);
      at.Set(row.input_grad, grad * squashed * emit * (1 - emit), 3);
      at.Set(row.carried, cell_grad * forget);
    } else if constexpr (kKind == CellKind::kGru) {
      grad += at.Get(row.carried);
      const Floats reset = at.Get(row.gates, 0), update = at.Get(row.gates, 1);
      const Floats candidate = at.Get(row.gates, 2);
      const Floats inner = grad * (1 - update) * (1 - candidate * candidate);
      const Floats sums[] = {inner * at.Get(row.next_cell) * reset * (1 - reset),
                             grad * (at.Get(row.state) - candidate) * update * (1 - update), inner};
      for (int gate = 0; gate < 3; ++gate) {
        at.Set(row.input_grad, sums[gate], gate);
        at.Set(row.recurrent_grad, gate == 2 ? inner * reset : sums[gate], gate);
      }
      at.Set(row.carried, grad * update);
    } else if constexpr (kKind == CellKind::kTanh) {
      at.Set(row.input_grad, grad * (1 - at.Get(row.gates) * at.Get(row.gates)));
    } else {
      const Floats state = at.Get(row.gates);  // If not positive, it is zero or NaN.
      at.Set(row.input_grad, state > 0 ? grad : state);
    }
  });
}

float SumRow(const float* values, int64_t count) {
  constexpr int64_t kBlock = 64 * kLanes;  // After which a sum moves to float64.
  double total = 0;
  for (; count > 0; values += kBlock, count -= kBlock) {
    Floats sums = {};
    ForEachVector(count < kBlock ? count : kBlock,
                  [&](auto at) __attribute__((always_inline)) { sums += at.Get(values); });
    total += SumLanes(sums);
  }
  return total;
}

}  // namespace

template <>
const GateLoops& TableFor<GateLoops, kIsa>() {
  using enum CellKind;
  static constexpr GateLoops kLoops{
      {Forward<kRelu>, Forward<kTanh>, Forward<kLstm>, Forward<kGru>},
      {Backward<kRelu>, Backward<kTanh>, Backward<kLstm>, Backward<kGru>},
      SumRow};
  return kLoops;
}

}  // namespace mxlite::native

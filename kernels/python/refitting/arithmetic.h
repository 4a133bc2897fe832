// The arithmetic that planning did on a call's extents, and the comparisons that steered it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

namespace mxlite::python {

// A register holds an integer, or the bits of a double.
using Registers = std::vector<int64_t>;
// What loads read: a call's extents, or the registers of each member of a region.
using Sources = std::span<const int64_t* const>;

enum class Operation : uint8_t {
  kLoad,  // Its operands are a source and a place in it. All others' are registers.
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDivide,
  kModulo,
  kLeast,
  kToReal,
  kCeiling,
  kAddReals,
  kSubtractReals,
  kMultiplyReals,
  kDivideReals,
  // Guards, which must come out as they did.
  kEqual,
  kLess,
  kLessReals,
};

struct Instruction {
  Operation operation;
  int32_t target, left, right;
};

// False if a guard comes out otherwise, or a result does not fit. A guard's register holds its
// first outcome.
bool Evaluate(std::span<const Instruction> instructions, int64_t* registers, Sources sources);

class Arithmetic {
 public:
  // Each returns a register. Asking twice for the same adds nothing.
  int Constant(int64_t value);
  int Load(int source, int place, int64_t value);
  // Throws if the result does not fit.
  int Apply(Operation operation, int left, int right);
  // For a value that is known only once a kernel has been made.
  int Late(int64_t value) { return Add(value, true); }

  // No more is recorded.
  void Close() { known_.clear(); }

  Registers values;  // As they were while it was recorded.
  // The early ones need only the sources, so they can rule a call out before anything is made.
  std::vector<Instruction> early, late;

 private:
  int Add(int64_t value, bool is_late);

  std::vector<bool> is_late_;
  std::map<std::array<int64_t, 3>, int> known_;
};

}  // namespace mxlite::python

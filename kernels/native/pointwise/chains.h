// Chains: runs of cheap arithmetic, whose running value stays in registers from first to last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "mxlite/dtype.h"
#include "native/isa.h"

namespace mxlite::native {

// What is done to the running value. Each gives what the row loop of that name would.
enum class Link : uint8_t {
  // With the next operand:
  kAdd,
  kSubtract,
  kSubtractFrom,
  kMultiply,
  kDivide,
  kDivideInto,
  kMaximum,
  kMinimum,
  kLeaky,
  // With none:
  kRelu,
  kSquare,
  kNegative,
};

struct Rows {
  std::byte* data;
  int64_t step;  // From one row to the next, in bytes.
};

inline constexpr size_t kMostChainOperands = 20;

struct Chain {
  const Link *links, *links_end;
  const Rows* operands;  // The running value starts as the first.
  uint32_t uniform;      // A bit for each operand that is one value for a whole row.
  Rows out;              // It may be one of the operands.
  int64_t rows, columns;
};

using ChainLoop = void (*)(const Chain& chain);

struct ChainLoops {
  ChainLoop floats, doubles;
};

MXLITE_DECLARE_SIMD_TABLE(ChainLoops);

}  // namespace mxlite::native

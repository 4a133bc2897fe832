// The product loops add float32 terms one by one, so a very long sum drifts. These redo such sums
// of a finished float32 product in float64. Only the operands decide which those are.
#pragma once

#include "native/sparse/product_loops.h"

namespace mxlite::native {

// The most terms of a float32 sum. Equal terms, the worst case, then drift by under 1e-4.
inline constexpr int64_t kMostTerms = 8192;

// For the rows `begin` to `end` of the matrix times `other`.
void RedoLongRows(const CsrProduct& product, int64_t begin, int64_t end);

// For the transposed matrix times `other`, each of whose sums was made in `parts` parts.
void RedoLongColumns(const CsrProduct& product, int64_t parts);

}  // namespace mxlite::native

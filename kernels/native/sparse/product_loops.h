// The vectorised loops of products with a csr matrix.
#pragma once

#include <cstdint>

#include "native/isa.h"

namespace mxlite::native {

struct CsrView {
  int64_t count() const { return indptr[rows]; }

  int64_t rows, columns;
  const int64_t* indptr;
  const int64_t* indices;
  const void* values;
};

// `other` and `out` are contiguous, and have `width` columns.
struct CsrProduct {
  CsrView matrix;
  const void* other;
  int64_t width;
  void* out;
};

// Computes rows `begin` to `end` of the result. Each sums its terms in an order of its own.
using CsrProductLoop = void (*)(const CsrProduct& product, int64_t begin, int64_t end);

struct CsrProductLoops {
  // For float32, and then float64.
  CsrProductLoop plain[2], transposed[2];
  // For a transposed matrix and a `width` of 1. It adds the terms of the matrix's rows `begin` to
  // `end` to `out`. None is -0, so only a sum that gets no term can stay -0.
  CsrProductLoop add_terms[2];
};

MXLITE_DECLARE_SIMD_TABLE(CsrProductLoops);

}  // namespace mxlite::native

// The kernels that read small weights. None keeps a decoded copy.
#pragma once

#include "mxlite/kernel.h"
#include "native/products/epilogue.h"
#include "native/small/loops.h"

namespace mxlite::native {

struct SmallMatrix {
  SmallFormat format;
  int64_t lines, length, line_bytes;
  bool is_transposed;  // Whether its lines are the columns of the matrix that is meant.
};

// Makes the dense matrix. With a `gather`, that kernel first picks the lines from the inputs.
Ref<Kernel> MakeDecodingKernel(const SmallMatrix& matrix, Ref<Kernel> gather, int threads);
// The inputs are the dense left operand, of so many rows, and the right one.
Ref<Kernel> MakeSmallProductKernel(int64_t rows, const SmallMatrix& right,
                                   const EpilogueProgram& epilogue, int threads);

}  // namespace mxlite::native

// The kernel for a batch of sequences that are padded to one length.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"

namespace mxlite::native {

enum class SequenceMove {
  kMask,          // Replaces the padding by the one argument.
  kReverse,       // Leaves the padding in place.
  kLast,          // Its output has one step.
  kLastBackward,  // Its input has one step, which it puts among zeros.
};

// An array of shape (steps, batch, width), or with the first two exchanged.
struct Sequences {
  int64_t steps, batch, width;
  bool is_batch_first;
  bool has_lengths;  // As a second input. Otherwise there is no padding.
};

// Both dtypes are float32, float64, int32 or int64.
Ref<Kernel> MakeSequenceKernel(SequenceMove move, const Sequences& sequences, DType dtype,
                               DType length_dtype, int threads);

}  // namespace mxlite::native

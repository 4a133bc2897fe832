// Attention: out = weigh(queries * keys) * values, from those three inputs. The rows of `queries`
// and `out` are contiguous. `weigh` works in place on whole rows of scores.
#pragma once

#include "native/products/kernels.h"

namespace mxlite::native {

// An input that sets scores to minus infinity just before a softmax, which is all that follows.
// So `weigh` may be given rows without their hidden ends.
struct AttentionMask {
  Stack stack;  // Like the scores, with contiguous rows.
  int input;
  // If it is not negative, the mask is of bools, and those equal to `hides` put this run-time
  // argument in place of their scores. Otherwise the mask is added.
  int fill;
  bool hides;
};

struct AttentionShape {
  // How many heads in a row have the same keys and values.
  int64_t HeadsInGroup() const;

  Stack queries, keys, values, out;
  int output;  // Among the kernel's.
};

// Packs the keys and values.
Ref<Kernel> Attention(const AttentionShape& shape, const std::optional<AttentionMask>& mask,
                      const Attached& weigh, int threads);

// For few queries. It reads the keys and values where they lie, in contiguous lines of float32 or
// float16, and once for each group of heads.
Ref<Kernel> StreamingAttention(const AttentionShape& shape, DType keys, DType values,
                               const Attached& weigh, int threads);

inline int64_t RowOffset(const Stack& stack, int64_t head, int64_t row) {
  return stack.offset + OffsetOf(stack.batch, head) + row * stack.matrix.row_stride;
}

}  // namespace mxlite::native

// The kernels for take, Embedding, gather_nd, pick and one_hot, and for their gradients.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/error.h"
#include "mxlite/kernel.h"
#include "mxlite/shape.h"
#include "native/layers/normalize.h"

namespace mxlite::native {

template <class Index>
void RefuseNanIndex(const Index* indices, int64_t count) {
  int found = 0;  // An int and no early exit, so that the loop is vectorised.
  for (int64_t i = 0; i < count; ++i) found |= indices[i] != indices[i];
  if (found) throw Error(ErrorKind::kIndex, "an index is NaN");
}

// What becomes of an index beyond the axis.
enum class Bounds { kClip, kWrap, kRaise, kKeep };

// Picks `count` of the `extent` slices in each of `outer` tables.
struct Gather {
  int64_t outer, extent, count, slice_bytes;
};

// How a kernel reads its last input, the indices.
struct Indexing {
  Bounds bounds;
  DType dtype;  // One of float32, float64, int32 and int64.
  int threads;
  // Unless empty, the axis is these merged, and the indices have a row for each of them.
  Dims axes = {};
};

// Forward it reads the tables. Backward it reads slices of float32, and adds them to zeros.
Ref<Kernel> MakeGatherKernel(const Gather& gather, bool is_backward, const Indexing& indexing);

// Forward it reads one float32 of each line of `shape`. Backward it puts those among zeros.
Ref<Kernel> MakePickKernel(AroundAxis shape, bool is_backward, const Indexing& indexing);

// Writes a row of `depth` for each of `count` indices. Its arguments are the value at the index and
// that elsewhere. Both dtypes are float32, float64, int32 or int64.
Ref<Kernel> MakeOneHotKernel(int64_t count, int64_t depth, DType dtype, DType index_dtype,
                             int threads);

}  // namespace mxlite::native

// Keeps a primitive's result only for the values on which it is right. Each check costs one scan at
// most, and a run that fails one is done again by another kernel.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "mxlite/shape.h"

namespace mxlite::onednn {

// What a kernel throws to be replaced by its fallback.
struct Distrusted {};

// Runs `fallback` on the inputs at `reads` if `kernel` throws Distrusted. `kernel` is shown all the
// inputs, though it may read only the first ones.
Ref<Kernel> WithFallback(Ref<Kernel> kernel, Ref<Kernel> fallback, const std::vector<int>& reads,
                         bool is_reference);

// Throws unless each of `count` floats is a number of magnitude `bound` at most.
void RequireWithin(const void* data, int64_t count, float bound);

// The rest add a check to `kernel`. An operand is the position of an input, or counts back from the
// last output if it is negative.

Ref<Kernel> IfWithin(Ref<Kernel> kernel, int operand, int64_t count, float bound);

// oneDNN keeps a mean and a variance in float32, so the variance must be far from that range's ends
// and the mean no more than a few deviations. The variances are the operand after `means`.
Ref<Kernel> IfStatisticsAreCentred(Ref<Kernel> kernel, int means, int64_t count, float epsilon);
// The same, for the statistics of each of the operand's contiguous rows.
Ref<Kernel> IfRowsAreCentred(Ref<Kernel> kernel, int operand, int64_t rows, int64_t length,
                             float epsilon);

// oneDNN adds a long sum term by term. The roundings cancel unless the terms are alike, as under a
// box filter, or most are too small to change the sum. This kernel reads filters in three axes, of
// which the middle one numbers them. It writes one float: 1 if any looks so, and otherwise 0.
Ref<Kernel> FindDriftingFilters(const Dims& shape);

}  // namespace mxlite::onednn

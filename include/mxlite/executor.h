// Runs routes on arrays: aliasing, temporaries, packed weights, versions and the GIL.
#pragma once

#include <span>

#include "mxlite/array.h"
#include "mxlite/route.h"

namespace mxlite {

using InputArrays = std::span<const Array* const>;
using OutputArrays = std::span<Array* const>;

// The arrays must have the specs that `route` was made for. An output whose backing has no buffer,
// or another layout than the route gives it, takes over a new buffer.
// Returns how many weights it had to pack.
int Execute(const Route& route, InputArrays inputs, const Scalar* arguments, OutputArrays outputs);

// Whether a run of `step`, a packing, would find its result in the cache.
bool IsPacked(const Step& step, InputArrays inputs);

// What the core needs from the interpreter. kernels/python defines these.
namespace host {

// Calls `kernel.Run` with the GIL released.
void RunUnlocked(const Kernel& kernel, Inputs inputs, Outputs outputs, const Context& context);
// Dispatches a copy, which converts to the layout and dtype of `destination`.
void Copy(const Array& source, Array& destination);

}  // namespace host
}  // namespace mxlite

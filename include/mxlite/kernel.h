// The contract between the executor and a backend.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "mxlite/buffer.h"
#include "mxlite/ref.h"

namespace mxlite {

// The value of a run-time argument: a scalar operand, a fill value, a learning rate.
struct Scalar {
  double real;
  int64_t integer;  // `real` truncated and saturated, and 0 for NaN, unless `is_integer`.
  bool is_integer;

  // Narrow integers wrap. mxlite._ops.scalars gives references the same values.
  template <class T>
  T As() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return static_cast<T>(integer);
    } else {
      return static_cast<T>(real);
    }
  }
};

// All that varies from run to run, apart from the arrays.
struct Context {
  // The operator's `Argument` attributes, in the order of their declaration.
  const Scalar* arguments;
  // `Kernel::scratch_bytes` of uninitialised memory, aligned to 64 bytes.
  std::byte* scratch;
  // The owners of the inputs and then of the outputs, for a kernel that lends them to Python.
  std::span<Buffer* const> buffers;
  // Where the executor keeps the buffer of each output.
  std::span<Ref<Buffer>* const> results = {};

  // A kernel calls this once for each encoded output, whose address in `Outputs` is null. It may do
  // so without the GIL, though not from inside a parallel region.
  std::byte* Allocate(size_t output, int64_t bytes) const {
    *results[output] = Buffer::AllocateEncoded(bytes);
    return (*results[output])->data();
  }
};

// The address of each array's first element, aligned to the size of an element and no further.
using Inputs = std::span<const void* const>;
using Outputs = std::span<void* const>;

// One kernel, prepared for fixed attributes, specs and thread count.
// Immutable and holds no array data, so threads may share it.
class Kernel : public RefCounted {
 public:
  virtual ~Kernel() = default;

  // Overwrites `outputs`, padding included. The executor has already converted the inputs and
  // split harmful aliases, and it serves "add" requests itself. A kernel that can refuse a value
  // throws Error before it writes anything, and never from inside a parallel region.
  virtual void Run(Inputs inputs, Outputs outputs, const Context& context) const = 0;

  int64_t scratch_bytes = 0;
  // Whether any output may be the very memory of an input that has the spec of every output.
  bool runs_in_place = false;
  // Set for runs of over about 20 microseconds, which then must not touch Python or any Ref.
  bool releases_gil = false;
};

}  // namespace mxlite

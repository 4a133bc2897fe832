// Passes that a product runs on blocks of its own input or output, while those are in the cache.
#pragma once

#include "native/pointwise/interpreter.h"
#include "native/products/support.h"

namespace mxlite::native {

// Its first `row_axes` count through the rows of the product's matrix, and the rest its columns.
struct AttachedPass {
  Pass pass;
  size_t row_axes;
};

class Attached {
 public:
  Attached() = default;
  explicit Attached(std::vector<AttachedPass> passes);

  bool empty() const { return parts_.empty(); }
  // For each thread.
  int64_t scratch_floats() const { return scratch_floats_; }

  // The passes, with all that one run of a kernel gives them.
  class Bound {
   public:
    Bound(const Attached& attached, Inputs inputs, Outputs outputs, const Context& context,
          float* scratch)
        : attached_(attached), memory_{inputs, outputs, context.arguments}, scratch_(scratch) {}

    explicit operator bool() const { return !attached_.empty(); }
    // `block` is the first of the rows, each of which has `width` elements.
    void OnRows(const float* block, Range rows, int64_t width, int thread) const {
      Run(reinterpret_cast<uintptr_t>(block) - rows.begin * width * sizeof(float), rows, {},
          thread);
    }
    // For passes with one axis of columns.
    void OnBlock(const float* matrix, Range rows, Range columns, int thread) const {
      if (*this) Run(reinterpret_cast<uintptr_t>(matrix), rows, columns, thread);
    }

   private:
    void Run(uintptr_t matrix, Range rows, Range columns, int thread) const;

    const Attached& attached_;
    Memory memory_;
    float* scratch_;
  };

 private:
  struct Part {
    Interpreter interpreter;
    size_t row_axes;
  };

  std::vector<Part> parts_;
  int64_t scratch_floats_ = 0;
};

}  // namespace mxlite::native

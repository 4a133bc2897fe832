// Kernels that add something of their own to another's run.
#pragma once

#include "onednn/primitives.h"

namespace mxlite::onednn {

// Returns a kernel that calls `body(*inner, inputs, outputs, context)`. It has the scratch and the
// name of `inner`, and treats the GIL alike, but does not run in place.
template <class Base, class Body>
Ref<Base> Wrap(Ref<Base> inner, Body body) {
  struct Wrapper final : Base {
    Wrapper(Ref<Base> inner, Body body) : inner_(inner), body_(body) {}
    void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
      body_(*inner_, inputs, outputs, context);
    }
    Ref<Base> inner_;
    Body body_;
  };
  const Ref<Base> outer = Make<Wrapper>(inner, body);
  outer->scratch_bytes = inner->scratch_bytes;
  outer->releases_gil = inner->releases_gil;
  if constexpr (std::is_same_v<Base, Primitive>) outer->implementation = inner->implementation;
  return outer;
}

}  // namespace mxlite::onednn

// Getting the route of a call or a chain that is not in the route cache. If planning was recorded
// for the class of its shapes, that is replayed. Otherwise Python plans it, and that is recorded.
#pragma once

#include "python/dispatch/dispatcher.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// What a route depends on, apart from the invocation.
struct Circumstances {
  uint32_t modes;
  int threads;
};

// The words that a call's key starts with.
inline void AddHead(const Invocation& invocation, Circumstances circumstances, RouteKey& key) {
  key.Add(reinterpret_cast<uint64_t>(&invocation.signature));
  key.Add(invocation.given | uint64_t{static_cast<uint8_t>(invocation.request)} << 56);
  key.Add(circumstances.modes | static_cast<uint64_t>(circumstances.threads) << 32);
  key.Add(invocation.inputs.size() | invocation.destinations.size() << 32);
}

// The specs of a call's inputs and destinations. They are taken before any Python runs, so that
// they are the ones in the key.
struct CallSpecs {
  explicit CallSpecs(const Invocation& invocation);

  SmallVector<Spec, 4> specs;
  SmallVector<bool, 2> are_replaceable;
};

Ref<DescribedRoute> PlanCall(const Invocation& invocation, Circumstances circumstances);
// Asks Python, and neither records nor counts.
Ref<DescribedRoute> PlanCallPlainly(const Invocation& invocation, Circumstances circumstances);
// `parts` has the pending chain behind each input, or null.
Ref<DescribedRoute> PlanChain(DescribedRoute& own, std::span<DescribedRoute* const> parts,
                              uint64_t repeated);

void ForgetBlueprints();
// It comes last, as it wraps the kernels' factories.
void BindRefitting(py::module_ module);

}  // namespace mxlite::python

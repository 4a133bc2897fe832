// Getting the route of a call or a region that is not in the route cache. If planning was recorded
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

// A region without its arrays.
struct RegionOutline {
  // `name` gives the word that stands for a member's route.
  void AddTo(RouteKey& key, const auto& name) const {
    key.Add(0);  // No call's key starts so.
    key.Add(routes.size() | seed << 8), key.Add(wanted);
    for (const DescribedRoute* route : routes) key.Add(name(*route));
    for (size_t at = 0; at < wiring.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, &wiring[at], std::min<size_t>(8, wiring.size() - at));
      key.Add(word);
    }
  }

  SmallVector<DescribedRoute*, 16> routes;
  // For each member: which of its call's outputs it is, and then what each input is. That is an
  // earlier member, counted from 0 up, or a leaf, counted from -1 down.
  SmallVector<int8_t, 64> wiring;
  int seed = 0;
  uint64_t wanted = 0;  // A bit for each member whose result must be stored.
};

Ref<DescribedRoute> PlanRegion(const RegionOutline& outline);

void ForgetBlueprints();
// It comes last, as it wraps the kernels' factories.
void BindRefitting(py::module_ module);

}  // namespace mxlite::python

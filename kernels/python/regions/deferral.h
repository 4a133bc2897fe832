// Fusion without a graph: a validated call may wait, so that the calls after it can join it.
//
// A waiting call is a recipe: its own route and its inputs. If it absorbed pending inputs, it also
// has the route of the whole chain, which it takes as long as none of them has been computed.
#pragma once

#include "python/dispatch/attribute_key.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// Both may let other threads run. `cause` completes "the chain ended because".
void ComputePending(Backing& backing, const char* cause);
void ComputePendingReaders(Backing& backing, const char* cause);

inline void BeforeRead(Backing& backing, const char* cause) {
  if (backing.pending) ComputePending(backing, cause);
}

// The gate that every write, export and change of layout passes.
inline void BeforeWrite(Backing& backing, const char* cause) {
  while (backing.pending || backing.pending_readers) {
    ComputePendingReaders(backing, cause);
    BeforeRead(backing, cause);
  }
}

inline bool InvolvesDeferral(const DescribedRoute& route, const Invocation& invocation) {
  bool involves = route.role > DescribedRoute::Role::kFollower;
  for (const Array* input : invocation.inputs) involves |= bool(input->backing->pending);
  for (const Array* destination : invocation.destinations) {
    involves |= destination->backing->pending || destination->backing->pending_readers;
  }
  return involves;
}

enum class Arrangement {
  kDeferred,   // `result` is the new array, or null if the call has a destination.
  kRunNow,     // Nothing that it touches is pending.
  kLookAgain,  // Other threads may have run, so the route must be found again.
};

Arrangement Arrange(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                    py::object& result);

// Of the chain that the call would join, or None.
py::object DescribeChain(const Invocation& invocation, DescribedRoute& route);

void BindDeferral(py::module_ module);

}  // namespace mxlite::python

// Fusion without a compile step: a valid call may wait, so that it can run together with others.
#pragma once

#include "python/dispatch/attribute_key.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// Both may run Python, and let other threads run. `cause` completes "the region ended because".
void ComputePending(Backing& backing, const char* cause);
void ComputePendingReaders(Backing& backing, const char* cause);

inline void BeforeRead(Backing& backing, const char* cause) {
  if (backing.pending) ComputePending(backing, cause);
}

// The gate that every write, export and change of layout passes.
inline void BeforeWrite(Backing& backing, const char* cause) {
  while (backing.pending || backing.pending_readers) {
    BeforeRead(backing, cause);
    ComputePendingReaders(backing, cause);
  }
}

inline bool InvolvesDeferral(const DescribedRoute& route, const Invocation& invocation) {
  bool involves = route.is_large && invocation.destinations.empty();
  for (const Array* input : invocation.inputs) involves |= bool(input->backing->pending);
  for (const Array* destination : invocation.destinations) {
    involves |= destination->backing->pending || destination->backing->pending_readers;
  }
  return involves;
}

enum class Arrangement {
  kServed,     // It waits, or has run. `result` is what it returns, unless it has a destination.
  kRunNow,     // Nothing that it touches is pending.
  kLookAgain,  // Other threads may have run, so the route must be found again.
};

Arrangement Arrange(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                    py::object& result);

// Makes a pending array dense by a move that waits too, if it can. Then a reader may look through
// both that and the views that follow.
void MakeDenseLater(const Array& array);

// Of the region that the call would join, or None.
py::object DescribeRegion(const Invocation& invocation, DescribedRoute& route,
                          const Arguments& arguments);

void BindDeferral(py::module_ module);

}  // namespace mxlite::python

// Turns a call's attribute values into key words and run-time arguments.
#pragma once

#include "python/dispatch/dispatcher.h"

namespace mxlite::python {

using Arguments = SmallVector<Scalar, 4>;

// Values go in by type and bits, so that 1, 1.0 and True differ, and so do 0.0 and -0.0.
void AddAttributes(const Invocation& invocation, RouteKey& key, Arguments& arguments);

// The attributes that the call gave, by name.
py::dict GivenAttributes(const Invocation& invocation);

// Of a Python float, or an int that fits 64 bits.
Scalar ToScalar(py::handle number);
py::tuple FromScalars(std::span<const Scalar> scalars);

}  // namespace mxlite::python

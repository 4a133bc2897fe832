// Small weights: read-only arrays in an encoded layout, which nothing may convert in place.
#pragma once

#include "python/arrays/ndarray.h"

namespace mxlite::python {

inline bool IsSmall(const Array& array) {
  const Backing& backing = *array.backing;
  return backing.read_only && backing.layout && backing.layout->is_encoded();
}

// A dense copy that stands in for a small array. It is read-only too, as a write would be lost.
Array Decoded(const Array& array);

void BindSmall(py::module_ module);

}  // namespace mxlite::python

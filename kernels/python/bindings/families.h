// The kernel factories, in a submodule of mxlite._core for each folder of kernels/native and one
// for oneDNN. mxlite/_core/*.pyi have their signatures.
#pragma once

#include "mxlite/error.h"
#include "python/casters.h"

namespace mxlite::python {

void BindLayers(py::module_ module);
void BindMovement(py::module_ module);
void BindPointwise(py::module_ module);
void BindProducts(py::module_ module);
void BindRecurrent(py::module_ module);
void BindReductions(py::module_ module);
void BindSparse(py::module_ module);
void BindUpdates(py::module_ module);
// The build picks onednn.cc or no_onednn.cc to define it.
void BindOnednn(py::module_ module);

// Python passes a struct of integers as a tuple of its fields.
template <class Struct>
Struct FromFields(const Dims& fields) {
  if (fields.size() * sizeof(int64_t) != sizeof(Struct)) {
    throw Error(ErrorKind::kValue, "wrong number of fields in " + ToString(fields));
  }
  Struct unpacked;
  std::memcpy(&unpacked, fields.data(), sizeof unpacked);
  return unpacked;
}

}  // namespace mxlite::python

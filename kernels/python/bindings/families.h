// The kernel factories, in a submodule of mxlite._core for each folder of kernels/native and one
// for oneDNN. mxlite/_core/*.pyi have their signatures.
#pragma once

#include "mxlite/error.h"
#include "native/layers/normalize.h"
#include "native/layers/normalize_parts.h"
#include "native/layers/pool.h"
#include "native/movement/gather.h"
#include "native/reductions/reduce.h"
#include "python/casters.h"

namespace mxlite::python {

void BindHalf(py::module_ module);
void BindLayers(py::module_ module);
void BindMovement(py::module_ module);
void BindPointwise(py::module_ module);
void BindProducts(py::module_ module);
void BindRandom(py::module_ module);
void BindRecurrent(py::module_ module);
void BindReductions(py::module_ module);
void BindSparse(py::module_ module);
void BindUpdates(py::module_ module);
// The build picks onednn.cc or no_onednn.cc to define it.
void BindOnednn(py::module_ module);

// The fields of a named tuple, in order. Every refit comes this way, and names would be slow.
template <size_t kCount>
std::array<py::handle, kCount> FieldsOf(py::handle tuple) {
  if (!PyTuple_Check(tuple.ptr()) || PyTuple_GET_SIZE(tuple.ptr()) != kCount) {
    throw Error(ErrorKind::kType, "expected a tuple of " + std::to_string(kCount) + " fields");
  }
  std::array<py::handle, kCount> fields;
  std::copy_n(PySequence_Fast_ITEMS(tuple.ptr()), kCount, fields.begin());
  return fields;
}

// Python passes these structs of integers as tuples of their fields.
template <class T>
constexpr bool kIsPassedAsFields =
    std::is_same_v<T, native::AroundAxis> || std::is_same_v<T, native::ChannelRuns> ||
    std::is_same_v<T, native::Gather> || std::is_same_v<T, native::Parts> ||
    std::is_same_v<T, native::PoolAxis> || std::is_same_v<T, native::ReduceStage>;

template <class Struct>
Struct FromFields(py::handle tuple) {
  const Dims fields = ToDims(tuple);
  if (fields.size() * sizeof(int64_t) != sizeof(Struct)) {
    throw Error(ErrorKind::kValue, "wrong number of fields in " + ToString(fields));
  }
  Struct unpacked;
  std::memcpy(&unpacked, fields.data(), sizeof unpacked);
  return unpacked;
}

}  // namespace mxlite::python

namespace pybind11::detail {

template <class Struct>
  requires mxlite::python::kIsPassedAsFields<Struct>
struct type_caster<Struct>
    : mxlite::python::Caster<Struct, mxlite::python::FromFields<Struct>, nullptr> {};

}  // namespace pybind11::detail

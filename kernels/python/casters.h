// How the core's types cross into Python. Every file that uses pybind11 includes it through here.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "mxlite/kernel.h"
#include "mxlite/layout.h"

PYBIND11_DECLARE_HOLDER_TYPE(T, mxlite::Ref<T>, true)

namespace mxlite::python {

namespace py = pybind11;

DType ToDType(py::handle dtype);
py::object FromDType(DType dtype);
Dims ToDims(py::handle sequence);
py::tuple FromDims(const Dims& dims);
// To and from mxlite._runtime.Spec.
Spec ToSpec(py::handle spec);
py::object FromSpec(const Spec& spec);

// Where C++ expects the enumeration, Python passes a member, or a string that names one.
template <class Enum>
void BindEnum(py::module_ module, const char* name,
              std::initializer_list<std::pair<const char*, Enum>> members) {
  py::enum_<Enum> type(module, name);
  for (const auto& [member, value] : members) type.value(member, value);
  type.def(py::init([members = type.attr("__members__").template cast<py::dict>().release()](
                        py::str member) { return members[member].template cast<Enum>(); }));
  py::implicitly_convertible<py::str, Enum>();
}

template <class T, auto kLoad, auto kCast>
struct Caster {
  PYBIND11_TYPE_CASTER(T, py::detail::const_name("object"));
  bool load(py::handle source, bool) {
    value = kLoad(source);
    return true;
  }
  static py::handle cast(const T& source, py::return_value_policy, py::handle) {
    return kCast(source).release();
  }
};

}  // namespace mxlite::python

namespace pybind11::detail {

template <>
struct type_caster<mxlite::DType>
    : mxlite::python::Caster<mxlite::DType, mxlite::python::ToDType, mxlite::python::FromDType> {};
template <>
struct type_caster<mxlite::Dims>
    : mxlite::python::Caster<mxlite::Dims, mxlite::python::ToDims, mxlite::python::FromDims> {};
template <>
struct type_caster<mxlite::Spec>
    : mxlite::python::Caster<mxlite::Spec, mxlite::python::ToSpec, mxlite::python::FromSpec> {};

}  // namespace pybind11::detail

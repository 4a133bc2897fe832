#include "python/backends.h"
namespace mxlite::python {
__attribute__((weak)) void BindLoops(py::module_) {}
__attribute__((weak)) void BindReductions(py::module_) {}
__attribute__((weak)) void BindOnednn(py::module_ m) { m.attr("available") = false; }
}  // namespace mxlite::python

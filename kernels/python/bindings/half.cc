// Binds the kernels of kernels/native/half.
#include "native/half/narrowing.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindHalf(py::module_ module) { module.def("narrowing", native::MakeNarrowingKernel); }

}  // namespace mxlite::python

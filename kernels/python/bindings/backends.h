// The kernel factories that each backend adds to its submodule of mxlite._core.
#pragma once

#include "python/casters.h"

namespace mxlite::python {

void BindLoops(py::module_ loops);
void BindGemm(py::module_ gemm);
void BindReductions(py::module_ reductions);
void BindRecurrent(py::module_ recurrent);
// The build picks onednn_module.cc or no_onednn_module.cc to define it.
void BindOnednn(py::module_ onednn);

}  // namespace mxlite::python

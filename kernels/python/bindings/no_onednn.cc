// The oneDNN submodule of a build that has no oneDNN.
#include "python/bindings/families.h"

namespace mxlite::python {

void BindOnednn(py::module_ onednn) {
  onednn.attr("available") = false;
  onednn.attr("version") = py::none();
}

}  // namespace mxlite::python

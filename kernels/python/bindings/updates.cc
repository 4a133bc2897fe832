// Binds the kernels of kernels/native/updates.
#include "native/updates/update.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindUpdates(py::module_ module) {
  using namespace native;

  module.def("update", [](const std::string& name, DType dtype, int64_t size, int threads,
                          bool releases_gil) {
    const Ref<Kernel> kernel = MakeUpdateKernel(name.c_str(), dtype, size, threads);
    if (kernel) kernel->releases_gil = releases_gil;
    return kernel;
  });
}

}  // namespace mxlite::python

// Binds the kernels of kernels/native/random.
#include "native/random/sample.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindRandom(py::module_ module) {
  module.def("sample", [](const std::string& distribution, DType dtype, int64_t size, int threads,
                          bool releases_gil) {
    const Ref<Kernel> kernel = native::MakeSampleKernel(distribution.c_str(), dtype, size, threads);
    if (kernel) kernel->releases_gil = releases_gil;
    return kernel;
  });
}

}  // namespace mxlite::python

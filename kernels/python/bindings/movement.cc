// Binds the kernels of kernels/native/movement.
#include "native/movement/gather.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindMovement(py::module_ module) {
  using namespace native;

  BindEnum<Bounds>(module, "Bounds",
                   {{"clip", Bounds::kClip}, {"wrap", Bounds::kWrap}, {"raise", Bounds::kRaise}});
  module.def("gather", [](const Gather& gather, bool is_backward, Bounds bounds, DType index_dtype,
                          int threads) {
    return MakeGatherKernel(gather, is_backward, {bounds, index_dtype, threads});
  });
  module.def("pick",
             [](AroundAxis shape, bool is_backward, Bounds bounds, DType index_dtype, int threads) {
               return MakePickKernel(shape, is_backward, {bounds, index_dtype, threads});
             });
}

}  // namespace mxlite::python

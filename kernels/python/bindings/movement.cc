// Binds the kernels of kernels/native/movement.
#include "native/movement/counting.h"
#include "native/movement/gather.h"
#include "native/movement/sequence.h"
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
  module.def("gather_nd", [](const Gather& gather, Dims axes, bool is_backward, DType index_dtype,
                             int threads) {
    return MakeGatherKernel(gather, is_backward, {Bounds::kRaise, index_dtype, threads, axes});
  });
  module.def("counting", MakeCountingKernel);
  module.def("one_hot", MakeOneHotKernel);
  BindEnum<SequenceMove>(module, "SequenceMove",
                         {{"mask", SequenceMove::kMask},
                          {"reverse", SequenceMove::kReverse},
                          {"last", SequenceMove::kLast},
                          {"last_backward", SequenceMove::kLastBackward}});
  module.def(
      "sequence", [](SequenceMove move, int64_t steps, int64_t batch, int64_t width,
                     bool is_batch_first, DType dtype, std::optional<DType> lengths, int threads) {
        return MakeSequenceKernel(move, {steps, batch, width, is_batch_first, lengths.has_value()},
                                  dtype, lengths.value_or(dtype), threads);
      });
  module.def("pick",
             [](AroundAxis shape, bool is_backward, Bounds bounds, DType index_dtype, int threads) {
               return MakePickKernel(shape, is_backward, {bounds, index_dtype, threads});
             });
}

}  // namespace mxlite::python

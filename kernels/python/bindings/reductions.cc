// Binds the kernels of kernels/native/reductions.
#include "native/reductions/reduce.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindReductions(py::module_ module) {
  using namespace native;

  BindEnum<Fold>(module, "Fold",
                 {{"sum", Fold::kSum},
                  {"nansum", Fold::kNanSum},
                  {"norm1", Fold::kSumOfMagnitudes},
                  {"norm2", Fold::kSumOfSquares},
                  {"prod", Fold::kProduct},
                  {"nanprod", Fold::kNanProduct},
                  {"max", Fold::kMax},
                  {"min", Fold::kMin},
                  {"nanmax", Fold::kNanMax}});
  module.def("can_fold", CanFold);
  module.def("fold", [](Fold fold, DType dtype, py::handle tuples, int64_t divisor) {
    std::vector<ReduceStage> stages;
    for (py::handle tuple : tuples) stages.push_back(FromFields<ReduceStage>(ToDims(tuple)));
    return MakeFoldKernel(fold, dtype, stages, divisor);
  });
  module.def("search", [](Fold fold, DType dtype, const Dims& stage) {
    return MakeSearchKernel(fold, dtype, FromFields<ReduceStage>(stage));
  });
}

}  // namespace mxlite::python

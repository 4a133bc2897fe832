// Binds the kernels of kernels/native/reductions.
#include "native/reductions/ordered.h"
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
  module.def("fold", MakeFoldKernel);
  module.def("search", MakeSearchKernel);
  module.def("running_sum", MakeRunningSumKernel);
  BindEnum<Choice>(module, "Choice",
                   {{"value", Choice::kValues},
                    {"indices", Choice::kIndices},
                    {"both", Choice::kBoth},
                    {"mask", Choice::kMask},
                    {"gradient", Choice::kGradient}});
  module.def("top", MakeTopKernel);
}

}  // namespace mxlite::python

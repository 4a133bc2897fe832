// mxlite._core.onednn in a build with oneDNN. mxlite/_core/onednn.pyi has the signatures.
#include "onednn/primitives.h"
#include "onednn/repairs.h"
#include "python/backends.h"

namespace mxlite::python {

void BindOnednn(py::module_ module) {
  using namespace onednn;

  module.attr("available") = true;
  module.attr("version") = Version();
  module.def("descriptor_queries", DescriptorQueries);
  py::register_exception<Unsupported>(module, "UnsupportedError");

  py::class_<Window>(module, "Window").def(py::init<Dims, Dims, Dims, Dims>());
  py::class_<Primitive, Plan, Ref<Primitive>>(module, "Primitive")
      .def_readonly("implementation", &Primitive::implementation)
      .def("pack_weights", [](const Primitive& primitive, const Spec& weights) {
        const Packing packing = primitive.PackWeights(weights);
        return py::make_tuple(packing.plan, packing.bytes, packing.format);
      });

  module.def("convolution", Convolution);
  module.def("deconvolution", Deconvolution);
  module.def("inner_product", InnerProduct);
  module.def("matmul", Matmul);
  module.def("pooling", Pooling);
  module.def("batch_norm", BatchNorm);
  module.def("layer_norm", LayerNorm);
  module.def("lrn", Lrn);
  module.def("eltwise", Eltwise);
  module.def("softmax", Softmax);
  module.def("binary", Binary);
  module.def("sum", Sum);
  module.def("concat", Concat);
  module.def("reorder", Reorder);

  py::class_<Limits>(module, "Limits").def(py::init<float, float, float>());
  module.def("restore_limits", RestoreLimits);
  module.def("restore_nan_rows", RestoreNanRows);
}

}  // namespace mxlite::python

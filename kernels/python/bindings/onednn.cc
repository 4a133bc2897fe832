// Binds the kernels of kernels/onednn.
#include "onednn/guards.h"
#include "onednn/integer.h"
#include "onednn/primitives.h"
#include "onednn/recurrent.h"
#include "onednn/repairs.h"
#include "onednn/team.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindOnednn(py::module_ module) {
  using namespace onednn;

  module.attr("available") = true;
  module.attr("version") = Version();
  module.def("descriptor_queries", DescriptorQueries);
  py::register_exception<Unsupported>(module, "UnsupportedError");
  module.def("with_team", [](int threads, const py::function& build) {
    const WholeTeam team(threads);
    return build();
  });

  py::class_<Window>(module, "Window").def(py::init<Dims, Dims, Dims, Dims>());
  py::class_<PostOp>(module, "PostOp").def(py::init<std::string, std::optional<Spec>, float>());
  py::class_<onednn::Layer>(module, "Layer").def(py::init<Spec, Dims, bool, Spec, PostOps, bool>());
  py::class_<Primitive, Kernel, Ref<Primitive>>(module, "Primitive")
      .def_readonly("implementation", &Primitive::implementation)
      .def("pack_weights", [](const Primitive& primitive, const Spec& weights) {
        const Packing packing = primitive.PackWeights(weights);
        return py::make_tuple(packing.kernel, packing.bytes, packing.format);
      });

  module.def("has_bfloat16", HasBfloat16);
  module.def("convolution", Convolution);
  module.def("deconvolution", Deconvolution);
  module.def("inner_product", InnerProduct);
  module.def("matmul_layer", MatmulLayer);
  module.def("has_exact_int8", HasExactInt8);
  module.def("int8_convolution", Int8Convolution);
  module.def("int8_matmul_layer", Int8MatmulLayer);
  module.def("matmul", Matmul);
  module.def("matmul_one_by_one", MatmulOneByOne);
  module.def("pooling", onednn::Pooling);
  module.def("filter_gradient", FilterGradient);
  module.def("pooling_gradient", PoolingGradient);
  module.def("batch_norm", BatchNorm);
  module.def("batch_norm_scales", BatchNormScales);
  module.def("layer_norm", LayerNorm);
  module.def("lrn", Lrn);
  module.def("batch_norm_training", BatchNormTraining);
  module.def("batch_norm_backward", BatchNormBackward);
  module.def("layer_norm_backward", LayerNormBackward);
  module.def("softmax_backward", SoftmaxBackward);
  module.def("eltwise", Eltwise);
  module.def("softmax", Softmax);
  module.def("binary", Binary);
  module.def("sum", Sum);
  module.def("concat", Concat);
  module.def("reorder", Reorder);

  py::class_<RecurrentLayer>(module, "RecurrentLayer")
      .def(py::init<Dims, Dims, Dims, Dims, Dims>());
  module.def("recurrent",
             [](const std::string& mode, const Dims& data, int64_t directions, int64_t state_size,
                int64_t output_size, const std::vector<RecurrentLayer>& layers, bool returns_states,
                bool is_reversed, const Dims& source_sizes, int64_t first_state) {
               const RecurrentKernels kernels =
                   Recurrent({mode, data[0], data[1], data[2], directions, state_size, output_size,
                              layers, returns_states, is_reversed, source_sizes, first_state});
               return py::make_tuple(kernels.run, kernels.implementation, kernels.packing.kernel,
                                     kernels.packing.bytes, kernels.packing.format);
             });
  py::class_<RecurrentScan>(module, "RecurrentScan")
      .def(py::init<std::string, int64_t, int64_t, int64_t, int64_t, int64_t, bool>());
  module.def("recurrent_gradient", RecurrentGradient);

  py::class_<Limits>(module, "Limits").def(py::init<float, float, float>());
  module.def("restore_limits", RestoreLimits);
  module.def("restore_small_results", RestoreSmallResults);

  module.def("with_fallback", WithFallback);
  module.def("if_within", IfWithin);
  module.def("if_statistics_are_centred", IfStatisticsAreCentred);
  module.def("if_rows_are_centred", IfRowsAreCentred);
  module.def("find_drifting_filters", FindDriftingFilters);
}

}  // namespace mxlite::python

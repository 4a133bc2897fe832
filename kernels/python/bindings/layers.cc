// Binds the kernels of kernels/native/layers.
#include "native/layers/local_response.h"
#include "native/layers/normalize.h"
#include "native/layers/normalize_parts.h"
#include "native/layers/normalize_training.h"
#include "native/layers/pool.h"
#include "native/layers/resample.h"
#include "python/bindings/families.h"

namespace mxlite::python {

void BindLayers(py::module_ module) {
  using namespace native;

  BindEnum<Pool>(module, "Pool",
                 {{"max", Pool::kMax},
                  {"sum", Pool::kSum},
                  {"avg", Pool::kAverage},
                  {"padded_avg", Pool::kAverageWithPadding}});
  using Axes = std::array<PoolAxis, 3>;
  module.def("pooling", [](Pool pool, int64_t outer, int64_t channels, Axes axes, int threads) {
    return MakePoolKernel({pool, outer, channels, axes[0], axes[1], axes[2]}, threads);
  });
  module.def("code_pooling",
             [](bool is_signed, int64_t outer, int64_t channels, Axes axes, int threads) {
               return MakeCodePoolKernel({Pool::kMax, outer, channels, axes[0], axes[1], axes[2]},
                                         is_signed, threads);
             });
  module.def(
      "pooling_gradient", [](Pool pool, int64_t outer, int64_t channels, Axes axes, int threads) {
        return MakePoolGradientKernel({pool, outer, channels, axes[0], axes[1], axes[2]}, threads);
      });
  BindEnum<Resampling>(module, "Resampling",
                       {{"bilinear", Resampling::kBilinear},
                        {"bilinear_corners", Resampling::kBilinearCorners},
                        {"average", Resampling::kAverage}});
  module.def(
      "resample", [](Resampling resampling, py::handle resize, bool is_backward, int threads) {
        return MakeResampleKernel(resampling, FromFields<Resize>(resize), is_backward, threads);
      });
  py::class_<CrossEntropy>(module, "CrossEntropy")
      .def(py::init<float, float, double, double, bool, bool>());
  module.def("softmax", MakeSoftmaxKernel);
  module.def("softmax_backward", MakeSoftmaxBackwardKernel);
  module.def("softmax_output_backward", MakeSoftmaxOutputBackwardKernel);
  module.def("layer_norm", MakeLayerNormKernel);
  module.def("layer_norm_backward", MakeLayerNormBackwardKernel);
  module.def("batch_norm_packer", MakeBatchNormPacker);
  module.def("batch_norm", MakeBatchNormKernel);
  module.def("batch_norm_training", MakeBatchNormTrainingKernel);
  module.def("batch_norm_backward", MakeBatchNormBackwardKernel);
  module.def("local_response", [](int64_t channels, int64_t reach, double floor, double gain,
                                  double beta, int64_t pixels, bool is_backward, int threads) {
    return MakeLocalResponseKernel({channels, reach, floor, gain, beta}, pixels, is_backward,
                                   threads);
  });
  module.def("l2_norm", MakeL2NormKernel);
  module.def("part_coefficients", MakePartCoefficientsKernel);
  module.def("part_norm", MakePartNormKernel);
  module.def("part_norm_backward", MakePartNormBackwardKernel);
  module.def("moments", MakeMomentsKernel);
  module.def("dropout", MakeDropoutKernel);
}

}  // namespace mxlite::python

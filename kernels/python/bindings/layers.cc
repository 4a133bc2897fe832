// Binds the kernels of kernels/native/layers.
#include "native/layers/normalize.h"
#include "native/layers/normalize_training.h"
#include "native/layers/pool.h"
#include "python/bindings/families.h"

namespace mxlite::python {
namespace {

using namespace native;

void BindNormalizeTraining(py::module_ module) {
  module.def("batch_norm_training", [](const Dims& shape, double eps, bool fix_gamma, int threads) {
    return MakeBatchNormTrainingKernel(FromFields<AroundAxis>(shape), eps, fix_gamma, threads);
  });
  module.def("batch_norm_backward",
             [](const Dims& shape, double eps, bool fix_gamma, bool use_global_stats, int threads) {
               return MakeBatchNormBackwardKernel(FromFields<AroundAxis>(shape), eps, fix_gamma,
                                                  use_global_stats, threads);
             });
  module.def("layer_norm_backward", MakeLayerNormBackwardKernel);
  module.def("softmax_backward", [](const Dims& shape, float scale, bool logarithm, int threads) {
    return MakeSoftmaxBackwardKernel(FromFields<AroundAxis>(shape), scale, logarithm, threads);
  });
  py::class_<CrossEntropy>(module, "CrossEntropy")
      .def(py::init<float, float, double, double, bool, bool>());
  module.def("softmax_output_backward",
             [](const Dims& shape, const CrossEntropy& loss, int threads) {
               return MakeSoftmaxOutputBackwardKernel(FromFields<AroundAxis>(shape), loss, threads);
             });
  module.def("dropout", [](const Dims& shape, uint32_t threshold, float scale, int threads) {
    return MakeDropoutKernel(FromFields<AroundAxis>(shape), threshold, scale, threads);
  });
}

Pooling ToPooling(Pool pool, int64_t outer, int64_t channels, py::handle axes) {
  const auto axis = [&](int position) {
    return FromFields<PoolAxis>(ToDims(axes[py::int_(position)]));
  };
  return {pool, outer, channels, axis(0), axis(1), axis(2)};
}

}  // namespace

void BindLayers(py::module_ module) {
  BindEnum<Pool>(module, "Pool",
                 {{"max", Pool::kMax},
                  {"sum", Pool::kSum},
                  {"avg", Pool::kAverage},
                  {"padded_avg", Pool::kAverageWithPadding}});
  BindNormalizeTraining(module);
  module.def("softmax", [](const Dims& shape, float scale, bool logarithm, int threads) {
    return MakeSoftmaxKernel(FromFields<AroundAxis>(shape), scale, logarithm, threads);
  });
  module.def("layer_norm", [](const Dims& shape, float eps, int threads) {
    return MakeLayerNormKernel(FromFields<AroundAxis>(shape), eps, threads);
  });
  module.def("batch_norm_packer", [](const Dims& runs, double eps, bool fix_gamma) {
    return MakeBatchNormPacker(FromFields<ChannelRuns>(runs), eps, fix_gamma);
  });
  module.def("batch_norm", [](const Dims& runs, int threads) {
    return MakeBatchNormKernel(FromFields<ChannelRuns>(runs), threads);
  });
  module.def("pooling",
             [](Pool pool, int64_t outer, int64_t channels, py::handle axes, int threads) {
               return MakePoolKernel(ToPooling(pool, outer, channels, axes), threads);
             });
  module.def("pooling_gradient",
             [](Pool pool, int64_t outer, int64_t channels, py::handle axes, int threads) {
               return MakePoolGradientKernel(ToPooling(pool, outer, channels, axes), threads);
             });
}

}  // namespace mxlite::python

// The factories of mxlite._core.reductions: the native kernels that combine many elements.
#include "mxlite/error.h"
#include "native/layers/normalize.h"
#include "native/layers/normalize_training.h"
#include "native/layers/pool.h"
#include "native/movement/gather.h"
#include "native/reductions/reduce.h"
#include "python/bindings/backends.h"

namespace mxlite::python {
namespace {

using namespace native;

// Python passes an enumerator by name. `names` are in the order of the enumeration.
template <class Enum>
Enum Named(py::handle name, std::initializer_list<const char*> names) {
  const auto text = name.cast<std::string>();
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) throw Error(ErrorKind::kValue, "no loop is named " + text);
  return static_cast<Enum>(found - names.begin());
}

Fold ToFold(py::handle name) {
  return Named<Fold>(
      name, {"sum", "nansum", "norm1", "norm2", "prod", "nanprod", "max", "min", "nanmax"});
}

Pool ToPool(py::handle name) { return Named<Pool>(name, {"max", "sum", "avg", "padded_avg"}); }

Bounds ToBounds(py::handle name) { return Named<Bounds>(name, {"clip", "wrap", "raise"}); }

// Python passes a struct of integers as a tuple of its fields.
template <class Struct>
Struct Unpack(const Dims& fields) {
  if (fields.size() * sizeof(int64_t) != sizeof(Struct)) {
    throw Error(ErrorKind::kValue, "wrong number of fields in " + ToString(fields));
  }
  Struct unpacked;
  std::memcpy(&unpacked, fields.data(), sizeof unpacked);
  return unpacked;
}

void BindNormalizeTraining(py::module_ module) {
  module.def("batch_norm_training", [](const Dims& shape, double eps, bool fix_gamma, int threads) {
    return MakeBatchNormTrainingKernel(Unpack<AroundAxis>(shape), eps, fix_gamma, threads);
  });
  module.def("batch_norm_backward",
             [](const Dims& shape, double eps, bool fix_gamma, bool use_global_stats, int threads) {
               return MakeBatchNormBackwardKernel(Unpack<AroundAxis>(shape), eps, fix_gamma,
                                                  use_global_stats, threads);
             });
  module.def("layer_norm_backward", MakeLayerNormBackwardKernel);
  module.def("softmax_backward", [](const Dims& shape, float scale, bool logarithm, int threads) {
    return MakeSoftmaxBackwardKernel(Unpack<AroundAxis>(shape), scale, logarithm, threads);
  });
  py::class_<CrossEntropy>(module, "CrossEntropy")
      .def(py::init<float, float, double, double, bool, bool>());
  module.def("softmax_output_backward",
             [](const Dims& shape, const CrossEntropy& loss, int threads) {
               return MakeSoftmaxOutputBackwardKernel(Unpack<AroundAxis>(shape), loss, threads);
             });
  module.def("dropout", [](const Dims& shape, uint32_t threshold, float scale, int threads) {
    return MakeDropoutKernel(Unpack<AroundAxis>(shape), threshold, scale, threads);
  });
}

Pooling ToPooling(py::handle pool, int64_t outer, int64_t channels, py::handle axes) {
  const auto axis = [&](int position) {
    return Unpack<PoolAxis>(ToDims(axes[py::int_(position)]));
  };
  return {ToPool(pool), outer, channels, axis(0), axis(1), axis(2)};
}

}  // namespace

void BindReductions(py::module_ module) {
  BindNormalizeTraining(module);
  module.def("can_fold", [](py::handle fold, DType dtype) { return CanFold(ToFold(fold), dtype); });
  module.def("fold", [](py::handle fold, DType dtype, py::handle tuples, int64_t divisor) {
    std::vector<ReduceStage> stages;
    for (py::handle tuple : tuples) stages.push_back(Unpack<ReduceStage>(ToDims(tuple)));
    return MakeFoldKernel(ToFold(fold), dtype, stages, divisor);
  });
  module.def("search", [](py::handle fold, DType dtype, const Dims& stage) {
    return MakeSearchKernel(ToFold(fold), dtype, Unpack<ReduceStage>(stage));
  });
  module.def("softmax", [](const Dims& shape, float scale, bool logarithm, int threads) {
    return MakeSoftmaxKernel(Unpack<AroundAxis>(shape), scale, logarithm, threads);
  });
  module.def("layer_norm", [](const Dims& shape, float eps, int threads) {
    return MakeLayerNormKernel(Unpack<AroundAxis>(shape), eps, threads);
  });
  module.def("batch_norm_packer", [](const Dims& runs, double eps, bool fix_gamma) {
    return MakeBatchNormPacker(Unpack<ChannelRuns>(runs), eps, fix_gamma);
  });
  module.def("batch_norm", [](const Dims& runs, int threads) {
    return MakeBatchNormKernel(Unpack<ChannelRuns>(runs), threads);
  });
  module.def("pooling",
             [](py::handle pool, int64_t outer, int64_t channels, py::handle axes, int threads) {
               return MakePoolKernel(ToPooling(pool, outer, channels, axes), threads);
             });
  module.def("pooling_gradient",
             [](py::handle pool, int64_t outer, int64_t channels, py::handle axes, int threads) {
               return MakePoolGradientKernel(ToPooling(pool, outer, channels, axes), threads);
             });
  module.def("gather", [](const Dims& gather, bool is_backward, py::handle bounds,
                          DType index_dtype, int threads) {
    return MakeGatherKernel(Unpack<Gather>(gather), is_backward,
                            {ToBounds(bounds), index_dtype, threads});
  });
  module.def("pick", [](const Dims& shape, bool is_backward, py::handle bounds, DType index_dtype,
                        int threads) {
    return MakePickKernel(Unpack<AroundAxis>(shape), is_backward,
                          {ToBounds(bounds), index_dtype, threads});
  });
}

}  // namespace mxlite::python

// Shares the loops of training among threads, and does the arithmetic between their passes.
#include "native/layers/normalize_training.h"

#include <cmath>
#include <vector>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/layers/normalize_training_loops.h"
#include "native/layers/normalize_wide.h"

namespace mxlite::native {
namespace {

// In elements, each of these kernels takes about 20 microseconds or more from here on.
constexpr int64_t kLongRun = 1 << 16;

const float* Floats(const void* array) { return static_cast<const float*>(array); }
float* Floats(void* array) { return static_cast<float*>(array); }

int64_t Volume(AroundAxis shape) { return shape.outer * shape.extent * shape.inner; }

// The kernels that sum down columns. Their scratch memory has a ColumnSums for each thread, and
// then a ColumnMap.
class ColumnsKernel : public Kernel {
 protected:
  ColumnsKernel(int64_t size, int64_t columns, int threads)
      : threads_(threads), room_(RoundUp(columns, kColumnPadding)) {
    scratch_bytes = room_ * (3 * threads * sizeof(double) + 4 * sizeof(float));
    releases_gil = size >= kLongRun;
  }

  ColumnSums SumsOf(const Context& context, int thread, int64_t column = 0) const {
    double* first = reinterpret_cast<double*>(context.scratch) + 3 * room_ * thread + column;
    return {first, first + room_, first + 2 * room_};
  }

  ColumnMap MapOf(const Context& context, int64_t column = 0) const {
    float* first = reinterpret_cast<float*>(SumsOf(context, threads_).offsets) + column;
    return {first, first + room_, first + 2 * room_, first + 3 * room_};
  }

  void ClearSums(const Context& context) const {
    std::fill_n(SumsOf(context, 0).offsets, 3 * room_ * threads_, 0.0);
  }

  // The padding is computed with, so it must hold no subnormals.
  void ClearMap(const Context& context) const {
    std::fill_n(MapOf(context).pivots, 4 * room_, 0.0f);
  }

  struct Totals {
    double offsets = 0, grads = 0, products = 0;
  };

  Totals Gather(const Context& context, int64_t first, int64_t count) const {
    Totals totals;
    for (int thread = 0; thread < threads_; ++thread) {
      const ColumnSums sums = SumsOf(context, thread, first);
      for (int64_t i = 0; i < count; ++i) {
        totals.offsets += sums.offsets[i];
        totals.grads += sums.grads[i];
        totals.products += sums.products[i];
      }
    }
    return totals;
  }

  const NormalizeTrainingLoops& loops_ = ActiveTable<NormalizeTrainingLoops>();
  int threads_;

 private:
  int64_t room_;
};

// Either direction of BatchNorm is two passes: one sums each channel, and one maps each element.
// A channel is one column if its runs are long, and otherwise `inner` columns of a wide matrix.
class BatchNormPasses : public ColumnsKernel {
 protected:
  BatchNormPasses(AroundAxis shape, double eps, bool fix_gamma, int threads)
      : ColumnsKernel(Volume(shape), shape.extent * SpreadOf(shape), threads),
        shape_(shape),
        share_(1.0 / (shape.outer * shape.inner)),
        eps_(eps),
        fix_gamma_(fix_gamma) {}

  void Sum(const float* data, const float* grad, const Context& context) const {
    ClearSums(context);
    ForEachPatch(data, grad, [&](const Patch& patch, int64_t column, int thread) {
      loops_.add_sums(patch, MapOf(context, column).pivots, SumsOf(context, thread, column));
    });
  }

  void Map(const float* data, const float* grad, float* to, const Context& context) const {
    ForEachPatch(data, grad, [&](const Patch& patch, int64_t column, int) {
      loops_.map_columns(patch, MapOf(context, column), to + (patch.data - data));
    });
  }

  Totals TotalsOf(const Context& context, int64_t channel) const {
    return Gather(context, channel * spread_, spread_);
  }

  // The elements of a channel, from its first on.
  Group Channel() const { return {shape_.outer, shape_.extent * shape_.inner, shape_.inner}; }

  float Get(const float* columns, int64_t channel) const { return columns[channel * spread_]; }
  void Set(float* columns, int64_t channel, double value) const {
    std::fill_n(columns + channel * spread_, spread_, static_cast<float>(value));
  }

  AroundAxis shape_;
  double share_;  // One over the number of elements in a channel.
  double eps_;
  bool fix_gamma_;

 private:
  static constexpr int64_t kLongInner = 48;
  static int64_t SpreadOf(AroundAxis shape) { return shape.inner < kLongInner ? shape.inner : 1; }

  void ForEachPatch(const float* data, const float* grad, const auto& visit) const {
    const bool by_channel = shape_.inner >= kLongInner;
    const int64_t width = by_channel ? shape_.inner : shape_.extent * shape_.inner;
    ParallelRanges(Volume(shape_) / width, threads_, [&](int64_t row, int64_t end, int thread) {
      for (const int64_t rows = by_channel ? 1 : end - row; row < end; row += rows) {
        const Patch patch{rows, width, by_channel, data + row * width,
                          grad ? grad + row * width : nullptr};
        visit(patch, by_channel ? row % shape_.extent : 0, thread);
      }
    });
  }

  int64_t spread_ = SpreadOf(shape_);
};

// Moments are taken about a pivot near the mean, so that a large mean does not cancel in the
// variance. The pivot comes from a few samples, and the pass is repeated if they misled.
class BatchNormTrainingKernel final : public BatchNormPasses {
 public:
  BatchNormTrainingKernel(AroundAxis shape, double eps, bool fix_gamma, int threads)
      : BatchNormPasses(shape, eps, fix_gamma, threads) {
    for (int64_t i = 0; i < kSamples; ++i) {
      // Steps of the golden ratio do not keep to one corner of the images.
      const int64_t at = std::fmod((i + 1) * 0.6180339887, 1) * shape.outer * shape.inner;
      samples_[i] = at / shape.inner * shape.extent * shape.inner + at % shape.inner;
    }
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const float *data = Floats(inputs[0]), *gamma = Floats(inputs[1]), *beta = Floats(inputs[2]);
    float *means = Floats(outputs[1]), *variances = Floats(outputs[2]);
    const ColumnMap map = MapOf(context);
    ClearMap(context);
    for (int64_t channel = 0; channel < shape_.extent; ++channel) {
      double sum = 0;
      for (int64_t at : samples_) sum += data[at + channel * shape_.inner];
      means[channel] = std::isfinite(sum) ? sum / kSamples : 0;
    }
    for (int tries = 0, is_far = true; is_far && tries < 2; ++tries) {
      for (int64_t channel = 0; channel < shape_.extent; ++channel) {
        Set(map.pivots, channel, means[channel]);
      }
      Sum(data, nullptr, context);
      is_far = false;
      for (int64_t channel = 0; channel < shape_.extent; ++channel) {
        const Totals totals = TotalsOf(context, channel);
        const double rest = totals.offsets * share_;
        const double variance = std::max(totals.products * share_ - rest * rest, 0.0);
        const double slope = (fix_gamma_ ? 1 : gamma[channel]) / std::sqrt(variance + eps_);
        is_far |= rest * rest > 4 * variance;
        means[channel] = Get(map.pivots, channel) + rest;
        variances[channel] = variance;
        Set(map.slopes, channel, slope);
        Set(map.intercepts, channel, beta[channel] - rest * slope);
      }
    }
    Map(data, nullptr, Floats(outputs[0]), context);
    for (int64_t channel = 0; channel < shape_.extent; ++channel) {
      if (!IsInRange(variances[channel] + eps_)) RedoInFloat64(channel, inputs, outputs);
    }
  }

 private:
  void RedoInFloat64(int64_t channel, Inputs inputs, Outputs outputs) const {
    const float* data = Floats(inputs[0]) + channel * shape_.inner;
    float* to = Floats(outputs[0]) + channel * shape_.inner;
    const WideMoments moments = MomentsOf(Channel(), data);
    const double gamma = fix_gamma_ ? 1 : Floats(inputs[1])[channel];
    const double slope = gamma / std::sqrt(moments.variance + eps_),
                 beta = Floats(inputs[2])[channel];
    Channel().ForEach([&](int64_t i) { to[i] = (data[i] - moments.mean) * slope + beta; });
    Floats(outputs[1])[channel] = moments.mean;
    Floats(outputs[2])[channel] = moments.variance;
  }

  static constexpr int64_t kSamples = 8;
  int64_t samples_[kSamples];  // Where they lie in the first channel.
};

class BatchNormBackwardKernel final : public BatchNormPasses {
 public:
  BatchNormBackwardKernel(AroundAxis shape, double eps, bool fix_gamma, bool use_global_stats,
                          int threads)
      : BatchNormPasses(shape, eps, fix_gamma, threads), use_global_stats_(use_global_stats) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const float *grad = Floats(inputs[0]), *data = Floats(inputs[1]), *gamma = Floats(inputs[2]);
    const float *means = Floats(inputs[3]), *variances = Floats(inputs[4]);
    const ColumnMap map = MapOf(context);
    ClearMap(context);
    for (int64_t channel = 0; channel < shape_.extent; ++channel) {
      Set(map.pivots, channel, means[channel]);
    }
    Sum(data, grad, context);
    std::vector<int64_t> out_of_range;
    for (int64_t channel = 0; channel < shape_.extent; ++channel) {
      const Totals totals = TotalsOf(context, channel);
      // What rounding took from the mean.
      const double rest = use_global_stats_ ? 0 : totals.offsets * share_;
      const double inverse = 1 / std::sqrt(variances[channel] + eps_);
      const double to_gamma = (totals.products - rest * totals.grads) * inverse;
      const double gain = (fix_gamma_ ? 1 : gamma[channel]) * inverse;
      const bool has_products =
          totals.products != 0 || (totals.grads != 0 && variances[channel] != 0);
      bool is_in_range =
          IsInRange(variances[channel] + eps_) && (!has_products || IsInRange(totals.products));
      if (use_global_stats_) {
        Set(map.pivots, channel, 0);
        Set(map.slopes, channel, gain);
      } else {
        const double slope = -gain * to_gamma * inverse * share_;
        is_in_range &= slope == 0 || IsInRange(slope);
        Set(map.gains, channel, gain);
        Set(map.slopes, channel, slope);
        Set(map.intercepts, channel, -gain * totals.grads * share_ - rest * slope);
      }
      Floats(outputs[1])[channel] = totals.grads;
      if (!fix_gamma_) Floats(outputs[2])[channel] = to_gamma;
      if (!is_in_range) out_of_range.push_back(channel);
    }
    // Fixed statistics only scale the gradient, so not even a NaN in the data reaches it.
    Map(use_global_stats_ ? grad : data, use_global_stats_ ? nullptr : grad, Floats(outputs[0]),
        context);
    for (int64_t channel : out_of_range) RedoInFloat64(channel, inputs, outputs);
  }

 private:
  // The batch's variance may not have fitted in float32, so it is found again.
  void RedoInFloat64(int64_t channel, Inputs inputs, Outputs outputs) const {
    const int64_t first = channel * shape_.inner;
    const float *grad = Floats(inputs[0]) + first, *data = Floats(inputs[1]) + first;
    WideMoments moments{Floats(inputs[3])[channel], Floats(inputs[4])[channel]};
    if (!use_global_stats_) {
      const float gamma = fix_gamma_ ? 1 : Floats(inputs[2])[channel];
      moments = MomentsOf(Channel(), data);
      WideGradient(Channel(), moments, eps_, data, grad, &gamma, 0, Floats(outputs[0]) + first);
    }
    if (fix_gamma_) return;
    double products = 0;
    Channel().ForEach([&](int64_t i) { products += (data[i] - moments.mean) * grad[i]; });
    Floats(outputs[2])[channel] = products / std::sqrt(moments.variance + eps_);
  }

  bool use_global_stats_;
};

class LayerNormBackwardKernel final : public ColumnsKernel {
 public:
  LayerNormBackwardKernel(int64_t rows, int64_t width, double eps, int threads)
      : ColumnsKernel(rows * width, width, threads), rows_(rows), width_(width), eps_(eps) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    ClearSums(context);
    ParallelRanges(rows_, threads_, [&](int64_t begin, int64_t end, int thread) {
      const int64_t start = begin * width_;
      const Patch patch{end - begin, width_, false, Floats(inputs[1]) + start,
                        Floats(inputs[0]) + start};
      loops_.layer_norm_backward(patch, Floats(inputs[2]), eps_, Floats(outputs[0]) + start,
                                 SumsOf(context, thread));
    });
    for (int64_t column = 0; column < width_; ++column) {
      const Totals totals = Gather(context, column, 1);
      Floats(outputs[1])[column] = totals.products;
      Floats(outputs[2])[column] = totals.grads;
    }
  }

 private:
  int64_t rows_, width_;
  double eps_;
};

class SoftmaxOutputBackwardKernel final : public Kernel {
 public:
  SoftmaxOutputBackwardKernel(AroundAxis shape, const CrossEntropy& loss, int threads)
      : shape_(shape), loss_(loss), threads_(threads) {
    releases_gil = Volume(shape) >= 2 * kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const int64_t classes = shape_.extent, inner = shape_.inner, lines = shape_.outer * inner;
    const float* labels = Floats(inputs[1]);
    const auto is_valid = [&](float label) {
      return std::trunc(label) != std::trunc(loss_.ignore_label);
    };
    const int64_t valid =
        loss_.divides_by_valid ? std::count_if(labels, labels + lines, is_valid) : 1;
    const float factor = loss_.factor / std::max<int64_t>(valid, 1);
    ParallelRanges(shape_.outer, threads_, [&](int64_t begin, int64_t end, int) {
      const float scale = factor, other = loss_.other_target;
      for (int64_t sample = begin; sample < end; ++sample) {
        const float* from = Floats(inputs[0]) + sample * classes * inner;
        float* to = Floats(outputs[0]) + sample * classes * inner;
        for (int64_t i = 0; i < classes * inner; ++i) to[i] = (from[i] - other) * scale;
        for (int64_t position = 0; position < inner; ++position) {
          const float label = labels[sample * inner + position];
          if (std::isnan(label) || (loss_.use_ignore && !is_valid(label))) {
            const float fill = std::isnan(label) ? label : 0;
            for (int64_t i = 0; i < classes; ++i) to[i * inner + position] = fill;
          } else if (label > -1 && label < static_cast<double>(classes)) {
            const int64_t at = static_cast<int64_t>(label) * inner + position;
            to[at] = (from[at] - loss_.labelled_target) * scale;
          }
        }
      }
    });
  }

 private:
  AroundAxis shape_;
  CrossEntropy loss_;
  int threads_;
};

class DropoutKernel final : public Kernel {
 public:
  DropoutKernel(AroundAxis shape, uint32_t threshold, float scale, int threads)
      : shape_(shape), threshold_(threshold), scale_(scale), threads_(threads) {
    runs_in_place = true;
    releases_gil = Volume(shape) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const uint64_t seed = context.arguments[0].As<int64_t>();
    const int64_t size = Volume(shape_), step = shape_.extent;
    const int64_t length = step == 1 ? kRun : shape_.inner;
    ParallelRanges(DivideUp(size, length), threads_, [&](int64_t run, int64_t end, int) {
      for (; run < end; ++run) {
        const int64_t start = run * length, index = run / step * step * length + run % step;
        loop_({seed + index, std::min(length, size - start), step, threshold_, scale_},
              Floats(inputs[0]) + start, Floats(outputs[0]) + start);
      }
    });
  }

 private:
  static constexpr int64_t kRun = 2048;

  decltype(NormalizeTrainingLoops::dropout) loop_ = ActiveTable<NormalizeTrainingLoops>().dropout;
  AroundAxis shape_;
  uint32_t threshold_;
  float scale_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeBatchNormTrainingKernel(AroundAxis shape, double eps, bool fix_gamma, int threads) {
  return Make<BatchNormTrainingKernel>(shape, eps, fix_gamma, threads);
}

Ref<Kernel> MakeBatchNormBackwardKernel(AroundAxis shape, double eps, bool fix_gamma,
                                        bool use_global_stats, int threads) {
  return Make<BatchNormBackwardKernel>(shape, eps, fix_gamma, use_global_stats, threads);
}

Ref<Kernel> MakeLayerNormBackwardKernel(int64_t rows, int64_t width, double eps, int threads) {
  return Make<LayerNormBackwardKernel>(rows, width, eps, threads);
}

Ref<Kernel> MakeSoftmaxOutputBackwardKernel(AroundAxis shape, const CrossEntropy& loss,
                                            int threads) {
  return Make<SoftmaxOutputBackwardKernel>(shape, loss, threads);
}

Ref<Kernel> MakeDropoutKernel(AroundAxis shape, uint32_t threshold, float scale, int threads) {
  return Make<DropoutKernel>(shape, threshold, scale, threads);
}

}  // namespace mxlite::native

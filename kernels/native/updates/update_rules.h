// The optimizers' arithmetic for one weight, which mxlite/_ops/updates.py defines.
//
// A rule is made from its operator's run-time arguments, in the order of their declaration.
// `Apply` takes a gradient, and changes the weight and its `kStates` states in place.
// `kSquares` says whether it squares the gradient, which may call for a wider type.
// For *.simd.cc files only.
#pragma once

#include "mxlite/kernel.h"
#include "native/vector.h"

namespace mxlite::native {
namespace {

MXLITE_INLINE float Root(float value) { return __builtin_sqrtf(value); }
MXLITE_INLINE double Root(double value) { return __builtin_sqrt(value); }
MXLITE_INLINE long double Root(long double value) { return __builtin_sqrtl(value); }

MXLITE_INLINE float Magnitude(float value) { return __builtin_fabsf(value); }
MXLITE_INLINE double Magnitude(double value) { return __builtin_fabs(value); }

// Limits a magnitude, unless the limit is negative. NaN passes.
template <class T>
struct Clip {
  explicit Clip(const Scalar& given) : limit(given.real >= 0 ? given.real : __builtin_inf()) {}

  MXLITE_INLINE T operator()(T value) const {
    value = value > limit ? limit : value;
    return value < -limit ? -limit : value;
  }

  T limit;
};

// An exponential moving average.
template <class T>
struct Average {
  explicit Average(const Scalar& decay) : kept(decay.real), added(1 - decay.real) {}

  MXLITE_INLINE T operator()(T average, T value) const { return kept * average + added * value; }

  T kept, added;
};

// From the arguments wd, rescale_grad and clip_gradient, which every rule has in a row.
template <class T>
struct Gradient {
  explicit Gradient(const Scalar* given)
      : wd(given[0].real), scale(given[1].real), clip(given[2]) {}

  MXLITE_INLINE T Clipped(T grad) const { return clip(scale * grad); }
  MXLITE_INLINE T ClippedThenDecayed(T grad, T weight) const { return Clipped(grad) + wd * weight; }
  MXLITE_INLINE T DecayedThenClipped(T grad, T weight) const {
    return clip(scale * grad + wd * weight);
  }

  T wd, scale;
  Clip<T> clip;
};

template <class T>
struct Sgd {
  static constexpr int kStates = 0;
  static constexpr bool kSquares = false;
  explicit Sgd(const Scalar* given) : lr(given[0].real), gradient(given + 1) {}

  MXLITE_INLINE void Apply(T grad, T& weight) const {
    weight -= lr * gradient.ClippedThenDecayed(grad, weight);
  }

  T lr;
  Gradient<T> gradient;
};

template <class T>
struct Momentum {
  static constexpr int kStates = 1;
  static constexpr bool kSquares = false;
  explicit Momentum(const Scalar* given)
      : lr(given[0].real), momentum(given[1].real), gradient(given + 2) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& mom) const {
    mom = momentum * mom - lr * gradient.ClippedThenDecayed(grad, weight);
    weight += mom;
  }

  T lr, momentum;
  Gradient<T> gradient;
};

template <class T>
struct Nesterov : Momentum<T> {
  using Momentum<T>::Momentum;

  MXLITE_INLINE void Apply(T grad, T& weight, T& mom) const {
    const T step = this->lr * this->gradient.ClippedThenDecayed(grad, weight);
    mom = this->momentum * mom - step;
    weight += this->momentum * mom - step;
  }
};

template <class T>
struct Adam {
  static constexpr int kStates = 2;
  static constexpr bool kSquares = true;
  explicit Adam(const Scalar* given)
      : lr(given[0].real),
        first(given[1]),
        second(given[2]),
        epsilon(given[3].real),
        gradient(given + 4) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& mean, T& var) const {
    grad = gradient.DecayedThenClipped(grad, weight);
    mean = first(mean, grad);
    var = second(var, grad * grad);
    weight -= lr * mean / (Root(var) + epsilon);
  }

  T lr;
  Average<T> first, second;
  T epsilon;
  Gradient<T> gradient;
};

template <class T>
struct Adamax {
  static constexpr int kStates = 2;
  static constexpr bool kSquares = false;
  explicit Adamax(const Scalar* given)
      : lr(given[0].real), first(given[1]), decay(given[2].real), gradient(given + 3) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& mean, T& peak) const {
    grad = gradient.DecayedThenClipped(grad, weight);
    mean = first(mean, grad);
    peak *= decay;
    peak = (peak > Magnitude(grad)) | (peak != peak) ? peak : Magnitude(grad);
    weight -= lr * (mean / (peak == 0 ? 1 : peak));
  }

  T lr;
  Average<T> first;
  T decay;
  Gradient<T> gradient;
};

template <class T>
struct Nadam : Adam<T> {
  explicit Nadam(const Scalar* given)
      : Adam<T>(given), grad_share(given[7].real), mean_share(given[8].real) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& mean, T& var) const {
    grad = this->gradient.DecayedThenClipped(grad, weight);
    mean = this->first(mean, grad);
    var = this->second(var, grad * grad);
    weight -= this->lr * (grad_share * grad + mean_share * mean) / (Root(var) + this->epsilon);
  }

  T grad_share, mean_share;
};

template <class T>
struct AdaDelta {
  static constexpr int kStates = 2;
  static constexpr bool kSquares = true;
  explicit AdaDelta(const Scalar* given)
      : average(given[0]), epsilon(given[1].real), gradient(given + 2) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& squared_grads, T& squared_steps) const {
    grad = gradient.Clipped(grad);
    squared_grads = average(squared_grads, grad * grad);
    const T step = grad / Root(squared_grads + epsilon) * Root(squared_steps + epsilon);
    squared_steps = average(squared_steps, step * step);
    weight -= step + gradient.wd * weight;
  }

  Average<T> average;
  T epsilon;
  Gradient<T> gradient;
};

template <class T>
struct RmsProp {
  static constexpr int kStates = 1;
  static constexpr bool kSquares = true;
  explicit RmsProp(const Scalar* given)
      : lr(given[0].real),
        average(given[1]),
        epsilon(given[2].real),
        gradient(given + 3),
        clip_weight(given[6]) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& n) const {
    grad = gradient.DecayedThenClipped(grad, weight);
    n = average(n, grad * grad);
    weight = clip_weight(weight - lr * grad / Root(n + epsilon));
  }

  T lr;
  Average<T> average;
  T epsilon;
  Gradient<T> gradient;
  Clip<T> clip_weight;
};

template <class T>
struct CenteredRmsProp {
  static constexpr int kStates = 3;
  static constexpr bool kSquares = true;
  explicit CenteredRmsProp(const Scalar* given)
      : lr(given[0].real),
        average(given[1]),
        momentum(given[2].real),
        epsilon(given[3].real),
        gradient(given + 4),
        clip_weight(given[7]) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& n, T& g, T& delta) const {
    grad = gradient.DecayedThenClipped(grad, weight);
    n = average(n, grad * grad);
    g = average(g, grad);
    const T variance = n - g * g;
    delta = momentum * delta - lr * grad / Root((variance < 0 ? 0 : variance) + epsilon);
    weight = clip_weight(weight + delta);
  }

  T lr;
  Average<T> average;
  T momentum, epsilon;
  Gradient<T> gradient;
  Clip<T> clip_weight;
};

template <class T>
struct AdaGrad {
  static constexpr int kStates = 1;
  static constexpr bool kSquares = true;
  explicit AdaGrad(const Scalar* given)
      : lr(given[0].real), epsilon(given[1].real), gradient(given + 2) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& history) const {
    grad = gradient.Clipped(grad);
    history += grad * grad;
    weight -= lr * (grad / Root(history + epsilon) + gradient.wd * weight);
  }

  T lr, epsilon;
  Gradient<T> gradient;
};

template <class T>
struct Ftrl {
  static constexpr int kStates = 2;
  static constexpr bool kSquares = true;
  explicit Ftrl(const Scalar* given)
      : per_lr(1 / given[0].real), l1(given[1].real), beta(given[2].real), gradient(given + 3) {}

  MXLITE_INLINE void Apply(T grad, T& weight, T& z, T& n) const {
    grad = gradient.Clipped(grad);
    const T old_root = Root(n);
    n += grad * grad;
    const T root = Root(n);
    z += grad - (root - old_root) * weight * per_lr;
    const T solution = ((z < 0 ? -l1 : l1) - z) / ((beta + root) * per_lr + gradient.wd);
    weight = (z < 0 ? -z : z) <= l1 ? 0 : solution;
  }

  T per_lr, l1, beta;
  Gradient<T> gradient;
};

}  // namespace
}  // namespace mxlite::native

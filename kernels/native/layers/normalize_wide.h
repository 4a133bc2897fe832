// Standardising and its gradient in float64, for the rare data that takes the float32 loops'
// squares or products out of range.
#pragma once

#include <cstdint>

namespace mxlite::native {

// The elements that share their statistics: `runs` runs of `length`, which begin `stride` apart.
struct Group {
  void ForEach(const auto& visit) const {
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < length; ++i) visit(run * stride + i);
    }
  }

  int64_t runs, stride, length;
};

struct WideMoments {
  double mean, variance;
};

WideMoments MomentsOf(const Group& group, const float* data);

// Whether a float32 sum of squares or products that came to `total` lost nothing to its range.
[[gnu::always_inline]] inline bool IsInRange(double total) {
  return (__builtin_fabs(total) > 1e-30) & (__builtin_fabs(total) < 1e37);
}

// Writes the gradient of `data`, given that of its standard scores as `grad` times the gains.
// The gain of the element at `i` is `gains[i * gain_step]`.
void WideGradient(const Group& group, WideMoments moments, double eps, const float* data,
                  const float* grad, const float* gains, int64_t gain_step, float* to);

}  // namespace mxlite::native

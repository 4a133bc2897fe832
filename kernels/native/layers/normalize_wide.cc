// Plain scalar loops, as they seldom run.
#include "native/layers/normalize_wide.h"

#include <cmath>

namespace mxlite::native {

WideMoments MomentsOf(const Group& group, const float* data) {
  const double count = group.runs * group.length;
  double sum = 0, squares = 0;
  group.ForEach([&](int64_t i) { sum += data[i]; });
  const double mean = sum / count;
  group.ForEach([&](int64_t i) { squares += (data[i] - mean) * (data[i] - mean); });
  return {mean, squares / count};
}

void WideGradient(const Group& group, WideMoments moments, double eps, const float* data,
                  const float* grad, const float* gains, int64_t gain_step, float* to) {
  const double count = group.runs * group.length, inverse = 1 / std::sqrt(moments.variance + eps);
  const auto score = [&](int64_t i) { return (data[i] - moments.mean) * inverse; };
  const auto head = [&](int64_t i) { return double{grad[i]} * gains[i * gain_step]; };
  double heads = 0, products = 0;
  group.ForEach([&](int64_t i) { heads += head(i), products += head(i) * score(i); });
  group.ForEach(
      [&](int64_t i) { to[i] = (head(i) - (heads + score(i) * products) / count) * inverse; });
}

}  // namespace mxlite::native

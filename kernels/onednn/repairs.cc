// The epilogues of repairs.h.
#include "onednn/repairs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string_view>

#include "onednn/scan.h"
#include "onednn/wrap.h"

namespace mxlite::onednn {
namespace {

using Float = std::numeric_limits<float>;

// The arguments, `from` and `to` apart, at which oneDNN's relative error exceeds 1e-5.
struct Weakness {
  std::string_view algorithm;
  float from, to;
  double (*exact)(double x, double alpha);
};

constexpr Weakness kWeaknesses[] = {
    {"eltwise_elu", -0.02f, 0, [](double x, double alpha) { return alpha * std::expm1(x); }},
    {"eltwise_gelu_erf", -15, -2.2f,
     [](double x, double) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }},
    {"eltwise_logistic", -105, -86, [](double x, double) { return std::exp(x); }},
    {"eltwise_soft_relu", -Float::infinity(), -3,
     [](double x, double) { return std::log1p(std::exp(x)); }},
};

// Runs `kernel`, then `repair(input, output)`. Never in place, as that reads the input.
template <class Repair>
Ref<Kernel> Then(Ref<Kernel> kernel, Repair repair) {
  return Wrap(kernel,
              [=](const Kernel& inner, Inputs inputs, Outputs outputs, const Context& context) {
                inner.Run(inputs, outputs, context);
                repair(static_cast<const float*>(inputs[0]), static_cast<float*>(outputs[0]));
              });
}

}  // namespace

Ref<Kernel> FlushSubnormals(Ref<Kernel> kernel, int64_t count) {
  return Then(kernel, [=](const float*, float* out) {
    InParallel(count, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = std::abs(out[i]) < Float::min() ? 0 : out[i];
    });
  });
}

Ref<Kernel> RestoreLimits(Ref<Kernel> kernel, int64_t count, Limits limits) {
  return Then(kernel, [=](const float* in, float* out) {
    InParallel(count, 1, [=](int64_t begin, int64_t end) {
      const auto is_extreme = [](float x) { return !(std::abs(x) < Float::max() / 2); };
      if (!Any(in + begin, in + end, is_extreme)) return;
      for (int64_t i = begin; i < end; ++i) {
        // With AVX-512, gelu doubles x before it halves it. No activation exceeds a huge x.
        if (in[i] > 1 && out[i] == Float::infinity()) out[i] = in[i];
        if (std::isnan(in[i])) out[i] = limits.at_nan;
        if (in[i] == -Float::infinity()) out[i] = limits.at_minus_infinity;
        if (in[i] == Float::infinity()) out[i] = limits.at_plus_infinity;
      }
    });
  });
}

Ref<Kernel> RestoreSmallResults(Ref<Kernel> kernel, int64_t count, const std::string& algorithm,
                                float alpha) {
  const auto found = std::ranges::find(kWeaknesses, algorithm, &Weakness::algorithm);
  if (found == std::end(kWeaknesses)) return kernel;
  return Then(kernel, [=, weakness = *found](const float* in, float* out) {
    const auto is_weak = [=](float x) { return (x > weakness.from) & (x < weakness.to); };
    InParallel(count, 1, [=](int64_t begin, int64_t end) {
      if (!Any(in + begin, in + end, is_weak)) return;
      for (int64_t i = begin; i < end; ++i) {
        if (is_weak(in[i])) out[i] = static_cast<float>(weakness.exact(in[i], alpha));
      }
    });
  });
}

}  // namespace mxlite::onednn

// Several vectors of channels at a time hide the latency of a sum.
#include "native/products/depthwise_gradient_loops.h"

#include "native/products/finish.h"

namespace mxlite::native {
namespace {

// With kRagged the one vector holds the last few channels.
template <int kVectors, bool kRagged = false>
MXLITE_INLINE void AddChannels(const TapRun& run, int64_t channel) {
  const auto load = [&](const float* from) {
    return kRagged ? LoadFirst(from, run.channels - channel) : Load(from);
  };
  Floats sums[kVectors] = {};
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    const float* gradient = run.gradient + pixel * run.channels + channel;
    const float* image = run.image + pixel * run.image_step + channel;
    MXLITE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] += load(gradient + v * kLanes) * load(image + v * kLanes);
    }
  }
  MXLITE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    float* to = run.sums + channel + v * kLanes;
    Store(to, Load(to) + sums[v]);
  }
}

void Add(const TapRun& run) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= run.channels; channel += 4 * kLanes) AddChannels<4>(run, channel);
  for (; channel + 2 * kLanes <= run.channels; channel += 2 * kLanes) AddChannels<2>(run, channel);
  for (; channel + kLanes <= run.channels; channel += kLanes) AddChannels<1>(run, channel);
  if (channel < run.channels) AddChannels<1, true>(run, channel);
}

}  // namespace

template <>
const DepthwiseGradientLoops& TableFor<DepthwiseGradientLoops, kIsa>() {
  static constexpr DepthwiseGradientLoops kLoops{Add};
  return kLoops;
}

}  // namespace mxlite::native

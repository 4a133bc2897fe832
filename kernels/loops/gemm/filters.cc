// Transposes dense weights into panels.
#include "loops/gemm/filters.h"

#include "mxlite/parallel.h"

namespace mxlite::loops {
namespace {

// In weights: about 20 microseconds.
constexpr int64_t kThreadGrain = 32 << 10;

}  // namespace

FilterPacking::FilterPacking(const ConvolutionShape& shape, int threads)
    : channels_(shape.channels / shape.groups),
      taps_(shape.taps()),
      packer_({channels_ * taps_, shape.filters / shape.groups, 1, channels_ * taps_}),
      groups_(shape.groups) {
  const int64_t panels = groups_ * packer_.panel_count(), size = groups_ * packer_.size();
  threads_ = static_cast<int>(std::min<int64_t>(ThreadsFor(size, kThreadGrain, threads), panels));
  scratch_bytes = threads_ * channels_ * taps_ * packer_.Width(0) * sizeof(float);
  releases_gil = size > kThreadGrain;
}

void FilterPacking::Run(Inputs inputs, Outputs outputs, const Context& context) const {
  const int64_t panels = packer_.panel_count(), depth = channels_ * taps_;
  ParallelTasks(groups_ * panels, threads_, [&](int64_t task, int thread) {
    const int64_t group = task / panels, panel = task % panels;
    float* values = reinterpret_cast<float*>(context.scratch) + thread * depth * packer_.Width(0);
    const auto* weights = static_cast<const float*>(inputs[0]);
    packer_.PackPanel(values, weights + group * packer_.matrix().columns * depth, panel);
    Write({values, group, packer_.FirstColumn(panel), packer_.Width(panel)},
          static_cast<float*>(outputs[0]));
  });
}

}  // namespace mxlite::loops

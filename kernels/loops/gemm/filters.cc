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
      filters_(shape.filters / shape.groups),
      padded_filters_(packer_.Padded(filters_)),
      groups_(shape.groups),
      panels_(DivideUp(filters_, loops_.panel_columns)) {
  const int64_t size = groups_ * padded_filters_ * channels_ * taps_;
  threads_ = ThreadsFor(size, kThreadGrain,
                        static_cast<int>(std::min<int64_t>(threads, groups_ * panels_)));
  scratch_bytes = threads_ * channels_ * taps_ * loops_.panel_columns * sizeof(float);
  releases_gil = size > kThreadGrain;
}

void FilterPacking::Run(Inputs inputs, Outputs outputs, const Context& context) const {
  const int64_t depth = channels_ * taps_, columns = loops_.panel_columns;
  ParallelRanges(groups_ * panels_, threads_, [&](int64_t begin, int64_t end, int thread) {
    float* values = reinterpret_cast<float*>(context.scratch) + thread * depth * columns;
    for (int64_t index = begin; index < end; ++index) {
      const int64_t group = index / panels_, first = index % panels_ * columns;
      const int64_t count = std::min(columns, filters_ - first);
      const float* weights =
          static_cast<const float*>(inputs[0]) + (group * filters_ + first) * depth;
      packer_.Pack(values, weights, {depth, count, 1, depth});
      Write({values, group, first, packer_.Padded(count)}, static_cast<float*>(outputs[0]));
    }
  });
}

}  // namespace mxlite::loops

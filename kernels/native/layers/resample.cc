// Resamples the two axes of an image in turn, each by a table of weights.
#include "native/layers/resample.h"

#include <vector>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/layers/resample_loops.h"

namespace mxlite::native {
namespace {

// So many elements, read and written, take about 20 microseconds.
constexpr int64_t kLongRun = 1 << 16;

// Calls `link(output, input, weight)` for each weight that is not zero, in rising order.
void ForEachWeight(Resampling resampling, int64_t inputs, int64_t outputs, const auto& link) {
  for (int64_t output = 0; output < outputs; ++output) {
    if (resampling == Resampling::kAverage) {
      const int64_t first = output * inputs / outputs;
      const int64_t end = DivideUp((output + 1) * inputs, outputs);
      for (int64_t input = first; input < end; ++input) link(output, input, 1.0 / (end - first));
      continue;
    }
    // As `bilinear_taps` in mxlite/_ops/vision/resizing.py.
    const double unclamped = resampling == Resampling::kBilinearCorners || outputs == 1
                                 ? output * (inputs - 1.0) / std::max<int64_t>(outputs - 1, 1)
                                 : (output + 0.5) * inputs / outputs - 0.5;
    const double position = std::clamp(unclamped, 0.0, inputs - 1.0);
    const auto below = static_cast<int64_t>(position);
    link(output, below, 1 - (position - below));
    if (position > below) link(output, below + 1, position - below);
  }
}

// The taps of each output of one axis, or backward of each input. Either's are neighbours.
class AxisTaps {
 public:
  AxisTaps(Resampling resampling, int64_t inputs, int64_t outputs, bool is_backward)
      : taps_(is_backward ? inputs : outputs), read_(is_backward ? outputs : inputs) {
    const auto for_each = [&](const auto& visit) {
      ForEachWeight(resampling, inputs, outputs, [&](int64_t output, int64_t input, float weight) {
        visit(taps_[is_backward ? input : output], is_backward ? output : input, weight);
      });
    };
    size_t count = 0;
    for_each([&](Taps& taps, int64_t source, float) {
      if (taps.count++ == 0) taps.first = source;
      ++count;
    });
    weights_.resize(count);
    count = 0;
    for (Taps& taps : taps_) taps.weights = weights_.data() + count, count += taps.count;
    for_each([&](Taps& taps, int64_t source, float weight) {
      weights_[taps.weights - weights_.data() + source - taps.first] = weight;
    });
  }
  AxisTaps(const AxisTaps&) = delete;

  const Taps* data() const { return taps_.data(); }
  int64_t written() const { return taps_.size(); }
  int64_t read() const { return read_; }

 private:
  std::vector<Taps> taps_;
  std::vector<float> weights_;
  int64_t read_;
};

// Resampling along a row is the slower step, so it is done on whichever side has fewer rows.
// Each thread's scratch memory holds the rows between the two steps.
class ResampleKernel final : public Kernel {
 public:
  ResampleKernel(Resampling resampling, const Resize& resize, bool is_backward, int threads)
      : down_(resampling, resize.height, resize.new_height, is_backward),
        across_(resampling, resize.width, resize.new_width, is_backward),
        outer_(resize.outer),
        channels_(resize.channels),
        row_read_(across_.read() * channels_),
        row_written_(across_.written() * channels_),
        threads_(threads) {
    const auto is_pair = [](const Taps& taps) { return taps.count <= 2; };
    stretches_first_ = down_.written() > down_.read() &&
                       std::all_of(down_.data(), down_.data() + down_.written(), is_pair);
    thread_bytes_ = WholeLines((stretches_first_ ? 2 * row_written_ : row_read_) * sizeof(float));
    scratch_bytes = threads * thread_bytes_;
    releases_gil = outer_ * (down_.read() * row_read_ + down_.written() * row_written_) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const int64_t height = down_.written();
    ParallelRanges(outer_ * height, threads_, [&](int64_t at, int64_t end, int thread) {
      auto* spare = reinterpret_cast<float*>(context.scratch + thread * thread_bytes_);
      for (int64_t image = at / height, first = at % height; at < end; ++image, first = 0) {
        const int64_t count = std::min(height - first, end - at);
        const float* from = static_cast<const float*>(inputs[0]) + image * down_.read() * row_read_;
        float* to = static_cast<float*>(outputs[0]) + at * row_written_;
        if (stretches_first_) {
          AcrossThenDown(down_.data() + first, count, from, spare, to);
        } else {
          DownThenAcross(down_.data() + first, count, from, spare, to);
        }
        at += count;
      }
    });
  }

 private:
  void Across(const float* from, float* to) const {
    combine_(across_.data(), across_.written(), channels_, from, to);
  }

  void DownThenAcross(const Taps* rows, int64_t count, const float* from, float* spare,
                      float* to) const {
    for (int64_t i = 0; i < count; ++i) {
      combine_(rows + i, 1, row_read_, from, spare);
      Across(spare, to + i * row_written_);
    }
  }

  // An input row is kept in the half of `spare` that its parity names.
  void AcrossThenDown(const Taps* rows, int64_t count, const float* from, float* spare,
                      float* to) const {
    int64_t held[2] = {-1, -1};
    for (int64_t i = 0; i < count; ++i) {
      const Taps& taps = rows[i];
      float weights[2];
      for (int64_t row = taps.first; row < taps.first + taps.count; ++row) {
        if (held[row % 2] != row) Across(from + row * row_read_, spare + row % 2 * row_written_);
        held[row % 2] = row, weights[row % 2] = taps.weights[row - taps.first];
      }
      const int64_t half = taps.count == 2 ? 0 : taps.first % 2;
      const Taps halves{half, taps.count, weights + half};
      combine_(&halves, 1, row_written_, spare, to + i * row_written_);
    }
  }

  decltype(ResampleLoops::combine_rows) combine_ = ActiveTable<ResampleLoops>().combine_rows;
  AxisTaps down_, across_;
  int64_t outer_, channels_, row_read_, row_written_, thread_bytes_;
  int threads_;
  bool stretches_first_;
};

}  // namespace

Ref<Kernel> MakeResampleKernel(Resampling resampling, const Resize& resize, bool is_backward,
                               int threads) {
  return Make<ResampleKernel>(resampling, resize, is_backward, threads);
}

}  // namespace mxlite::native

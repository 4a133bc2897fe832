// The checks of guards.h, and the kernel that acts on them.
#include "onednn/guards.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <cmath>

#include "mxlite/executor.h"
#include "mxlite/stats.h"
#include "onednn/scan.h"
#include "onednn/wrap.h"

namespace mxlite::onednn {
namespace {

// A mean of so many deviations costs about two bits.
constexpr double kMostDeviations = 4;
// Such a variance leaves room for the cube of the deviation, which gradients divide by.
constexpr double kMostVariance = 1e20;
// Learned or random values never have so many of one sign and hardly any of the other.
constexpr int64_t kManyValues = 512, kLopsided = 64;
// Nor do they fall in so few steps of magnitude, of which an octave has 32.
constexpr size_t kFewSteps = 24;
// The bound of locality.
constexpr double kMostError = 2e-5;

// Is entered with the GIL, which a reference needs, and releases it for each kernel that allows it.
class Replaceable final : public Kernel {
 public:
  Replaceable(Ref<Kernel> kernel, Ref<Kernel> fallback, std::vector<int> reads, bool is_reference)
      : kernel_(kernel), fallback_(fallback), reads_(reads), is_reference_(is_reference) {
    scratch_bytes = std::max(kernel->scratch_bytes, fallback->scratch_bytes);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override try {
    RunOne(*kernel_, inputs, outputs, context);
  } catch (const Distrusted&) {
    stats.fallbacks += is_reference_;
    SmallVector<const void*, 12> operands;
    SmallVector<Buffer*, 16> buffers;
    for (int read : reads_) {
      operands.push_back(inputs[read]);
      buffers.push_back(context.buffers[read]);
    }
    buffers.append(context.buffers.begin() + inputs.size(), context.buffers.end());
    RunOne(*fallback_, operands, outputs, {context.arguments, context.scratch, buffers});
  }

 private:
  static void RunOne(const Kernel& kernel, Inputs inputs, Outputs outputs, const Context& context) {
    if (kernel.releases_gil) return host::RunUnlocked(kernel, inputs, outputs, context);
    kernel.Run(inputs, outputs, context);
  }

  Ref<Kernel> kernel_, fallback_;
  std::vector<int> reads_;
  bool is_reference_;
};

// Calls `check` on the addresses from `operand` on, as soon as they hold values. Never in place, as
// the fallback reads the inputs again.
template <class Check>
Ref<Kernel> If(Ref<Kernel> kernel, int operand, Check check) {
  return Wrap(kernel,
              [=](const Kernel& inner, Inputs inputs, Outputs outputs, const Context& context) {
                if (operand >= 0) check(inputs.data() + operand);
                inner.Run(inputs, outputs, context);
                if (operand < 0) check(outputs.data() + outputs.size() + operand);
              });
}

const float* Floats(const void* data) { return static_cast<const float*>(data); }

MXLITE_CLONED bool AnyBeyond(const float* begin, const float* end, float bound) {
  int found = 0;
#pragma omp simd reduction(| : found)
  for (int64_t i = 0; i < end - begin; ++i) found |= std::abs(begin[i]) <= bound ? 0 : -1;
  return found != 0;
}

bool IsCentred(double mean, double variance, double epsilon) {
  return mean * mean <= kMostDeviations * kMostDeviations * variance &&
         variance + epsilon >= 1 / kMostVariance && variance + epsilon <= kMostVariance;
}

bool IsCentred(const float* row, int64_t length, double epsilon) {
  double sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (int64_t i = 0; i < length; ++i) {
    sum += row[i];
    squares += double{row[i]} * row[i];
  }
  const double mean = sum / length;
  return IsCentred(mean, squares / length - mean * mean, epsilon);
}

class DriftingFilters final : public Kernel {
 public:
  explicit DriftingFilters(const Dims& shape)
      : pieces_(shape[0]), filters_(shape[1]), length_(shape[2]) {}

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    *static_cast<float*>(outputs[0]) =
        AnyInParallel(filters_, pieces_ * length_, [&](int64_t filter, int64_t end) {
          while (filter < end && !MayDrift(Floats(inputs[0]) + filter * length_)) ++filter;
          return filter < end;
        });
  }

 private:
  void ForEach(const float* filter, auto visit) const {
    for (int64_t piece = 0; piece < pieces_; ++piece, filter += filters_ * length_) {
      for (int64_t i = 0; i < length_; ++i) visit(filter[i]);
    }
  }

  bool MayDrift(const float* filter) const {
    int64_t positives = 0, negatives = 0;
    double squares = 0, lost = 0;
    std::bitset<1 << 13> steps;
    ForEach(filter, [&](float value) {
      positives += value > 0, negatives += value < 0;
      squares += double{value} * value;
      steps[std::bit_cast<uint32_t>(value) << 1 >> 19] = true;
    });
    // Where the data resembles the filter, the terms are its squares.
    ForEach(filter, [&](float value) {
      const double square = double{value} * value;
      lost += square < 0x1p-24 * squares ? square : 0;
    });
    const int64_t count = positives + negatives;
    const bool are_alike =
        std::min(positives, negatives) * kLopsided < count || steps.count() < kFewSteps;
    return (count >= kManyValues && are_alike) || lost > kMostError * squares;
  }

  int64_t pieces_, filters_, length_;
};

}  // namespace

Ref<Kernel> WithFallback(Ref<Kernel> kernel, Ref<Kernel> fallback, const std::vector<int>& reads,
                         bool is_reference) {
  return Make<Replaceable>(kernel, fallback, reads, is_reference);
}

void RequireWithin(const void* data, int64_t count, float bound) {
  const auto holds_one = [=](int64_t begin, int64_t end) {
    return AnyBeyond(Floats(data) + begin, Floats(data) + end, bound);
  };
  if (AnyInParallel(count, 1, holds_one)) throw Distrusted();
}

Ref<Kernel> IfWithin(Ref<Kernel> kernel, int operand, int64_t count, float bound) {
  return If(kernel, operand, [=](const void* const* data) { RequireWithin(*data, count, bound); });
}

Ref<Kernel> IfStatisticsAreCentred(Ref<Kernel> kernel, int means, int64_t count, float epsilon) {
  return If(kernel, means, [=](const void* const* data) {
    for (int64_t i = 0; i < count; ++i) {
      if (!IsCentred(Floats(data[0])[i], Floats(data[1])[i], epsilon)) throw Distrusted();
    }
  });
}

Ref<Kernel> IfRowsAreCentred(Ref<Kernel> kernel, int operand, int64_t rows, int64_t length,
                             float epsilon) {
  return If(kernel, operand, [=](const void* const* data) {
    const auto holds_another = [=](int64_t row, int64_t end) {
      while (row < end && IsCentred(Floats(*data) + row * length, length, epsilon)) ++row;
      return row < end;
    };
    if (AnyInParallel(rows, length, holds_another)) throw Distrusted();
  });
}

Ref<Kernel> FindDriftingFilters(const Dims& shape) { return Make<DriftingFilters>(shape); }

}  // namespace mxlite::onednn

// The checks of guards.h, and the kernel that acts on them.
#include "onednn/guards.h"

#include <algorithm>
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
// Learned or random values never begin with so many of one sign.
constexpr int kLongRun = 512;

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

// Of `pieces` contiguous runs of `length`, which begin `stride` apart.
bool BeginsWithOneSign(const float* line, int64_t pieces, int64_t stride, int64_t length) {
  int positives = 0, negatives = 0;
  for (int64_t piece = 0; piece < pieces; ++piece, line += stride) {
    for (int64_t i = 0; i < length; ++i) {
      positives += line[i] > 0;
      negatives += line[i] < 0;
      if (positives > 0 && negatives > 0) return false;
      if (positives + negatives == kLongRun) return true;
    }
  }
  return false;
}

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

Ref<Kernel> IfSignsAreMixed(Ref<Kernel> kernel, int operand, const Dims& shape) {
  const int64_t pieces = shape[0], lines = shape[1], length = shape[2];
  return If(kernel, operand, [=](const void* const* data) {
    for (int64_t line = 0; line < lines; ++line) {
      if (BeginsWithOneSign(Floats(*data) + line * length, pieces, lines * length, length)) {
        throw Distrusted();
      }
    }
  });
}

}  // namespace mxlite::onednn

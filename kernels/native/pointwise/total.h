// The sum or extreme of all the values that a sweep gives an output, gathered block by block.
#pragma once

#include <cmath>

#include "native/pointwise/pass.h"
#include "native/reductions/reduce_loops.h"

namespace mxlite::native {

// For float32 and float64. Each thread has its own, on its own cache line.
class alignas(64) Total {
 public:
  explicit Total(const PassOperand& output)
      : source_(output.source), is_single_(output.dtype == DType::kFloat32) {
    const auto find = ActiveTable<ReduceLoops>().fold;
    const bool is_maximum = source_.kind == Source::Kind::kMaximum;
    loop_ = find(is_sum() ? Fold::kSum : is_maximum ? Fold::kMax : Fold::kMin, output.dtype);
    shrunk_loop_ = find(Fold::kShrunkSum, output.dtype);
    value_ = is_sum() ? -0.0 : is_maximum ? -INFINITY : INFINITY;
  }

  void Add(const void* values, int64_t count) {
    const long double part = Apply(loop_, values, count);
    // A sum may have overflowed only on its way.
    const bool is_doubtful = is_sum() && !std::isfinite(part);
    Combine(is_doubtful ? Apply(shrunk_loop_, values, count) / kShrinking : part);
  }

  void Add(const Total& other) { Combine(other.value_); }

  void Write(void* const* outputs) const {
    const long double result = is_sum() ? value_ / source_.constant : value_;
    if (is_single_) {
      *static_cast<float*>(outputs[source_.position]) = static_cast<float>(result);
    } else {
      *static_cast<double*>(outputs[source_.position]) = static_cast<double>(result);
    }
  }

 private:
  bool is_sum() const { return source_.kind == Source::Kind::kSum; }

  long double Apply(FoldLoop loop, const void* values, int64_t count) const {
    float single;
    double wide;
    loop({1, count, 1, 1}, values, is_single_ ? static_cast<void*>(&single) : &wide);
    return is_single_ ? single : wide;
  }

  void Combine(long double part) {
    const bool wins = source_.kind == Source::Kind::kMaximum ? part > value_ : part < value_;
    value_ = is_sum() ? value_ + part : wins || std::isnan(part) ? part : value_;
  }

  Source source_;
  bool is_single_;
  FoldLoop loop_, shrunk_loop_;
  long double
      value_;  // Wide enough that adding the blocks one by one neither drifts nor overflows.
};

}  // namespace mxlite::native

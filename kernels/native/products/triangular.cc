// Small triangular matrices, for which calling LAPACK takes longer than the arithmetic does.
#include "native/products/triangular.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "mxlite/error.h"
#include "mxlite/parallel.h"

namespace mxlite::native {
namespace {

// So many multiply-adds take about 20 microseconds.
constexpr int64_t kGrain = 1 << 14;

// Runs `step(out, first, second)` on each matrix, and refuses the call if any gives false.
template <class T, class Step>
class StackKernel final : public Kernel {
 public:
  StackKernel(int64_t count, int64_t size, int64_t vectors, int threads, const char* refusal,
              Step step)
      : count_(count), size_(size), vectors_(vectors), refusal_(refusal), step_(step) {
    const int64_t work = count * size * size * vectors;
    threads_ = ThreadsFor(work, kGrain, threads);
    scratch_bytes = count * size * vectors * sizeof(T);
    releases_gil = work > kGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    T* results = reinterpret_cast<T*>(context.scratch);  // A refusal must leave `out=` as it was.
    std::atomic<bool> is_refused = false;
    ParallelRanges(count_, threads_, [&](int64_t at, int64_t end, int) {
      for (; at < end; ++at) {
        T* out = results + at * size_ * vectors_;
        const T* square = static_cast<const T*>(inputs[0]) + at * size_ * size_;
        const T* last = static_cast<const T*>(inputs[inputs.size() - 1]) + at * size_ * vectors_;
        if (!step_(out, square, last)) is_refused = true;
      }
    });
    if (is_refused) throw Error(ErrorKind::kValue, refusal_);
    std::copy_n(results, count_ * size_ * vectors_, static_cast<T*>(outputs[0]));
  }

 private:
  int64_t count_, size_, vectors_;
  int threads_;
  const char* refusal_;
  Step step_;
};

template <class Step>
Ref<Kernel> OverStack(int64_t count, int64_t size, int64_t vectors, DType dtype, int threads,
                      const char* refusal, Step step) {
  if (size > kLargestTriangle) throw std::logic_error("the triangle is too large");
  if (dtype == DType::kFloat64) {
    return Make<StackKernel<double, Step>>(count, size, vectors, threads, refusal, step);
  }
  return Make<StackKernel<float, Step>>(count, size, vectors, threads, refusal, step);
}

}  // namespace

Ref<Kernel> Cholesky(int64_t count, int64_t size, bool is_lower, DType dtype, int threads) {
  const int64_t down = is_lower ? size : 1, across = is_lower ? 1 : size;
  const auto factorize = [=]<class T>(T* out, const T* a, const T*) {
    double factor[kLargestTriangle][kLargestTriangle];
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        double rest = a[i * down + j * across];
        for (int64_t k = 0; k < j; ++k) rest -= factor[i][k] * factor[j][k];
        if (i == j && rest <= 0) return false;
        factor[i][j] = i == j ? std::sqrt(rest) : rest / factor[j][j];
        out[j * down + i * across] = 0;
        out[i * down + j * across] = static_cast<T>(factor[i][j]);
      }
    }
    return true;
  };
  return OverStack(count, size, size, dtype, threads, "A is not positive definite", factorize);
}

Ref<Kernel> Substitution(int64_t count, int64_t size, int64_t vectors, bool is_lower, bool flips,
                         bool are_rows, double alpha, DType dtype, int threads) {
  const int64_t down = flips ? 1 : size, across = flips ? size : 1;
  const int64_t along = are_rows ? 1 : vectors, between = are_rows ? size : 1;
  const auto place = [=](int64_t turn) { return is_lower != flips ? turn : size - 1 - turn; };
  const auto solve = [=]<class T>(T* out, const T* a, const T* b) {
    for (int64_t i = 0; i < size; ++i) {
      if (a[i * (size + 1)] == 0) return false;
    }
    for (int64_t vector = 0; vector < vectors; ++vector, out += between, b += between) {
      double solved[kLargestTriangle];
      for (int64_t turn = 0; turn < size; ++turn) {
        const int64_t i = place(turn);
        double rest = b[i * along];
        for (int64_t k = 0; k < turn; ++k) rest -= a[i * down + place(k) * across] * solved[k];
        solved[turn] = rest / a[i * (size + 1)];
        out[i * along] = static_cast<T>(alpha * solved[turn]);
      }
    }
    return true;
  };
  const char* refusal = "A is singular: its diagonal holds a zero";
  return OverStack(count, size, vectors, dtype, threads, refusal, solve);
}

Ref<Kernel> TriangleScaling(int64_t count, int64_t size, double below, double diagonal,
                            double above, DType dtype, int threads) {
  const auto scale = [=]<class T>(T* out, const T* a, const T*) {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j, ++a) {
        const double factor = j < i ? below : j == i ? diagonal : above;
        *out++ = factor == 0 ? 0 : static_cast<T>(factor * *a);
      }
    }
    return true;
  };
  return OverStack(count, size, size, dtype, threads, "", scale);
}

}  // namespace mxlite::native

// Running sums. Each line is added in order, so the result does not depend on the threads.
#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/numbers.h"
#include "native/reductions/ordered.h"

namespace mxlite::native {
namespace {

// So many elements take about 20 microseconds.
constexpr int64_t kLongRun = 1 << 15;

template <class T>
class RunningSumKernel final : public Kernel {
 public:
  RunningSumKernel(AroundAxis shape, int threads) : shape_(shape), threads_(threads) {
    const int64_t strips = std::max(DivideUp(threads, shape.outer), DivideUp(shape.inner, kWidest));
    strip_ = RoundUp(DivideUp(shape.inner, strips), 16);
    runs_in_place = true;
    releases_gil = shape.outer * shape.extent * shape.inner >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    const auto* from = static_cast<const T*>(inputs[0]);
    auto* to = static_cast<T*>(outputs[0]);
    const int64_t extent = shape_.extent, inner = shape_.inner, strips = DivideUp(inner, strip_);
    ParallelRanges(shape_.outer * strips, threads_, [&](int64_t at, int64_t end, int) {
      if (inner == 1) {
        for (; at + 4 <= end; at += 4) SumRows<4>(from + at * extent, to + at * extent);
        for (; at < end; ++at) SumRows<1>(from + at * extent, to + at * extent);
      }
      for (; at < end; ++at) {
        const int64_t column = at % strips * strip_, start = at / strips * extent * inner + column;
        SumColumns(from + start, to + start, std::min(strip_, inner - column));
      }
    });
  }

 private:
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  static constexpr Total kNothing = static_cast<Total>(-0.0);  // It keeps a leading zero's sign.
  static constexpr int64_t kWidest = 1024;

  // Several rows at once hide the latency of adding.
  template <int kRows>
  void SumRows(const T* from, T* to) const {
    const int64_t extent = shape_.extent;
    Total totals[kRows];
    std::fill_n(totals, kRows, kNothing);
    for (int64_t i = 0; i < extent; ++i) {
      for (int row = 0; row < kRows; ++row) totals[row] += from[row * extent + i];
      for (int row = 0; row < kRows; ++row) to[row * extent + i] = static_cast<T>(totals[row]);
    }
  }

  void SumColumns(const T* from, T* to, int64_t width) const {
    Total totals[kWidest];
    std::fill_n(totals, width, kNothing);
    for (int64_t row = 0; row < shape_.extent; ++row, from += shape_.inner, to += shape_.inner) {
      for (int64_t i = 0; i < width; ++i) to[i] = static_cast<T>(totals[i] += from[i]);
    }
  }

  AroundAxis shape_;
  int64_t strip_;  // How many columns are summed together.
  int threads_;
};

}  // namespace

Ref<Kernel> MakeRunningSumKernel(AroundAxis shape, DType dtype, int threads) {
  return WithNumberType(
      dtype, [&]<class T>(T) -> Ref<Kernel> { return Make<RunningSumKernel<T>>(shape, threads); });
}

}  // namespace mxlite::native

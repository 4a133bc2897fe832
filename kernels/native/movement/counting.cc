// Each value is computed from its position, so no error builds up.
#include "native/movement/counting.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "native/numbers.h"

namespace mxlite::native {
namespace {

// So many elements take about 20 microseconds.
constexpr int64_t kLongCount = 1 << 15;

template <class T>
class CountingKernel final : public Kernel {
 public:
  CountingKernel(int64_t size, int64_t repeat, std::optional<double> first, double step,
                 DType dtype)
      : size_(size), repeat_(repeat), first_(first), step_(step), dtype_(dtype) {
    releases_gil = size >= kLongCount;
  }

  void Run(Inputs, Outputs outputs, const Context& context) const override {
    const Wide first = first_ ? Widened(*first_) : Widened(context.arguments[0]);
    const Wide step = first_ ? Widened(step_) : Widened(context.arguments[1]);
    const int64_t last = (size_ - 1) / repeat_;
    Check(first + step * last), Check(first);
    T* out = static_cast<T*>(outputs[0]);
    for (int64_t count = 0, at = 0; count <= last; ++count) {
      const T value = static_cast<T>(first + step * count);
      for (const int64_t end = at + std::min(repeat_, size_ - at); at < end; ++at) out[at] = value;
    }
  }

 private:
  using Wide = std::conditional_t<std::is_integral_v<T>, long double, double>;  // It holds any T.

  static Wide Widened(double value) { return std::is_integral_v<T> ? std::trunc(value) : value; }
  static Wide Widened(const Scalar& value) {
    return value.is_integer ? static_cast<Wide>(value.integer) : Widened(value.real);
  }

  void Check(Wide value) const {
    using Limits = std::numeric_limits<T>;
    std::string why;
    if constexpr (std::is_integral_v<T>) {
      if (value >= Limits::min() && value <= Limits::max()) return;
      why = std::string("but ") + NameOf(dtype_) + " holds only " + std::to_string(Limits::min()) +
            " to " + std::to_string(Limits::max());
    } else {
      if (!std::isfinite(value) || std::isfinite(static_cast<T>(value))) return;
      why = std::string("which is infinite in ") + NameOf(dtype_) + "; use a wider dtype";
    }
    char text[32];
    std::snprintf(text, sizeof text, "%.15g", static_cast<double>(value));
    throw Error(ErrorKind::kValue, std::string("the range reaches ") + text + ", " + why);
  }

  int64_t size_, repeat_;
  std::optional<double> first_;
  double step_;
  DType dtype_;
};

}  // namespace

Ref<Kernel> MakeCountingKernel(int64_t size, int64_t repeat, std::optional<double> first,
                               double step, DType dtype) {
  return WithNumberType(dtype, [&]<class T>(T) -> Ref<Kernel> {
    return Make<CountingKernel<T>>(size, repeat, first, step, dtype);
  });
}

}  // namespace mxlite::native

// Checks an argument on each run, as it is no part of a route's key.
#include "native/pointwise/fitting.h"

#include <cstdio>

#include "mxlite/error.h"

namespace mxlite::native {
namespace {

class FittingKernel final : public Kernel {
 public:
  FittingKernel(Ref<Kernel> kernel, DType dtype, int64_t lowest, int64_t highest)
      : kernel_(std::move(kernel)), dtype_(dtype), lowest_(lowest), highest_(highest) {
    scratch_bytes = kernel_->scratch_bytes;
    releases_gil = kernel_->releases_gil;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const Scalar& value = context.arguments[0];
    const bool is_exact = value.is_integer || (value.real >= -0x1p63 && value.real < 0x1p63);
    if (!is_exact || value.integer < lowest_ || value.integer > highest_) Refuse(value.real);
    kernel_->Run(inputs, outputs, context);
  }

 private:
  [[noreturn]] void Refuse(double value) const {
    char text[32];
    std::snprintf(text, sizeof text, "%.15g", value);
    throw Error(ErrorKind::kValue, std::string("value reaches ") + text + ", but " +
                                       NameOf(dtype_) + " holds only " + std::to_string(lowest_) +
                                       " to " + std::to_string(highest_));
  }

  Ref<Kernel> kernel_;
  DType dtype_;
  int64_t lowest_, highest_;
};

}  // namespace

Ref<Kernel> IfArgumentFits(Ref<Kernel> kernel, DType dtype, int64_t lowest, int64_t highest) {
  return Make<FittingKernel>(std::move(kernel), dtype, lowest, highest);
}

}  // namespace mxlite::native

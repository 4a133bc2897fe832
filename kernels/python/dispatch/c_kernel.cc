// Replays a user's C function with no Python. mxlite._runtime.foreign validates what it is given.
#include "python/dispatch/c_kernel.h"

#include <cstring>

#include "mxlite/error.h"

namespace mxlite::python {
namespace {

// The public signature, which docs/extending.md describes.
using CFunction = int (*)(const void* const* inputs, void* const* outputs, const void* constants,
                          const double* arguments, void* scratch);

class CKernel final : public Kernel {
 public:
  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    SmallVector<double, 8> arguments;
    for (size_t index = 0; index < argument_count; ++index) {
      arguments.push_back(context.arguments[index].real);
    }
    SmallVector<void*, 4> addresses(outputs.begin(), outputs.end());
    for (const auto& [output, bytes] : encoded) addresses[output] = context.Allocate(output, bytes);
    const int status = function(inputs.data(), addresses.data(), constants.data(), arguments.data(),
                                context.scratch);
    if (status != 0) [[unlikely]] {
      throw Error(ErrorKind::kValue, subject + " failed with status " + std::to_string(status));
    }
  }

  CFunction function;
  py::object owner;  // Keeps the function's code loaded.
  std::string subject;
  std::vector<std::max_align_t> constants;
  size_t argument_count;
  std::vector<std::pair<size_t, int64_t>> encoded;  // The number and size of each encoded output.
};

}  // namespace

void BindCKernel(py::module_ module) {
  module.def("c_kernel", [](uintptr_t address, py::object owner, std::string subject,
                            const std::string& constants, size_t argument_count,
                            std::vector<std::pair<size_t, int64_t>> encoded, int64_t scratch_bytes,
                            bool runs_in_place, bool releases_gil) {
    const auto kernel = Make<CKernel>();
    kernel->function = reinterpret_cast<CFunction>(address);
    kernel->owner = std::move(owner);
    kernel->subject = std::move(subject);
    kernel->constants.resize(constants.size() / sizeof(std::max_align_t) + 1);
    std::memcpy(kernel->constants.data(), constants.data(), constants.size());
    kernel->argument_count = argument_count;
    kernel->encoded = std::move(encoded);
    kernel->scratch_bytes = scratch_bytes;
    kernel->runs_in_place = runs_in_place;
    kernel->releases_gil = releases_gil;
    return Ref<Kernel>(kernel);
  });
}

}  // namespace mxlite::python

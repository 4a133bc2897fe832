// Shares the weights of an optimizer's update among threads.
#include "native/updates/update.h"

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/updates/update_loops.h"

namespace mxlite::native {
namespace {

class UpdateKernel final : public Kernel {
 public:
  UpdateKernel(UpdateLoop loop, int64_t size, int threads)
      : loop_(loop), size_(size), threads_(threads) {
    runs_in_place = true;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    ParallelRanges(DivideUp(size_, kUpdateBlock), threads_, [&](int64_t begin, int64_t end, int) {
      loop_(context.arguments, inputs.data(), outputs.data(), begin * kUpdateBlock,
            std::min(end * kUpdateBlock, size_));
    });
  }

 private:
  UpdateLoop loop_;
  int64_t size_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeUpdateKernel(const char* name, DType dtype, int64_t size, int threads) {
  const UpdateLoop loop = ActiveTable<UpdateLoops>().find(name, dtype);
  if (!loop) return nullptr;
  return Make<UpdateKernel>(loop, size, threads);
}

}  // namespace mxlite::native

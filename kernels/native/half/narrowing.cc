// Runs a kernel into scratch memory, and casts its result from there.
#include "native/half/narrowing.h"

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/rows.h"

namespace mxlite::native {
namespace {

class NarrowingKernel final : public Kernel {
 public:
  NarrowingKernel(Ref<Kernel> wide, int64_t size, int threads)
      : wide_(std::move(wide)),
        cast_(ActiveTable<CastLoops>().find(DType::kFloat16, DType::kFloat32)),
        size_(size),
        threads_(threads) {
    scratch_bytes = WholeLines(wide_->scratch_bytes) + size * sizeof(float);
    releases_gil = wide_->releases_gil;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    void* const result = context.scratch + WholeLines(wide_->scratch_bytes);
    wide_->Run(inputs, {&result, 1}, context);
    ParallelRanges(size_, threads_, [&](int64_t begin, int64_t end, int) {
      const void* from = static_cast<const float*>(result) + begin;
      cast_(static_cast<uint16_t*>(outputs[0]) + begin, {&from, 1, 0}, end - begin);
    });
  }

 private:
  Ref<Kernel> wide_;
  RowLoop cast_;
  int64_t size_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeNarrowingKernel(Ref<Kernel> wide, int64_t size, int threads) {
  return Make<NarrowingKernel>(std::move(wide), size, threads);
}

}  // namespace mxlite::native

// Shares the blocks of a random array among threads.
#include "native/random/sample.h"

#include <cstring>

#include "mxlite/parallel.h"
#include "native/random/sample_loops.h"

namespace mxlite::native {
namespace {

class SampleKernel final : public Kernel {
 public:
  SampleKernel(SampleLoop loop, int64_t bytes, int threads)
      : loop_(loop), bytes_(bytes), threads_(threads) {}

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    Draw draw;
    std::memcpy(&draw, inputs[0], sizeof draw);
    std::byte* out = static_cast<std::byte*>(outputs[0]);
    const int64_t blocks = bytes_ / kSampleBlockBytes, rest = bytes_ % kSampleBlockBytes;
    ParallelRanges(blocks, threads_, [&](int64_t begin, int64_t end, int) {
      loop_(out + begin * kSampleBlockBytes, draw, begin, end - begin);
    });
    if (rest == 0) return;
    std::byte last[kSampleBlockBytes];
    loop_(last, draw, blocks, 1);
    std::memcpy(out + blocks * kSampleBlockBytes, last, rest);
  }

 private:
  SampleLoop loop_;
  int64_t bytes_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSampleKernel(const char* distribution, DType dtype, int64_t size, int threads) {
  const SampleLoop loop = ActiveTable<SampleLoops>().find(distribution, dtype);
  if (!loop) return nullptr;
  return Make<SampleKernel>(loop, size * SizeOf(dtype), threads);
}

}  // namespace mxlite::native

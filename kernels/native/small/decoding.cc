// Decodes a small matrix, or the lines that a gather picks from one.
#include <numeric>

#include "mxlite/parallel.h"
#include "native/small/reader.h"

namespace mxlite::native {
namespace {

// In values: about 10 microseconds.
constexpr int64_t kThreadGrain = 64 << 10;

class DecodingKernel final : public Kernel {
 public:
  DecodingKernel(const SmallMatrix& matrix, Ref<Kernel> gather, int threads)
      : reader_(matrix),
        gather_(std::move(gather)),
        threads_(ThreadsFor(matrix.lines * matrix.length, kThreadGrain, threads)),
        picked_(gather_ ? WholeLines(gather_->scratch_bytes) : 0) {
    scratch_bytes = gather_ ? picked_ + reader_.bytes() : 0;
    releases_gil = matrix.lines * matrix.length > 2 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const void* data = inputs[0];
    if (gather_) {
      void* const picked[] = {context.scratch + picked_};
      gather_->Run(inputs, picked, context);
      data = picked[0];
    }
    const int64_t columns = reader_.columns(), unit = reader_.is_transposed() ? kSmallBlock : 1;
    ParallelRanges(DivideUp(reader_.rows(), unit), threads_, [&](int64_t begin, int64_t end, int) {
      reader_.Decode(static_cast<float*>(outputs[0]) + begin * unit * columns, columns, data,
                     {begin * unit, std::min(end * unit, reader_.rows())}, {0, columns});
    });
  }

 private:
  SmallReader reader_;
  Ref<Kernel> gather_;
  int threads_;
  int64_t picked_;
};

}  // namespace

const float* SmallReader::Halves() {
  static const float* const table = [] {
    std::vector<uint16_t> bits(1 << 16);
    std::iota(bits.begin(), bits.end(), 0);
    const void* all = bits.data();
    float* values =
        new float[bits.size()];  // Never freed, since threads may outlive static objects.
    ActiveTable<CastLoops>().find(DType::kFloat32, DType::kFloat16)(values, {&all, 1, 0},
                                                                    bits.size());
    return values;
  }();
  return table;
}

Ref<Kernel> MakeDecodingKernel(const SmallMatrix& matrix, Ref<Kernel> gather, int threads) {
  return Make<DecodingKernel>(matrix, std::move(gather), threads);
}

}  // namespace mxlite::native

// Sums of the values that a sparse array stores, or of their magnitudes or squares.
#include <cmath>

#include "mxlite/rounding.h"
#include "native/sparse/support.h"

namespace mxlite::native {
namespace {

// Values become terms a piece at a time, so that the summing loops need no variants.
constexpr int64_t kPiece = 1024;

template <class T, class Real>
void MakeTerms(const void* values, int64_t first, int64_t count, int power, Real* terms) {
  const T* from = static_cast<const T*>(values) + first;
  for (int64_t i = 0; i < count; ++i) {
    const Real value = from[i];
    terms[i] = power == 0 ? value : power == 1 ? std::abs(value) : value * value;
  }
}

// It adds in `Real`.
template <class Real>
class SumKernel final : public Kernel {
 public:
  SumKernel(const SparseSum& sum, int threads)
      : sum_(sum),
        shape_(sum.data),
        width_(shape_.entry_bytes() / shape_.item_bytes()),
        make_terms_(shape_.dtype == DType::kFloat32 ? MakeTerms<float, Real>
                                                    : MakeTerms<double, Real>),
        threads_(threads) {
    if (sum.kept_axis == 1) scratch_bytes = shape_.columns * sizeof(Real);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const SparseInput in(inputs[0], shape_.offsets());
    if (sum_.kept_axis == 0) return SumEachRow(in, outputs[0], context);
    if (sum_.kept_axis == 1) return SumEachColumn(in, outputs[0], context);
    const int64_t size = in.count() * width_, block = 16 * kPiece, blocks = DivideUp(size, block);
    const Temporary<Real> room(blocks);
    Real *sums = room.data(), total = 0;
    ParallelTasks(blocks, ThreadsOf(in), [&](int64_t index, int) {
      sums[index] = Sum(in, index * block, std::min((index + 1) * block, size));
    });
    for (int64_t index = 0; index < blocks; ++index) total += sums[index];
    Finish(total, outputs[0], 0);
  }

 private:
  int ThreadsOf(const SparseInput& in) const {
    return ThreadsFor((in.count() * width_ + 8 * shape_.offsets()) * 16, kBytesPerThread, threads_);
  }

  void Finish(Real total, void* out, int64_t index) const {
    total = sum_.takes_root ? std::sqrt(total) : sum_.divisor > 1 ? total / sum_.divisor : total;
    if (shape_.dtype == DType::kFloat32) {
      static_cast<float*>(out)[index] = total;
    } else {
      static_cast<double*>(out)[index] = total;
    }
  }

  Real Sum(const SparseInput& in, int64_t begin, int64_t end) const {
    Real terms[kPiece + 4], lanes[4] = {};
    for (; begin < end; begin += kPiece) {
      const int64_t count = std::min(kPiece, end - begin);
      make_terms_(in.data<std::byte>(), begin, count, sum_.power, terms);
      std::fill_n(terms + count, 4, 0);
      for (int64_t i = 0; i < count; i += 4) {
        for (int lane = 0; lane < 4; ++lane) lanes[lane] += terms[i + lane];
      }
    }
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
  }

  void SumEachRow(const SparseInput& in, void* out, const Context& context) const {
    const bool is_csr = shape_.stype == Stype::kCsr, stays_sparse = sum_.result != Stype::kDefault;
    if (stays_sparse) {
      const SparseOutput rows = AllocateSparse(context, 0, 0, in.count(), shape_.item_bytes());
      std::copy_n(in.indices(), in.count(), rows.indices());
      out = rows.data<std::byte>();
    } else if (!is_csr) {
      std::memset(out, 0, shape_.rows * shape_.item_bytes());
    }
    const int64_t count = is_csr ? shape_.rows : in.count();
    ParallelRanges(count, ThreadsOf(in), [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const Real total = is_csr ? Sum(in, in.indptr()[row], in.indptr()[row + 1])
                                  : Sum(in, row * width_, (row + 1) * width_);
        Finish(total, out, is_csr || stays_sparse ? row : in.indices()[row]);
      }
    });
  }

  void SumEachColumn(const SparseInput& in, void* out, const Context& context) const {
    Real terms[kPiece], *sums = reinterpret_cast<Real*>(context.scratch);
    std::fill_n(sums, shape_.columns, 0);
    for (int64_t begin = 0, size = in.count() * width_; begin < size;) {
      const bool is_csr = shape_.stype == Stype::kCsr;
      const int64_t column = begin % width_;
      const int64_t count = std::min(kPiece, is_csr ? size - begin : width_ - column);
      make_terms_(in.data<std::byte>(), begin, count, sum_.power, terms);
      const int64_t* indices = is_csr ? in.indices() + begin : nullptr;
      for (int64_t i = 0; i < count; ++i) sums[indices ? indices[i] : column + i] += terms[i];
      begin += count;
    }
    for (int64_t column = 0; column < shape_.columns; ++column) Finish(sums[column], out, column);
  }

  SparseSum sum_;
  SparseShape shape_;
  int64_t width_;  // The values that go with one index.
  decltype(&MakeTerms<float, Real>) make_terms_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSparseSum(const SparseSum& sum, int threads) {
  // A norm or a mean may fit in float64 where its sum does not.
  const bool needs_range = sum.data.dtype == DType::kFloat64 && (sum.takes_root || sum.divisor > 1);
  if (needs_range) return Make<SumKernel<long double>>(sum, threads);
  return Make<SumKernel<double>>(sum, threads);
}

}  // namespace mxlite::native

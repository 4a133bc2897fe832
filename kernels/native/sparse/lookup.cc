// Embedding with a row_sparse table, and its row_sparse gradient.
#include "native/movement/gather.h"
#include "native/sparse/multiplier.h"

namespace mxlite::native {
namespace {

template <class Index>
void Clip(const void* indices, int64_t count, int64_t rows, int64_t* to) {
  RefuseNanIndex(static_cast<const Index*>(indices), count);
  for (int64_t i = 0; i < count; ++i) {
    const Index index = static_cast<const Index*>(indices)[i];
    to[i] = !(index > 0) ? 0 : index < 0x1p62 ? std::min<int64_t>(index, rows - 1) : rows - 1;
  }
}

// A kernel whose second input is `count` indices of rows. Its scratch begins with their positions.
class IndexedKernel : public Kernel {
 protected:
  IndexedKernel(const SparseShape& table, int64_t count, DType index)
      : table_(table),
        count_(count),
        clip_(index == DType::kFloat32   ? Clip<float>
              : index == DType::kFloat64 ? Clip<double>
              : index == DType::kInt32   ? Clip<int32_t>
                                         : Clip<int64_t>) {
    scratch_bytes = count * sizeof(int64_t);
  }

  int64_t* Positions(Inputs inputs, const Context& context) const {
    auto* positions = reinterpret_cast<int64_t*>(context.scratch);
    clip_(inputs[1], count_, table_.rows, positions);
    return positions;
  }

  SparseShape table_;
  int64_t count_;

 private:
  decltype(&Clip<float>) clip_;
};

class LookupKernel final : public IndexedKernel {
 public:
  LookupKernel(const SparseShape& table, int64_t count, DType index, int threads)
      : IndexedKernel(table, count, index),
        threads_(ThreadsFor(count * (64 + table.row_bytes()), kBytesPerThread, threads)) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const SparseInput table(inputs[0], 0);
    const int64_t *rows = Positions(inputs, context), bytes = table_.row_bytes();
    ParallelRanges(count_, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        std::byte* to = Bytes(outputs[0]) + i * bytes;
        if (const int64_t place = FindRow(table, table_.rows, rows[i]); place >= 0) {
          std::memcpy(to, table.data<std::byte>() + place * bytes, bytes);
        } else {
          std::memset(to, 0, bytes);
        }
      }
    });
  }

 private:
  int threads_;
};

// A lookup is a product with a csr matrix that has a single 1 in each row. This is its transpose.
class GradientKernel final : public IndexedKernel {
 public:
  GradientKernel(const SparseShape& table, int64_t count, DType index, int threads)
      : IndexedKernel(table, count, index), multiplier_(table.dtype, threads) {
    scratch_bytes += (count + 1) * sizeof(int64_t) + count * table.item_bytes();
  }

  void Run(Inputs inputs, Outputs, const Context& context) const override {
    int64_t *indices = Positions(inputs, context), *indptr = indices + count_;
    void* ones = indptr + count_ + 1;
    CountUp(indptr, count_ + 1);
    if (table_.dtype == DType::kFloat32) {
      std::fill_n(static_cast<float*>(ones), count_, 1);
    } else {
      std::fill_n(static_cast<double*>(ones), count_, 1);
    }
    const CsrView matrix{count_, table_.rows, indptr, indices, ones};
    multiplier_.TransposedToRows({matrix, inputs[0], table_.columns, nullptr}, context);
  }

 private:
  Multiplier multiplier_;
};

}  // namespace

Ref<Kernel> MakeSparseLookup(const SparseShape& table, int64_t count, DType index, int threads) {
  return Make<LookupKernel>(table, count, index, threads);
}

Ref<Kernel> MakeSparseLookupGradient(const SparseShape& table, int64_t count, DType index,
                                     int threads) {
  return Make<GradientKernel>(table, count, index, threads);
}

}  // namespace mxlite::native

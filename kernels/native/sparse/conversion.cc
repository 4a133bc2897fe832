// Conversions between dense and sparse storage.
#include "native/sparse/support.h"

namespace mxlite::native {
namespace {

int ThreadsToScan(const SparseShape& shape, int threads) {
  return ThreadsFor(shape.rows * shape.row_bytes(), kBytesPerThread, threads);
}

// An encoded buffer is not changed while it has two holders, so a copy shares it.
class SharingKernel final : public Kernel {
 public:
  void Run(Inputs, Outputs, const Context& context) const override {
    *context.results[0] = context.buffers[0];
  }
};

class DensifyingKernel final : public Kernel {
 public:
  DensifyingKernel(const SparseShape& shape, int threads) : shape_(shape), threads_(threads) {}

  void Run(Inputs inputs, Outputs outputs, const Context&) const override {
    Densify(shape_, {inputs[0], shape_.offsets()}, outputs[0], threads_);
  }

 private:
  SparseShape shape_;
  int threads_;
};

// Counts what each row stores, and then stores it. The dense array may be shared with NumPy and
// change in between, so the second pass goes by the counts and stays canonical whatever it reads.
template <class T>
class CompressingKernel final : public Kernel {
 public:
  CompressingKernel(const SparseShape& target, int threads)
      : shape_(target), threads_(ThreadsToScan(target, threads)) {
    scratch_bytes = (target.rows + 1) * sizeof(int64_t);
  }

  void Run(Inputs inputs, Outputs, const Context& context) const override {
    const T* dense = static_cast<const T*>(inputs[0]);
    const int64_t rows = shape_.rows, columns = shape_.columns;
    const bool is_csr = shape_.stype == Stype::kCsr;
    auto* offsets = reinterpret_cast<int64_t*>(context.scratch);
    ParallelRanges(rows, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        offsets[row + 1] = CountEntries(dense + row * columns);
      }
    });
    offsets[0] = 0;
    for (int64_t row = 0; row < rows; ++row) offsets[row + 1] += offsets[row];
    const SparseOutput out =
        AllocateSparse(context, 0, shape_.offsets(), offsets[rows], shape_.entry_bytes());
    std::copy_n(offsets, shape_.offsets(), out.indptr());
    ParallelRanges(rows, threads_, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t first = offsets[row], count = offsets[row + 1] - first;
        if (is_csr) {
          StoreNonzero(dense + row * columns, count, out.indices() + first, out.data<T>() + first);
        } else if (count) {
          out.indices()[first] = row;
          std::copy_n(dense + row * columns, columns, out.data<T>() + first * columns);
        }
      }
    });
  }

 private:
  static constexpr int64_t kRun = 1024;

  int64_t CountEntries(const T* row) const {
    int64_t count = 0;
    for (int64_t begin = 0; begin < shape_.columns; begin += kRun) {
      int32_t found = 0;
      for (int64_t i = begin, end = std::min(begin + kRun, shape_.columns); i < end; ++i) {
        found += row[i] != 0;
      }
      if (found && shape_.stype == Stype::kRowSparse) return 1;
      count += found;
    }
    return count;
  }

  void StoreNonzero(const T* row, int64_t count, int64_t* indices, T* values) const {
    const int64_t zeros = shape_.columns - count;
    for (int64_t column = 0, kept = 0; kept < count; ++column) {
      const T value = row[column];
      indices[kept] = column, values[kept] = value;
      kept += (value != 0) | (column - kept == zeros);
    }
  }

  SparseShape shape_;
  int threads_;
};

}  // namespace

void Densify(const SparseShape& shape, const SparseInput& array, void* to, int threads) {
  const int64_t row_bytes = shape.row_bytes(), item_bytes = shape.item_bytes();
  const int64_t* indices = array.indices();
  const std::byte* values = array.data<std::byte>();
  ParallelRanges(shape.rows, ThreadsToScan(shape, threads), [&](int64_t row, int64_t end, int) {
    const auto start = [&](int64_t index) { return Bytes(to) + index * row_bytes; };
    if (shape.stype == Stype::kCsr) {
      for (; row < end; ++row) {
        std::memset(start(row), 0, row_bytes);
        for (int64_t entry = array.indptr()[row]; entry < array.indptr()[row + 1]; ++entry) {
          CopyItem(start(row), indices[entry], values, entry, item_bytes);
        }
      }
      return;
    }
    int64_t entry = std::lower_bound(indices, indices + array.count(), row) - indices;
    for (; entry < array.count() && indices[entry] < end; row = indices[entry++] + 1) {
      std::memset(start(row), 0, (indices[entry] - row) * row_bytes);
      std::memcpy(start(indices[entry]), values + entry * row_bytes, row_bytes);
    }
    std::memset(start(row), 0, (end - row) * row_bytes);
  });
}

Ref<Kernel> MakeSparseConversion(const SparseShape& source, Stype stype, int threads) {
  if (stype == source.stype) return Make<SharingKernel>();
  if (stype == Stype::kDefault) return Make<DensifyingKernel>(source, threads);
  const SparseShape target{stype, source.dtype, source.rows, source.columns};
  if (source.dtype == DType::kFloat32) return Make<CompressingKernel<float>>(target, threads);
  return Make<CompressingKernel<double>>(target, threads);
}

}  // namespace mxlite::native

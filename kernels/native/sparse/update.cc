// Applies the dense update loops to the rows that a row_sparse gradient stores.
#include <array>

#include "mxlite/rounding.h"
#include "native/sparse/support.h"
#include "native/updates/update_loops.h"

namespace mxlite::native {
namespace {

constexpr int kMostArrays = 3;  // The weight and its states.
constexpr int64_t kPieceBytes = 4096;
// The rows of a large table are each a miss in every cache, so several are fetched at once.
constexpr int64_t kRowsAhead = 8, kMostPrefetchedBytes = 512;

class SparseUpdateKernel final : public Kernel {
 public:
  SparseUpdateKernel(UpdateLoop loop, const SparseShape& shape, const std::vector<Stype>& stypes,
                     bool is_lazy, int threads)
      : loop_(loop),
        shape_(shape),
        stypes_(stypes),
        count_(stypes.size()),
        item_bytes_(shape.item_bytes()),
        row_bytes_(shape.row_bytes()),
        is_lazy_(is_lazy),
        threads_(threads) {
    runs_in_place = true;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    Tables tables{context.arguments, {inputs[1], 0}};
    for (int array = 0; array < count_; ++array) {
      const void* input = inputs[array + (array > 0)];
      if (stypes_[array] == Stype::kDefault) {
        tables.from[array] = Bytes(input), tables.to[array] = Bytes(outputs[array]);
      } else {
        tables.from[array] = tables.to[array] = AllRows(input, array, outputs, context);
      }
    }
    if (is_lazy_ && std::ranges::equal(tables.from, tables.to)) return UpdateStored(tables);
    UpdateAll(tables);
  }

 private:
  struct Tables {
    bool moves(int array) const { return from[array] != to[array]; }

    const Scalar* arguments;
    SparseInput grad;
    std::array<const std::byte*, kMostArrays> from = {};
    std::array<std::byte*, kMostArrays> to = {};
  };

  // The values of a row_sparse output that stores every row, and starts as a copy of `input`.
  std::byte* AllRows(const void* input, int array, Outputs outputs, const Context& context) const {
    const SparseInput given(input, 0);
    if (outputs[array] == input && given.count() == shape_.rows) {
      return SparseOutput(outputs[array], 0).data<std::byte>();
    }
    const SparseOutput out = AllocateSparse(context, array, 0, shape_.rows, row_bytes_);
    CountUp(out.indices(), shape_.rows);
    Densify(shape_, given, out.data<std::byte>(), threads_);
    return out.data<std::byte>();
  }

  void Apply(const Tables& tables, int64_t offset, const void* grad, int64_t elements) const {
    const void* from[kMostArrays + 1] = {nullptr, grad};
    void* to[kMostArrays];
    for (int array = 0; array < count_; ++array) {
      from[array + (array > 0)] = tables.from[array] + offset;
      to[array] = tables.to[array] + offset;
    }
    loop_(tables.arguments, from, to, 0, elements);
  }

  void ApplyToStored(const Tables& tables, int64_t entry) const {
    Apply(tables, tables.grad.indices()[entry] * row_bytes_,
          tables.grad.data<std::byte>() + entry * row_bytes_, shape_.columns);
  }

  void UpdateStored(const Tables& tables) const {
    const int64_t count = tables.grad.count(), reach = std::min(row_bytes_, kMostPrefetchedBytes);
    const int threads = ThreadsFor(count * count_ * (256 + row_bytes_), kBytesPerThread, threads_);
    ParallelRanges(count, threads, [&](int64_t begin, int64_t end, int) {
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t ahead = tables.grad.indices()[std::min(entry + kRowsAhead, end - 1)];
        for (int array = 0; array < count_; ++array) {
          for (int64_t line = 0; line < reach; line += 64) {
            __builtin_prefetch(tables.to[array] + ahead * row_bytes_ + line, 1);
          }
        }
        ApplyToStored(tables, entry);
      }
    });
  }

  // Rows that the gradient lacks are copied if the update is lazy, and otherwise get zeros from it.
  void PassOver(const Tables& tables, int64_t first_row, int64_t last_row) const {
    alignas(64) static constexpr std::byte kZeros[kPieceBytes] = {};
    const int64_t end = last_row * row_bytes_;
    for (int64_t offset = first_row * row_bytes_; offset < end; offset += kPieceBytes) {
      const int64_t bytes = std::min(kPieceBytes, end - offset);
      if (!is_lazy_) {
        Apply(tables, offset, kZeros, bytes / item_bytes_);
        continue;
      }
      std::byte pieces[kMostArrays][kPieceBytes];  // One array's output may be another's input.
      for (int array = 0; array < kMostArrays; ++array) {
        if (tables.moves(array)) std::memcpy(pieces[array], tables.from[array] + offset, bytes);
      }
      for (int array = 0; array < kMostArrays; ++array) {
        if (tables.moves(array)) std::memcpy(tables.to[array] + offset, pieces[array], bytes);
      }
    }
  }

  // The blocks of rows are the same for any number of threads.
  void UpdateAll(const Tables& tables) const {
    const int64_t *indices = tables.grad.indices(), count = tables.grad.count();
    const int64_t block_rows = DivideUp(8 * kPieceBytes, row_bytes_);
    const int threads = ThreadsFor(shape_.rows * row_bytes_ * count_, kBytesPerThread, threads_);
    ParallelTasks(DivideUp(shape_.rows, block_rows), threads, [&](int64_t block, int) {
      int64_t row = block * block_rows;
      const int64_t end = std::min(row + block_rows, shape_.rows);
      int64_t entry = std::lower_bound(indices, indices + count, row) - indices;
      for (; entry < count && indices[entry] < end; row = indices[entry++] + 1) {
        PassOver(tables, row, indices[entry]);
        ApplyToStored(tables, entry);
      }
      PassOver(tables, row, end);
    });
  }

  UpdateLoop loop_;
  SparseShape shape_;
  std::vector<Stype> stypes_;
  int count_;
  int64_t item_bytes_, row_bytes_;
  bool is_lazy_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSparseUpdate(const std::string& name, const SparseShape& grad,
                             const std::vector<Stype>& stypes, bool is_lazy, int threads) {
  const UpdateLoop loop = ActiveTable<UpdateLoops>().find(name.c_str(), grad.dtype);
  if (!loop || stypes.size() > kMostArrays) return nullptr;
  return Make<SparseUpdateKernel>(loop, grad, stypes, is_lazy, threads);
}

}  // namespace mxlite::native

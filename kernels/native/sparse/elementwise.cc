// Applies the dense row loops to the values that sparse arrays store.
#include <bit>
#include <cmath>

#include "mxlite/rounding.h"
#include "native/rows.h"
#include "native/sparse/support.h"

namespace mxlite::native {
namespace {

// Zero in either dtype.
constexpr double kZero = 0;

template <class T>
bool HasNonzero(const void* values, int64_t count) {
  int found = 0;
  for (int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, Bytes(values) + i * sizeof(T), sizeof(T));
    found |= value != 0;
  }
  return found;
}

// The result has the indices of the first input. The function's further operands are the run-time
// arguments, or a dense array, which is read where the first input has an entry. If they take zero
// to something else, as in `x / 0`, the result stores every element.
class MapKernel final : public Kernel {
 public:
  MapKernel(const SparseShape& shape, RowLoop loop, int arguments, const Dims& strides, int threads)
      : shape_(shape), loop_(loop), arguments_(arguments), strides_(strides), threads_(threads) {}

  void Run(Inputs inputs, Outputs, const Context& context) const override {
    const double wide[] = {arguments_ > 0 ? context.arguments[0].real : 0,
                           arguments_ > 1 ? context.arguments[1].real : 0};
    const float narrow[] = {static_cast<float>(wide[0]), static_cast<float>(wide[1])};
    const std::byte* scalars = shape_.dtype == DType::kFloat32 ? Bytes(narrow) : Bytes(wide);
    SparseInput in(inputs[0], shape_.offsets());
    Intermediate whole;
    if (!KeepsZero(scalars, inputs)) {
      StoreAll(in, whole.context());
      in = {whole.data(), shape_.offsets()};
    }
    const int64_t count = in.count(), bytes = shape_.entry_bytes();
    const SparseOutput out = AllocateSparse(context, 0, shape_.offsets(), count, bytes);
    std::copy_n(in.indptr(), shape_.offsets(), out.indptr());
    const int threads = ThreadsFor(count * (bytes + 8), kBytesPerThread, threads_);
    ParallelRanges(count, threads, [&](int64_t begin, int64_t end, int) {
      if (begin == end) return;
      std::copy(in.indices() + begin, in.indices() + end, out.indices() + begin);
      std::byte* to = out.data<std::byte>() + begin * bytes;
      const void* from[] = {in.data<std::byte>() + begin * bytes, scalars,
                            scalars + shape_.item_bytes()};
      RowInputs operands{from, 1u + arguments_, (2u << arguments_) - 2};
      if (!strides_.empty()) {
        Gather(in, Bytes(inputs[1]), begin, end, out.data<std::byte>());
        from[1] = to, operands.size = 2;
      }
      loop_(to, operands, (end - begin) * bytes / shape_.item_bytes());
    });
  }

 private:
  int64_t DenseSize() const {
    if (shape_.stype == Stype::kRowSparse) return shape_.rows * shape_.columns;
    return (strides_[0] ? shape_.rows : 1) * (strides_[1] ? shape_.columns : 1);
  }

  bool KeepsZero(const std::byte* scalars, Inputs inputs) const {
    constexpr int64_t kPiece = 1024;
    const int64_t bytes = shape_.item_bytes();
    const int64_t size = strides_.empty() ? 1 : DenseSize();
    double results[kPiece];
    for (int64_t done = 0; done < size && shape_.rows && shape_.columns; done += kPiece) {
      const int64_t count = std::min(kPiece, size - done);
      const void* from[] = {&kZero, scalars, scalars + bytes};
      RowInputs operands{from, 1u + arguments_, (2u << arguments_) - 2};
      if (!strides_.empty()) from[1] = Bytes(inputs[1]) + done * bytes, operands = {from, 2, 1};
      loop_(results, operands, count);
      if (bytes == 4 ? HasNonzero<float>(results, count) : HasNonzero<double>(results, count)) {
        return false;
      }
    }
    return true;
  }

  void StoreAll(const SparseInput& in, const Context& context) const {
    const int64_t rows = shape_.rows, across = shape_.stype == Stype::kCsr ? shape_.columns : 0;
    const SparseOutput out = AllocateSparse(context, 0, shape_.offsets(),
                                            across ? rows * across : rows, shape_.entry_bytes());
    if (!across) CountUp(out.indices(), rows);
    for (int64_t row = 0; row < shape_.offsets(); ++row) {
      out.indptr()[row] = row * across;
      if (row < rows) CountUp(out.indices() + row * across, across);
    }
    Densify(shape_, in, out.data<std::byte>(), threads_);
  }

  void Gather(const SparseInput& in, const std::byte* dense, int64_t entry, int64_t end,
              std::byte* to) const {
    const int64_t *indices = in.indices(), *indptr = in.indptr(), bytes = shape_.entry_bytes();
    if (shape_.stype == Stype::kRowSparse) {
      for (; entry < end; ++entry) {
        std::memcpy(to + entry * bytes, dense + indices[entry] * bytes, bytes);
      }
      return;
    }
    const int64_t down = strides_[0], across = strides_[1];
    int64_t row = std::upper_bound(indptr, indptr + shape_.rows, entry) - indptr - 1;
    for (; entry < end; ++row) {
      for (const int64_t last = std::min(indptr[row + 1], end); entry < last; ++entry) {
        CopyItem(to, entry, dense, row * down + indices[entry] * across, bytes);
      }
    }
  }

  SparseShape shape_;
  RowLoop loop_;
  int arguments_;
  Dims strides_;
  int threads_;
};

// Two arrays, cut into segments that merge independently: rows for csr, and otherwise runs of rows.
class Merger {
 public:
  Merger(const SparseShape& shape, RowLoop loop, SparseInput left, SparseInput right)
      : shape_(shape), loop_(loop), sides_{left, right}, starts_{left.indptr(), right.indptr()} {
    if (shape.stype == Stype::kRowSparse) CutIntoRuns();
  }

  SparseOutput Run(const Context& context, int threads) const {
    const int64_t count = sides_[0].count() + sides_[1].count(), bytes = shape_.entry_bytes();
    threads = ThreadsFor(count * (bytes + 64), kBytesPerThread, threads);
    const Temporary<int64_t> room(segments_ + 1);
    int64_t* offsets = room.data();
    ParallelRanges(segments_, threads, [&](int64_t begin, int64_t end, int) {
      for (int64_t segment = begin; segment < end; ++segment) {
        int64_t size = 0;
        Walk(segment, [&](int64_t, const std::byte*, const std::byte*) { ++size; });
        offsets[segment + 1] = size;
      }
    });
    offsets[0] = 0;
    for (int64_t segment = 0; segment < segments_; ++segment) {
      offsets[segment + 1] += offsets[segment];
    }
    const SparseOutput out =
        AllocateSparse(context, 0, shape_.offsets(), offsets[segments_], bytes);
    std::copy_n(offsets, shape_.offsets(), out.indptr());
    ParallelRanges(segments_, threads, [&](int64_t begin, int64_t end, int) {
      int64_t* indices = out.indices() + offsets[begin];
      std::byte* values = out.data<std::byte>() + offsets[begin] * bytes;
      bytes == shape_.item_bytes() ? MergeItems(begin, end, indices, values)
                                   : MergeRows(begin, end, indices, values);
    });
    return out;
  }

 private:
  static constexpr int64_t kRunLength = 64, kBatch = 512;

  void CutIntoRuns() {
    const SparseInput& longer = sides_[sides_[1].count() > sides_[0].count()];
    segments_ = DivideUp(longer.count(), kRunLength);
    cuts_ = Temporary<int64_t>(2 * (segments_ + 1));
    for (int side = 0; side < 2; ++side) {
      const int64_t *first = sides_[side].indices(), *last = first + sides_[side].count();
      int64_t* starts = cuts_.data() + side * (segments_ + 1);
      starts[0] = 0, starts[segments_] = last - first;
      for (int64_t run = 1; run < segments_; ++run) {
        starts[run] = std::lower_bound(first, last, longer.indices()[run * kRunLength]) - first;
      }
      starts_[side] = starts;
    }
  }

  // Calls `visit(index, left values, right values)` in order. An absent side's are `&kZero`.
  template <class Visit>
  void Walk(int64_t segment, Visit visit) const {
    const int64_t *ours = sides_[0].indices(), *theirs = sides_[1].indices();
    const std::byte *left = sides_[0].data<std::byte>(), *right = sides_[1].data<std::byte>();
    const std::byte* zero = Bytes(&kZero);
    const int64_t a_end = starts_[0][segment + 1], b_end = starts_[1][segment + 1];
    const int64_t bytes = shape_.entry_bytes();
    int64_t a = starts_[0][segment], b = starts_[1][segment];
    while (a < a_end && b < b_end) {
      const bool has_a = ours[a] <= theirs[b], has_b = theirs[b] <= ours[a];
      // Choosing by subscript keeps the compiler from branching on random indices.
      const std::byte *lefts[] = {zero, left + a * bytes}, *rights[] = {zero, right + b * bytes};
      visit(std::min(ours[a], theirs[b]), lefts[has_a], rights[has_b]);
      a += has_a, b += has_b;
    }
    for (; a < a_end; ++a) visit(ours[a], left + a * bytes, zero);
    for (; b < b_end; ++b) visit(theirs[b], zero, right + b * bytes);
  }

  // Single values are lined up in batches, which are worth a call of the loop.
  void MergeItems(int64_t begin, int64_t end, int64_t* indices, std::byte* to) const {
    double lefts[kBatch], rights[kBatch];
    const void* const batches[] = {lefts, rights};
    const int64_t bytes = shape_.item_bytes();
    int64_t size = 0;
    for (int64_t segment = begin; segment < end; ++segment) {
      Walk(segment, [&](int64_t index, const std::byte* left, const std::byte* right) {
        *indices++ = index;
        CopyItem(lefts, size, left, 0, bytes);
        CopyItem(rights, size, right, 0, bytes);
        if (++size < kBatch) return;
        loop_(to, {batches, 2, 0}, std::exchange(size, 0));
        to += kBatch * bytes;
      });
    }
    if (size) loop_(to, {batches, 2, 0}, size);
  }

  void MergeRows(int64_t begin, int64_t end, int64_t* indices, std::byte* to) const {
    for (int64_t segment = begin; segment < end; ++segment) {
      Walk(segment, [&](int64_t index, const void* left, const void* right) {
        const void* const rows[] = {left, right};
        *indices++ = index;
        loop_(to, {rows, 2, (left == &kZero) + 2u * (right == &kZero)}, shape_.columns);
        to += shape_.row_bytes();
      });
    }
  }

  SparseShape shape_;
  RowLoop loop_;
  SparseInput sides_[2];
  const int64_t* starts_[2];
  int64_t segments_ = shape_.rows;
  Temporary<int64_t> cuts_;
};

class MergeKernel final : public Kernel {
 public:
  MergeKernel(const SparseShape& shape, RowLoop loop, int threads)
      : shape_(shape), loop_(loop), threads_(threads) {}

  void Run(Inputs inputs, Outputs, const Context& context) const override {
    Intermediate sums[2];
    const void* left = inputs[0];
    for (size_t next = 1; next < inputs.size(); ++next) {
      const Merger merger(shape_, loop_, {left, shape_.offsets()},
                          {inputs[next], shape_.offsets()});
      if (next + 1 == inputs.size()) {
        const SparseOutput out = merger.Run(context, threads_);
        if (next == 1) return;
        return shape_.dtype == DType::kFloat32 ? Mend<float>(inputs, out)
                                               : Mend<double>(inputs, out);
      }
      merger.Run(sums[next % 2].context(), threads_);
      left = sums[next % 2].data();
    }
  }

 private:
  // Only a sum of row_sparse arrays has over two inputs. Where it is not finite, this adds the
  // terms again, scaled so that no partial sum can overflow.
  template <class T>
  void Mend(Inputs inputs, const SparseOutput& out) const {
    const T scale = std::bit_ceil(inputs.size());
    const int64_t columns = shape_.columns, size = out.count() * columns;
    T* sums = out.template data<T>();
    int is_any_lost = 0;
    for (int64_t at = 0; at < size; ++at) is_any_lost |= sums[at] * 0 != 0;
    for (int64_t at = 0; is_any_lost && at < size; ++at) {
      if (std::isfinite(sums[at])) continue;
      const int64_t row = out.indices()[at / columns];
      T scaled = 0;
      for (const void* input : inputs) {
        const SparseInput term{input, 0};
        const int64_t *rows = term.indices(), count = term.count();
        const int64_t place = std::lower_bound(rows, rows + count, row) - rows;
        if (place < count && rows[place] == row) {
          scaled += term.template data<T>()[place * columns + at % columns] / scale;
        }
      }
      sums[at] = scaled * scale;
    }
  }

  SparseShape shape_;
  RowLoop loop_;
  int threads_;
};

RowLoop FindLoop(const std::string& function, DType dtype) {
  return ActiveTable<FunctionLoops>().find(function.c_str(), dtype);
}

}  // namespace

Ref<Kernel> MakeSparseMap(const std::string& function, const SparseShape& shape, int arguments,
                          const Dims& strides, int threads) {
  return Make<MapKernel>(shape, FindLoop(function, shape.dtype), arguments, strides, threads);
}

Ref<Kernel> MakeSparseMerge(const std::string& function, const SparseShape& shape, int threads) {
  return Make<MergeKernel>(shape, FindLoop(function, shape.dtype), threads);
}

}  // namespace mxlite::native

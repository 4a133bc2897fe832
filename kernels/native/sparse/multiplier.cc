// Only the operands decide the order of a sum, so it does not depend on the number of threads.
#include "native/sparse/multiplier.h"

#include <bit>

#include "mxlite/rounding.h"
#include "native/sparse/long_sums.h"

namespace mxlite::native {
namespace {

// Work is counted in the entries of a product with one column, which take about 1 ns each.
constexpr int64_t kWorkPerThread = 8192;
constexpr int kTasksPerThread = 4;
constexpr int64_t kSamplesPerThread = 64;
constexpr int64_t kMostBlocks = 64, kSumsPerTask = 4096;

// The first row of part `part`, when each of `parts` has as many entries and rows as the next.
int64_t FirstRow(const CsrView& matrix, int64_t part, int64_t parts) {
  const int64_t before = (matrix.count() + matrix.rows) * part / parts;
  int64_t low = 0, high = matrix.rows;
  while (low < high) {
    const int64_t row = (low + high) / 2;
    matrix.indptr[row] + row < before ? low = row + 1 : high = row;
  }
  return low;
}

// Splits the columns so that the shares have about equally many entries. Real features are skewed.
std::vector<int64_t> ColumnBounds(const CsrView& matrix, int shares) {
  std::vector<int64_t> samples(kSamplesPerThread * shares), bounds(shares + 1, matrix.columns);
  const int64_t count = matrix.count();
  for (uint64_t index = 0; index < samples.size(); ++index) {
    // Multiples of the golden ratio do not fall in step with the rows' length.
    const int64_t entry = static_cast<uint32_t>(index * 2654435769u) * 0x1p-32 * count;
    samples[index] = count ? matrix.indices[entry] : matrix.columns * index / samples.size();
  }
  std::sort(samples.begin(), samples.end());
  bounds[0] = 0;
  for (int share = 1; share < shares; ++share) bounds[share] = samples[share * kSamplesPerThread];
  return bounds;
}

// How many blocks of rows get sums of their own, each of which has to be cleared and added up.
int64_t CountBlocks(const CsrView& matrix) {
  const int64_t count = matrix.count(), least = count >= matrix.columns / 2 ? 2 : 1;
  const int64_t blocks = std::clamp(count / matrix.columns / 8, least, kMostBlocks);
  return std::bit_floor<uint64_t>(std::clamp<int64_t>(count / kWorkPerThread, 1, blocks));
}

template <class T>
bool HasTerm(T sum) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  return std::bit_cast<Bits>(sum) != std::bit_cast<Bits>(-T{0});
}

}  // namespace

Multiplier::Multiplier(DType dtype, int threads)
    : plain_(ActiveTable<CsrProductLoops>().plain[dtype == DType::kFloat64]),
      transposed_(ActiveTable<CsrProductLoops>().transposed[dtype == DType::kFloat64]),
      add_terms_(ActiveTable<CsrProductLoops>().add_terms[dtype == DType::kFloat64]),
      item_bytes_(SizeOf(dtype)),
      threads_(threads) {}

int Multiplier::ThreadsOf(const CsrProduct& product, int64_t result_rows) const {
  const int64_t row_bytes = product.width * item_bytes_;
  const int64_t work = product.matrix.count() * (1 + row_bytes / 64) + product.matrix.rows;
  return ThreadsFor(work + result_rows * row_bytes / 32, kWorkPerThread, threads_);
}

void Multiplier::Plain(const CsrProduct& product) const {
  const int threads = ThreadsOf(product, product.matrix.rows);
  const int tasks = threads > 1 ? threads * kTasksPerThread : 1;
  ParallelTasks(tasks, threads, [&](int64_t task, int) {
    const int64_t begin = FirstRow(product.matrix, task, tasks);
    const int64_t end = FirstRow(product.matrix, task + 1, tasks);
    plain_(product, begin, end);
    if (item_bytes_ == 4) RedoLongRows(product, begin, end);
  });
}

void Multiplier::Transposed(const CsrProduct& product) const {
  if (product.matrix.columns == 0) return;
  if (product.width == 1) {
    return item_bytes_ == 4 ? TransposedTimesVector(product, 0.0f)
                            : TransposedTimesVector(product, 0.0);
  }
  const auto run = [&](int64_t begin, int64_t end) {
    if (begin < end) transposed_(product, begin, end);
  };
  const int threads = ThreadsOf(product, product.matrix.columns);
  if (threads == 1) {
    run(0, product.matrix.columns);
  } else {
    const std::vector<int64_t> bounds = ColumnBounds(product.matrix, threads);
    ParallelShares(threads, [&](int share) { run(bounds[share], bounds[share + 1]); });
  }
  if (item_bytes_ == 4) RedoLongColumns(product, 1);
}

void Multiplier::TransposedToRows(CsrProduct product, const Context& context) const {
  CsrView& matrix = product.matrix;
  if (product.width == 1 && matrix.columns <= 8 * matrix.count()) {
    return item_bytes_ == 4 ? VectorToRows<float>(product, context)
                            : VectorToRows<double>(product, context);
  }
  const Numbering rows(matrix.indices, matrix.count(), matrix.columns);
  const SparseOutput out = AllocateSparse(context, 0, 0, rows.size(), product.width * item_bytes_);
  std::copy_n(rows.distinct(), rows.size(), out.indices());
  matrix.columns = rows.size(), matrix.indices = rows.numbers();
  product.out = out.data<std::byte>();
  Transposed(product);
}

// With one column, finding a thread's columns in each row would cost as much as the sums. So
// threads take blocks of rows instead. Each sum begins at `start`, which is a zero of either sign.
template <class T>
void Multiplier::TransposedTimesVector(const CsrProduct& product, T start) const {
  const CsrView& matrix = product.matrix;
  const int64_t blocks = CountBlocks(matrix), pitch = RoundUp(matrix.columns, 16);
  const Temporary<T> others((blocks - 1) * pitch);
  T* out = static_cast<T*>(product.out);
  ParallelTasks(blocks, std::min<int64_t>(blocks, threads_), [&](int64_t block, int) {
    T* sums = block ? others.data() + (block - 1) * pitch : out;
    std::fill_n(sums, matrix.columns, start);
    add_terms_({matrix, product.other, 1, sums}, FirstRow(matrix, block, blocks),
               FirstRow(matrix, block + 1, blocks));
  });
  const int threads = ThreadsFor((blocks - 1) * pitch * sizeof(T), kBytesPerThread, threads_);
  ParallelRanges(matrix.columns, threads, [&](int64_t begin, int64_t end, int) {
    for (int64_t block = 1; block < blocks; ++block) {
      const T* sums = others.data() + (block - 1) * pitch;
      for (int64_t column = begin; column < end; ++column) out[column] += sums[column];
    }
  });
  if (item_bytes_ == 4) RedoLongColumns(product, blocks);
}

// Numbering the rows first would take as long as this product does. So all sums begin at -0, and
// those that are something else afterwards are stored.
template <class T>
void Multiplier::VectorToRows(CsrProduct product, const Context& context) const {
  const int64_t rows = product.matrix.columns, tasks = DivideUp(rows, kSumsPerTask);
  const Temporary<T> room(rows);
  const Temporary<int64_t> counts(tasks + 1);
  const T* sums = static_cast<T*>(product.out = room.data());
  TransposedTimesVector(product, -T{0});
  int64_t* offsets = counts.data();
  const int threads = ThreadsFor(rows, kWorkPerThread, threads_);
  ParallelTasks(tasks, threads, [&](int64_t task, int) {
    int32_t count = 0;
    const int64_t end = std::min((task + 1) * kSumsPerTask, rows);
    for (int64_t row = task * kSumsPerTask; row < end; ++row) count += HasTerm(sums[row]);
    offsets[task + 1] = count;
  });
  offsets[0] = 0;
  for (int64_t task = 0; task < tasks; ++task) offsets[task + 1] += offsets[task];
  const SparseOutput out = AllocateSparse(context, 0, 0, offsets[tasks], sizeof(T));
  ParallelTasks(tasks, threads, [&](int64_t task, int) {
    int64_t *indices = out.indices(), row = task * kSumsPerTask;
    T* values = out.data<T>();
    for (int64_t kept = offsets[task], end = offsets[task + 1]; kept < end; ++row) {
      const T sum = sums[row];
      indices[kept] = row, values[kept] = sum;
      kept += HasTerm(sum);
    }
  });
}

}  // namespace mxlite::native

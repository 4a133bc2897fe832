// Finds the long sums of a product with a csr matrix, and adds their terms in float64.
#include "native/sparse/long_sums.h"

#include <algorithm>
#include <vector>

namespace mxlite::native {
namespace {

// Counting every column's entries would take as long as a product with a vector does.
constexpr int64_t kEntriesPerSample = 256;

void AddTerms(const CsrProduct& product, int64_t entry, int64_t source, double* sums) {
  const double value = static_cast<const float*>(product.matrix.values)[entry];
  const float* from = static_cast<const float*>(product.other) + source * product.width;
  for (int64_t i = 0; i < product.width; ++i) sums[i] += value * from[i];
}

void StoreRow(const CsrProduct& product, int64_t row, const double* sums) {
  std::copy_n(sums, product.width, static_cast<float*>(product.out) + row * product.width);
}

// The columns that, by a sample, have more than `most` entries.
std::vector<int64_t> LongColumns(const CsrView& matrix, int64_t most) {
  std::vector<int64_t> samples(matrix.count() / kEntriesPerSample), found;
  for (uint64_t index = 0; index < samples.size(); ++index) {
    // Multiples of the golden ratio do not fall in step with the rows' length.
    const int64_t within = static_cast<uint32_t>(index * 2654435769u) * 0x1p-32 * kEntriesPerSample;
    samples[index] = matrix.indices[index * kEntriesPerSample + within];
  }
  std::vector<int32_t> counts(matrix.columns);
  for (int64_t column : samples) {
    if (++counts[column] == most / kEntriesPerSample) found.push_back(column);
  }
  return found;
}

}  // namespace

void RedoLongRows(const CsrProduct& product, int64_t begin, int64_t end) {
  const CsrView& matrix = product.matrix;
  if (matrix.columns <= kMostTerms) return;
  for (int64_t row = begin; row < end; ++row) {
    if (matrix.indptr[row + 1] - matrix.indptr[row] <= kMostTerms) continue;
    std::vector<double> sums(product.width);
    for (int64_t entry = matrix.indptr[row]; entry < matrix.indptr[row + 1]; ++entry) {
      AddTerms(product, entry, matrix.indices[entry], sums.data());
    }
    StoreRow(product, row, sums.data());
  }
}

void RedoLongColumns(const CsrProduct& product, int64_t parts) {
  const CsrView& matrix = product.matrix;
  if (matrix.rows <= kMostTerms) return;
  // The parts have equally many entries, so a column's are about evenly shared among them.
  const std::vector<int64_t> columns = LongColumns(matrix, kMostTerms * parts);
  if (columns.empty()) return;
  std::vector<double> sums(columns.size() * product.width);
  std::vector<double*> sums_of(matrix.columns);
  for (size_t i = 0; i < columns.size(); ++i) sums_of[columns[i]] = sums.data() + i * product.width;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t entry = matrix.indptr[row]; entry < matrix.indptr[row + 1]; ++entry) {
      if (double* to = sums_of[matrix.indices[entry]]) AddTerms(product, entry, row, to);
    }
  }
  for (int64_t column : columns) StoreRow(product, column, sums_of[column]);
}

}  // namespace mxlite::native

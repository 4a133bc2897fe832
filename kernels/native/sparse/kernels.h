// The kernels for csr and row_sparse arrays of float32 and float64.
//
// How much work a call is depends on its values, so each run decides how many of `threads` to use.
// No result depends on that number.
#pragma once

#include <string>
#include <vector>

#include "mxlite/dtype.h"
#include "mxlite/kernel.h"
#include "mxlite/shape.h"

namespace mxlite::native {

enum class Stype { kDefault, kCsr, kRowSparse };

// What a kernel knows of its main array. All axes after the first count as `columns`.
struct SparseShape {
  int64_t item_bytes() const { return SizeOf(dtype); }
  int64_t row_bytes() const { return columns * item_bytes(); }
  // The length of `indptr`.
  int64_t offsets() const { return stype == Stype::kCsr ? rows + 1 : 0; }
  // Of the values that go with one index.
  int64_t entry_bytes() const { return stype == Stype::kCsr ? item_bytes() : row_bytes(); }

  Stype stype;
  DType dtype;
  int64_t rows, columns;
};

// A csr matrix, or its transpose, times a matrix of `width` columns. Those are the kernel's inputs.
struct SparseProduct {
  SparseShape matrix;
  bool transposes_matrix;
  int64_t width;
  Stype other;  // Dense or row_sparse.
  bool transposes_other;
  // Only a transposed matrix gives a sparse result: row_sparse, or csr if that is transposed too.
  Stype result;
  bool transposes_result;
};

Ref<Kernel> MakeSparseProduct(const SparseProduct& product, int threads);

// From a row_sparse `table` and `count` indices, which are clipped, to those rows.
Ref<Kernel> MakeSparseLookup(const SparseShape& table, int64_t count, DType index, int threads);
// From `count` rows and their indices to the row_sparse `table` of their sums.
Ref<Kernel> MakeSparseLookupGradient(const SparseShape& table, int64_t count, DType index,
                                     int threads);

// The update operator `name` with a row_sparse `grad`. `stypes` are the weight's and the states'.
// Null if it has no loop.
Ref<Kernel> MakeSparseUpdate(const std::string& name, const SparseShape& grad,
                             const std::vector<Stype>& stypes, bool is_lazy, int threads);

// From `source` to the storage type `target`. They are equal, or one is dense.
Ref<Kernel> MakeSparseConversion(const SparseShape& source, Stype target, int threads);

// The row loop `function` of the stored values and up to two run-time `arguments`. With `strides`
// the other operand is a dense input: a row_sparse array's equal, or broadcast to a csr matrix.
Ref<Kernel> MakeSparseMap(const std::string& function, const SparseShape& shape, int arguments,
                          const Dims& strides, int threads);
// Folds two or more arrays with a binary `function`. The result stores what any of them does.
Ref<Kernel> MakeSparseMerge(const std::string& function, const SparseShape& shape, int threads);

struct SparseSum {
  SparseShape data;
  Stype result;   // It may be row_sparse if the data is, and the rows are kept.
  int kept_axis;  // 0, 1, or -1 for neither.
  int power;      // Of the magnitudes. With 0 the values are summed as they are.
  bool takes_root;
  int64_t divisor;
};

Ref<Kernel> MakeSparseSum(const SparseSum& sum, int threads);

}  // namespace mxlite::native

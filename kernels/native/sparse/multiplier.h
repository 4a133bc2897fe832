// Shares a product with a csr matrix among threads.
#pragma once

#include "native/sparse/product_loops.h"
#include "native/sparse/support.h"

namespace mxlite::native {

class Multiplier {
 public:
  Multiplier(DType dtype, int threads);

  void Plain(const CsrProduct& product) const;
  void Transposed(const CsrProduct& product) const;
  // Makes the first output a row_sparse array of the rows that have a term. `out` is not read.
  void TransposedToRows(CsrProduct product, const Context& context) const;

 private:
  int ThreadsOf(const CsrProduct& product, int64_t result_rows) const;
  template <class T>
  void TransposedTimesVector(const CsrProduct& product, T start) const;
  template <class T>
  void VectorToRows(CsrProduct product, const Context& context) const;

  CsrProductLoop plain_, transposed_, add_terms_;
  int64_t item_bytes_;
  int threads_;
};

}  // namespace mxlite::native

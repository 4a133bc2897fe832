// The encodings of sparse arrays, for kernels. mxlite/_runtime/sparse.py describes them.
#pragma once

#include "mxlite/kernel.h"
#include "mxlite/rounding.h"

namespace mxlite {

// A view of an encoded buffer. One that a kernel is given is canonical.
template <class Byte>
class SparseParts {
 public:
  template <class T>
  using Pointer = std::conditional_t<std::is_const_v<Byte>, const T*, T*>;

  // `offsets` is rows + 1 for csr, and 0 for row_sparse.
  SparseParts(Pointer<void> buffer, int64_t offsets)
      : words_(static_cast<Pointer<int64_t>>(buffer)), offsets_(offsets) {}

  // Where the values begin, in a buffer that has `count` indices.
  static int64_t HeadBytes(int64_t offsets, int64_t count) {
    return WholeLines((1 + offsets + count) * sizeof(int64_t));
  }

  // Of stored elements for csr, and of stored rows for row_sparse.
  int64_t count() const { return words_[0]; }
  Pointer<int64_t> indptr() const { return words_ + 1; }
  Pointer<int64_t> indices() const { return words_ + 1 + offsets_; }
  template <class T>
  Pointer<T> data() const {
    return reinterpret_cast<Pointer<T>>(words_ + HeadBytes(offsets_, count()) / 8);
  }

 private:
  Pointer<int64_t> words_;
  int64_t offsets_;
};

using SparseInput = SparseParts<const std::byte>;
using SparseOutput = SparseParts<std::byte>;

// Gives an output room for `count` indices, with `entry_bytes` of values each.
inline SparseOutput AllocateSparse(const Context& context, int output, int64_t offsets,
                                   int64_t count, int64_t entry_bytes) {
  void* buffer =
      context.Allocate(output, SparseOutput::HeadBytes(offsets, count) + count * entry_bytes);
  *static_cast<int64_t*>(buffer) = count;
  return {buffer, offsets};
}

}  // namespace mxlite

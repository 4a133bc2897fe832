// Small things that the kernels of this folder share.
#pragma once

#include <cstring>

#include "mxlite/parallel.h"
#include "native/sparse/kernels.h"
#include "native/sparse/parts.h"

namespace mxlite::native {

// The bytes of plain copying that are worth a thread, as in
// mxlite/_backends/native/pointwise/sweep.py.
inline constexpr int64_t kBytesPerThread = 128 << 10;

inline const std::byte* Bytes(const void* data) { return static_cast<const std::byte*>(data); }
inline std::byte* Bytes(void* data) { return static_cast<std::byte*>(data); }

// Uninitialised memory of a size that depends on values, so that a kernel cannot ask for it ahead.
template <class T>
class Temporary {
 public:
  Temporary() = default;
  explicit Temporary(int64_t count) : buffer_(Buffer::AllocateEncoded(count * sizeof(T))) {}

  T* data() const { return reinterpret_cast<T*>(buffer_->data()); }

 private:
  Ref<Buffer> buffer_;
};

// A sparse result that a kernel makes for its own use.
class Intermediate {
 public:
  Context context() const { return {nullptr, nullptr, {}, results_}; }
  const void* data() const { return buffer_->data(); }

 private:
  Ref<Buffer> buffer_;
  Ref<Buffer>* const results_[1] = {&buffer_};
};

// Copies one float32 or float64 between arrays.
inline void CopyItem(void* to, int64_t to_index, const void* from, int64_t from_index,
                     int64_t item_bytes) {
  if (item_bytes == 4) {
    std::memcpy(Bytes(to) + to_index * 4, Bytes(from) + from_index * 4, 4);
  } else {
    std::memcpy(Bytes(to) + to_index * 8, Bytes(from) + from_index * 8, 8);
  }
}

inline void CountUp(int64_t* numbers, int64_t count) {
  for (int64_t number = 0; number < count; ++number) numbers[number] = number;
}

// Where a row_sparse array of `rows` rows keeps `row`, or -1.
inline int64_t FindRow(const SparseInput& array, int64_t rows, int64_t row) {
  if (array.count() == rows) return row;
  const int64_t *first = array.indices(), *last = first + array.count();
  const int64_t* found = std::lower_bound(first, last, row);
  return found != last && *found == row ? found - first : -1;
}

// Writes all elements of a sparse array.
void Densify(const SparseShape& shape, const SparseInput& array, void* to, int threads);

// Numbers the distinct values among `count` keys below `extent`, in ascending order. Its time
// follows `count`, however large `extent` is.
class Numbering {
 public:
  Numbering(const int64_t* keys, int64_t count, int64_t extent);

  int64_t size() const { return size_; }
  const int64_t* distinct() const { return distinct_.data(); }
  // The number of each key. It may be `keys` itself.
  const int64_t* numbers() const { return numbers_; }

 private:
  void ByTable(const int64_t* keys, int64_t count, int64_t extent);
  void BySorting(const int64_t* keys, int64_t count, int64_t extent);

  int64_t size_ = 0;
  Temporary<int64_t> distinct_, own_numbers_;
  const int64_t* numbers_;
};

}  // namespace mxlite::native

// Small things that the kernels of this folder share.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "mxlite/rounding.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace mxlite::native {

struct Range {
  int64_t size() const { return end - begin; }
  // One of `count` parts that are as equal as can be.
  Range Part(int64_t index, int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }

  int64_t begin, end;
};

// Nested loops that one index runs through: the extent and stride of each, outermost first.
using Pieces = std::vector<std::pair<int64_t, int64_t>>;

inline int64_t Count(const Pieces& pieces) {
  int64_t count = 1;
  for (const auto& [extent, stride] : pieces) count *= extent;
  return count;
}

inline int64_t OffsetOf(const Pieces& pieces, int64_t index) {
  int64_t offset = 0;
  for (size_t piece = pieces.size(); index != 0 && piece-- > 0;) {
    const auto& [extent, stride] = pieces[piece];
    offset += index % extent * stride;
    index /= extent;
  }
  return offset;
}

// As integers, since the two may lie in different arrays.
inline int64_t WordsBetween(const float* from, const float* to) {
  return (reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from)) /
         int64_t{sizeof(float)};
}

// Lays out a kernel's scratch memory, in floats, with each part starting on a cache line.
class ScratchLayout {
 public:
  int64_t Reserve(int64_t floats) { return std::exchange(size_, size_ + RoundUp(floats, 16)); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * static_cast<int64_t>(sizeof(float)); }

 private:
  int64_t size_ = 0;
};

// Which part of the work a thread has prepared in its scratch, on a cache line of its own.
struct alignas(64) Held {
  int64_t index = -1;
};

// While it lives, this thread takes subnormal numbers as zero. Some x86 processors are a hundred
// times slower on them, and trained weights do decay that far.
class SubnormalsAsZero {
#if defined(__x86_64__)
 public:
  explicit SubnormalsAsZero(bool enabled = true) : enabled_(enabled) {
    if (enabled_) _mm_setcsr((saved_ = _mm_getcsr()) | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
  }
  ~SubnormalsAsZero() {
    if (enabled_) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;
  bool enabled_;
  unsigned saved_ = 0;
#else
 public:
  explicit SubnormalsAsZero(bool = true) {}
#endif
};

}  // namespace mxlite::native

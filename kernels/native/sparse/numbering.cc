// Finds the rows that a row_sparse result stores.
#include <bit>

#include "native/sparse/support.h"

namespace mxlite::native {
namespace {

// A table costs about 1 ns for each possible key, and sorting 8 for each given one (Zen 3).
constexpr int64_t kLongestTablePerKey = 8;
constexpr int kMostDigitBits = 11;

struct Entry {
  int64_t key, position;
};

}  // namespace

Numbering::Numbering(const int64_t* keys, int64_t count, int64_t extent)
    : distinct_(std::min(count, extent) + 1), numbers_(keys) {
  if (extent <= kLongestTablePerKey * count) {
    ByTable(keys, count, extent);
  } else {
    BySorting(keys, count, extent);
  }
}

void Numbering::ByTable(const int64_t* keys, int64_t count, int64_t extent) {
  const Temporary<bool> marks(extent);
  bool* is_seen = marks.data();
  int64_t* distinct = distinct_.data();
  std::memset(is_seen, 0, extent);
  for (int64_t begin = 0; begin < count; begin += extent + 256) {
    const int64_t end = std::min(begin + extent + 256, count);
    for (int64_t i = begin; i < end; ++i) is_seen[keys[i]] = true;
    if (!std::memchr(is_seen, 0, extent)) return CountUp(distinct, size_ = extent);
  }
  const Temporary<int64_t> table(extent);
  int64_t *number_of = table.data(), size = 0;
  for (int64_t key = 0; key < extent; ++key) {
    number_of[key] = size;
    distinct[size] = key;
    size += is_seen[key];
  }
  own_numbers_ = Temporary<int64_t>(count);
  int64_t* numbers = own_numbers_.data();
  for (int64_t i = 0; i < count; ++i) numbers[i] = number_of[keys[i]];
  size_ = size, numbers_ = numbers;
}

// A radix sort, with no more buckets than keys.
void Numbering::BySorting(const int64_t* keys, int64_t count, int64_t extent) {
  const Temporary<Entry> entries(2 * count);
  Entry *from = entries.data(), *to = from + count;
  for (int64_t i = 0; i < count; ++i) from[i] = {keys[i], i};
  const int key_bits = std::bit_width<uint64_t>(extent - 1);
  const int bits = std::clamp<int>(std::bit_width<uint64_t>(count), 4, kMostDigitBits);
  const int64_t mask = (1 << bits) - 1;
  for (int shift = 0; shift < key_bits; shift += bits) {
    int64_t next[1 << kMostDigitBits];
    std::fill_n(next, mask + 1, 0);
    for (int64_t i = 0; i < count; ++i) ++next[from[i].key >> shift & mask];
    for (int64_t digit = 0, sum = 0; digit <= mask; ++digit) sum += std::exchange(next[digit], sum);
    for (int64_t i = 0; i < count; ++i) to[next[from[i].key >> shift & mask]++] = from[i];
    std::swap(from, to);
  }
  own_numbers_ = Temporary<int64_t>(count);
  int64_t *numbers = own_numbers_.data(), *distinct = distinct_.data(), size = 0;
  for (int64_t i = 0; i < count; ++i) {
    size += i == 0 || from[i].key != from[i - 1].key;
    distinct[size - 1] = from[i].key;
    numbers[from[i].position] = size - 1;
  }
  size_ = size, numbers_ = numbers;
}

}  // namespace mxlite::native

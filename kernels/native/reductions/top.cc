// Chooses the greatest elements of a line in one pass. It keeps the best so far, and skips whole
// blocks in which nothing beats the worst of those.
#include <bit>
#include <cstring>
#include <functional>
#include <limits>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/numbers.h"
#include "native/reductions/ordered.h"

namespace mxlite::native {
namespace {

// So many elements take about 20 microseconds, if few are chosen.
constexpr int64_t kLongRun = 1 << 15;
// Up to so many chosen elements are kept in order as they come.
constexpr int64_t kMostInserted = 16;

// Sorts so many distinct entries by counting, for each, those that are greater.
constexpr int64_t kMostCounted = 12;

// Puts in falling order the places `first` to `last` of the distinct entries from `begin` to `end`,
// with all greater entries before them. Its loops have no branch that depends on a value, as the
// processor would guess half of those wrong.
template <class Entry>
void Arrange(Entry* begin, Entry* end, const Entry* first, const Entry* last, int depth = 64) {
  while (begin <= last && end > first) {
    const int64_t count = end - begin;
    if (count <= kMostCounted) {
      Entry given[kMostCounted];
      std::copy(begin, end, given);
      for (int64_t i = 0; i < count; ++i) {
        int64_t rank = 0;
        for (int64_t other = 0; other < count; ++other) rank += given[other] > given[i];
        begin[rank] = given[i];
      }
      return;
    }
    if (--depth == 0) return std::sort(begin, end, std::greater<>());  // The pivots were bad.
    const Entry a = begin[count / 4], b = begin[count / 2], c = end[-count / 4];
    const Entry pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    Entry* middle = begin;
    for (Entry* at = begin; at < end; ++at) {
      const Entry entry = *at;
      *at = *middle, *middle = entry;
      middle += entry > pivot;
    }
    Arrange(begin, middle, first, last, depth);
    begin = middle;
  }
}

template <class T>
class Chooser {
 public:
  using Key = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Place = std::make_unsigned_t<Key>;
  // A key above the complement of a position, so that the greater of two comes first.
  using Entry = std::conditional_t<sizeof(T) == 4, int64_t, __int128>;

  Chooser(int64_t extent, int64_t count, bool is_least)
      : extent_(extent), count_(count), flip_(is_least ? -1 : 0) {}

  // In entries.
  int64_t room() const { return count_ <= kMostInserted ? count_ : std::min(5 * count_, extent_); }

  static int64_t PositionOf(Entry entry) { return static_cast<Place>(~entry); }

  // Leaves the chosen entries at the start of `best`, in order.
  void Choose(const T* line, Entry* best) const {
    const int64_t count = count_, full = room();
    if (count <= kMostInserted) {
      const auto insert = [best](Entry entry, int64_t at) {
        for (; at > 0 && best[at - 1] < entry; --at) best[at] = best[at - 1];
        best[at] = entry;
      };
      for (int64_t i = 0; i < count; ++i) insert(EntryOf(line, i), i);
      return Scan(line, count, best[count - 1], [&](Entry entry) { insert(entry, count - 1); });
    }
    int64_t held = 0;
    const auto prune = [&] {
      Arrange(best, best + held, best + count - 1, best + count - 1);
      held = count;
    };
    for (; held < full; ++held) best[held] = EntryOf(line, held);
    if (held < extent_) prune();
    Scan(line, full, best[count - 1], [&](Entry entry) {
      best[held++] = entry;
      if (held == full) prune();
    });
    Arrange(best, best + held, best, best + count - 1);
  }

 private:
  typedef T Values __attribute__((vector_size(16)));
  static constexpr int64_t kInVector = sizeof(Values) / sizeof(T), kBlock = 4 * kInVector;

  Entry EntryOf(const T* line, int64_t position) const {
    const T value = line[position] + T{0};  // Both zeros are equal.
    Key key = std::bit_cast<Key>(value);
    if constexpr (std::is_floating_point_v<T>) {
      constexpr Key kGreatest = std::numeric_limits<Key>::max();
      key = value != value ? kGreatest : key ^ (key >> (8 * sizeof(Key) - 1) & kGreatest);
    }
    return static_cast<Entry>(key ^ flip_) << 8 * sizeof(Key) | static_cast<Place>(~position);
  }

  // Whether no element of a block can beat `limit`. NaN on either side may.
  bool IsBeaten(const T* block, T limit) const {
    Values v[4];
    std::memcpy(v, block, sizeof v);
    const auto lanes = flip_
                           ? (v[0] >= limit) & (v[1] >= limit) & (v[2] >= limit) & (v[3] >= limit)
                           : (v[0] <= limit) & (v[1] <= limit) & (v[2] <= limit) & (v[3] <= limit);
    uint64_t halves[2];
    std::memcpy(halves, &lanes, sizeof halves);
    return (halves[0] & halves[1]) == ~uint64_t{0};
  }

  // Offers `keep` each entry from `at` on that beats `worst`, which it may raise.
  void Scan(const T* line, int64_t at, const Entry& worst, const auto& keep) const {
    const int64_t extent = extent_;
    while (at < extent) {
      const T limit = line[PositionOf(worst)];
      while (at + kBlock <= extent && IsBeaten(line + at, limit)) at += kBlock;
      for (const int64_t end = std::min(at + kBlock, extent); at < end; ++at) {
        if (flip_ ? line[at] >= limit : line[at] <= limit) continue;
        if (const Entry entry = EntryOf(line, at); entry > worst) keep(entry);
      }
    }
  }

  int64_t extent_, count_;
  Key flip_;
};

// Each thread's scratch memory has its entries, and then room for a line that is not contiguous.
template <class T>
class TopKernel final : public Kernel {
 public:
  TopKernel(AroundAxis shape, int64_t count, bool is_least, Choice choice, DType index_dtype,
            int threads)
      : chooser_(shape.extent, count, is_least),
        shape_(shape),
        count_(count),
        choice_(choice),
        threads_(ThreadsFor(shape.outer * shape.inner, 1, threads)) {
    write_indices_ = WithNumberType(index_dtype, []<class I>(I) { return &WriteIndices<I>; });
    thread_bytes_ =
        WholeLines(chooser_.room() * sizeof(Entry) + (shape.inner > 1) * shape.extent * sizeof(T));
    scratch_bytes = threads_ * thread_bytes_;
    releases_gil = shape.outer * shape.inner * (shape.extent + 64 * count) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const int64_t extent = shape_.extent, inner = shape_.inner;
    ParallelRanges(shape_.outer * inner, threads_, [&](int64_t at, int64_t end, int thread) {
      auto* best = reinterpret_cast<Entry*>(context.scratch + thread * thread_bytes_);
      auto* spare = reinterpret_cast<T*>(best + chooser_.room());
      for (; at < end; ++at) {
        const int64_t outer = at / inner, column = at % inner;
        const int64_t whole = outer * extent * inner + column;
        const T* line = static_cast<const T*>(inputs[0]) + whole;
        if (inner > 1) {
          for (int64_t i = 0; i < extent; ++i) spare[i] = line[i * inner];
          line = spare;
        }
        chooser_.Choose(line, best);
        Write(line, best, whole, outer * count_ * inner + column, inputs, outputs);
      }
    });
  }

 private:
  using Entry = typename Chooser<T>::Entry;

  template <class Index>
  static void WriteIndices(const Entry* best, int64_t count, void* to, int64_t at, int64_t step) {
    for (int64_t i = 0; i < count; ++i) {
      static_cast<Index*>(to)[at + i * step] = static_cast<Index>(Chooser<T>::PositionOf(best[i]));
    }
  }

  // The line starts at `whole` in arrays like the data, and at `chosen` in those like the values.
  void Write(const T* line, const Entry* best, int64_t whole, int64_t chosen, Inputs inputs,
             Outputs outputs) const {
    const int64_t inner = shape_.inner;
    auto* to = static_cast<T*>(outputs[0]);
    if (choice_ == Choice::kMask || choice_ == Choice::kGradient) {
      for (int64_t i = 0; i < shape_.extent; ++i) to[whole + i * inner] = 0;
      for (int64_t i = 0; i < count_; ++i) {
        to[whole + Chooser<T>::PositionOf(best[i]) * inner] =
            choice_ == Choice::kMask ? 1 : static_cast<const T*>(inputs[1])[chosen + i * inner];
      }
      return;
    }
    if (choice_ != Choice::kValues) write_indices_(best, count_, outputs.back(), chosen, inner);
    if (choice_ == Choice::kIndices) return;
    for (int64_t i = 0; i < count_; ++i) {
      to[chosen + i * inner] = line[Chooser<T>::PositionOf(best[i])];
    }
  }

  Chooser<T> chooser_;
  AroundAxis shape_;
  int64_t count_, thread_bytes_;
  Choice choice_;
  int threads_;
  void (*write_indices_)(const Entry*, int64_t, void*, int64_t, int64_t);
};

}  // namespace

Ref<Kernel> MakeTopKernel(AroundAxis shape, int64_t count, bool is_least, Choice choice,
                          DType dtype, DType index_dtype, int threads) {
  return WithNumberType(dtype, [&]<class T>(T) -> Ref<Kernel> {
    return Make<TopKernel<T>>(shape, count, is_least, choice, index_dtype, threads);
  });
}

}  // namespace mxlite::native

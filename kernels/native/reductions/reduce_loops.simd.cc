// Folds and searches along the rows or columns of matrices.
#include "native/reductions/reduce_loops.h"

#include <limits>
#include <type_traits>
#include <utility>

#include "native/vector.h"

namespace mxlite::native {
namespace {

template <class T, int kCount>
using Lanes = Vector<T, kCount * sizeof(T)>;

MXLITE_INLINE int64_t Smaller(int64_t a, int64_t b) { return a < b ? a : b; }

template <class T>
using IndexFor = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T>
constexpr T kHighest =
    std::is_integral_v<T> ? std::numeric_limits<T>::max() : std::numeric_limits<T>::infinity();
template <class T>
constexpr T kLowest = std::is_integral_v<T> ? std::numeric_limits<T>::min() : -kHighest<T>;

// A fold maps each input to a total, and combines totals. Both work on scalars and on vectors.
template <class T, class Wide = T>
struct Basic {
  using Input = T;
  using Total = Wide;
  static constexpr int kWidth = kVectorBytes / sizeof(Total);
  using Totals = Lanes<Total, kWidth>;
  MXLITE_INLINE static auto Map(auto x) { return x; }
};

template <class T, class Wide = T>
struct Sum : Basic<T, Wide> {
  static constexpr Wide kIdentity = 0;
  MXLITE_INLINE static auto Combine(auto a, auto b) { return a + b; }
};

template <class T>
struct NanSum : Sum<T> {
  MXLITE_INLINE static auto Map(auto x) { return x == x ? x : T{0}; }
};

template <class Op>
struct Shrunk : Op {
  MXLITE_INLINE static auto Map(auto x) { return Op::Map(x) * typename Op::Total{kShrinking}; }
};

template <class T>
struct SumOfMagnitudes : Sum<T> {
  MXLITE_INLINE static auto Map(auto x) { return x > -x ? x : T{0} - x; }
};

template <class T>
struct SumOfSquares : Sum<T, double> {
  MXLITE_INLINE static auto Map(auto x) { return x * x; }
};

template <class T>
struct Product : Basic<T, std::conditional_t<std::is_integral_v<T>, T, double>> {};

template <class T>
struct NanProduct : Product<T> {
  MXLITE_INLINE static auto Map(auto x) { return x == x ? x : 1; }
};

// `value`, but NaN where `x` is. A comparison's all-ones mask is a NaN, and cheaper than a blend.
template <class V>
MXLITE_INLINE V WithNanOf(V x, V value) {
  if constexpr (std::is_arithmetic_v<V>) {
    return x != x ? x : value;
  } else {
    return reinterpret_cast<V>(reinterpret_cast<decltype(x != x)>(value) | (x != x));
  }
}

template <class T>
struct Max : Basic<T> {
  static constexpr T kIdentity = kLowest<T>;
  MXLITE_INLINE static auto Combine(auto a, auto b) { return WithNanOf(b, b > a ? b : a); }
  MXLITE_INLINE static bool Beats(T a, T b) { return !(a <= b) & (b == b); }
};

template <class T>
struct Min : Basic<T> {
  static constexpr T kIdentity = kHighest<T>;
  MXLITE_INLINE static auto Combine(auto a, auto b) { return WithNanOf(b, b < a ? b : a); }
  MXLITE_INLINE static bool Beats(T a, T b) { return !(a >= b) & (b == b); }
};

template <class T>
struct NanMax : Basic<T> {
  static constexpr T kIdentity = std::numeric_limits<T>::lowest();
  MXLITE_INLINE static auto Map(auto x) { return x > kIdentity ? x : kIdentity; }
  MXLITE_INLINE static auto Combine(auto a, auto b) { return b > a ? b : a; }
};

template <class Op, int kCount = Op::kWidth>
MXLITE_INLINE auto Read(const typename Op::Input* from) {
  if constexpr (kCount == 1) {
    return Op::Map(static_cast<typename Op::Total>(*from));
  } else if constexpr (std::is_same_v<typename Op::Input, typename Op::Total>) {
    return Op::Map(LoadAs<Lanes<typename Op::Total, kCount>>(from));
  } else {
    // GCC 12 widens with one instruction only when the lanes are listed.
    return Op::Map([&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return Lanes<typename Op::Total, kCount>{from[kLane]...};
    }(std::make_integer_sequence<int, kCount>{}));
  }
}

template <class Op, int kCount = Op::kWidth>
MXLITE_INLINE typename Op::Total CombineLanes(Lanes<typename Op::Total, kCount> totals) {
  if constexpr (kCount == 2) {
    return Op::Combine(totals[0], totals[1]);
  } else {
    const auto halves = [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return Op::Combine(__builtin_shufflevector(totals, totals, kLane...),
                         __builtin_shufflevector(totals, totals, (kCount / 2 + kLane)...));
    };
    return CombineLanes<Op, kCount / 2>(halves(std::make_integer_sequence<int, kCount / 2>{}));
  }
}

// The most values that are added one after another, as in NumPy's pairwise sum. Longer runs are
// halved, so that rounding errors grow with the logarithm of the length.
constexpr int kChain = 16;
// Independent chains, which hide the latency of an addition.
constexpr int kChains = 4;

// For at least one vector of values.
template <class Op>
MXLITE_INLINE typename Op::Totals FoldShortRun(const typename Op::Input* x, int64_t length) {
  constexpr int kWidth = Op::kWidth;
  typename Op::Totals total = Read<Op>(x);
  int64_t done = kWidth;
  if (length >= kChains * kWidth) {
    auto b = Read<Op>(x + kWidth), c = Read<Op>(x + 2 * kWidth), d = Read<Op>(x + 3 * kWidth);
    for (done = kChains * kWidth; done + kChains * kWidth <= length; done += kChains * kWidth) {
      total = Op::Combine(total, Read<Op>(x + done));
      b = Op::Combine(b, Read<Op>(x + done + kWidth));
      c = Op::Combine(c, Read<Op>(x + done + 2 * kWidth));
      d = Op::Combine(d, Read<Op>(x + done + 3 * kWidth));
    }
    total = Op::Combine(Op::Combine(total, b), Op::Combine(c, d));
  }
  for (; done + kWidth <= length; done += kWidth) total = Op::Combine(total, Read<Op>(x + done));
  if (done == length) return total;
  // The last vector overlaps the one before it.
  using Index = IndexFor<typename Op::Total>;
  Lanes<Index, kWidth> lanes;
  for (int lane = 0; lane < kWidth; ++lane) lanes[lane] = lane;
  const auto is_new = lanes >= static_cast<Index>(done + kWidth - length);
  return Op::Combine(total, is_new ? Read<Op>(x + length - kWidth) : Op::kIdentity);
}

template <class Op>
[[gnu::noinline]] typename Op::Total FoldLongRun(const typename Op::Input* x, int64_t length) {
  constexpr int kStep = kChains * Op::kWidth;
  if (length <= kChain * kStep) return CombineLanes<Op>(FoldShortRun<Op>(x, length));
  const int64_t half = (length / kStep + 1) / 2 * kStep;
  const auto first = FoldLongRun<Op>(x, half);
  return Op::Combine(first, FoldLongRun<Op>(x + half, length - half));
}

// Sparing a short run the call halves its time (rows of 10 to 20 floats, Zen 3).
template <class Op>
MXLITE_INLINE typename Op::Total FoldRun(const typename Op::Input* x, int64_t length) {
  if (length >= kChains * Op::kWidth) return FoldLongRun<Op>(x, length);
  return CombineLanes<Op>(FoldShortRun<Op>(x, length));
}

// Folds the columns that `kVectors` vectors of `kCount` lanes cover, in registers.
template <class Op, int kCount, int kVectors>
MXLITE_INLINE void FoldStrip(const typename Op::Input* x, int64_t rows, int64_t width,
                             typename Op::Total* to) {
  decltype(Read<Op, kCount>(x)) totals[kVectors];
  for (int i = 0; i < kVectors; ++i) totals[i] = Read<Op, kCount>(x + i * kCount);
  for (int64_t row = 1; row < rows; ++row) {
    x += width;
    for (int i = 0; i < kVectors; ++i) {
      totals[i] = Op::Combine(totals[i], Read<Op, kCount>(x + i * kCount));
    }
  }
  for (int i = 0; i < kVectors; ++i) StoreAs(to + i * kCount, totals[i]);
}

// The columns that are folded together. Their totals stay in the first-level cache.
constexpr int kTileColumns = 1024;

// For whole rows, at most kChain of them.
template <class Op>
[[gnu::noinline]] void FoldFewRows(const typename Op::Input* x, int64_t count, int64_t rows,
                                   int64_t width, int64_t columns, typename Op::Total* to) {
  constexpr int kWidth = Op::kWidth;
  for (int64_t i = 0; i < count; ++i, x += rows * width, to += width) {
    int64_t done = 0;
    if (columns < kWidth) {
      for (; done < columns; ++done) FoldStrip<Op, 1, 1>(x + done, rows, width, to + done);
    }
    for (; done + kChains * kWidth <= columns; done += kChains * kWidth) {
      FoldStrip<Op, kWidth, kChains>(x + done, rows, width, to + done);
    }
    for (; done < columns; done += kWidth) {
      const int64_t start = Smaller(done, columns - kWidth);
      FoldStrip<Op, kWidth, 1>(x + start, rows, width, to + start);
    }
  }
}

template <class Op>
[[gnu::noinline]] void FoldTile(const typename Op::Input* x, int64_t rows, int64_t width,
                                int64_t columns, typename Op::Total* to) {
  if (rows <= kChain) return FoldFewRows<Op>(x, 1, rows, width, columns, to);
  alignas(64) typename Op::Total rest[kTileColumns];
  const int64_t half = (rows / kChain + 1) / 2 * kChain;
  FoldTile<Op>(x, half, width, columns, to);
  FoldTile<Op>(x + half * width, rows - half, width, columns, rest);
  for (int64_t i = 0; i < columns; ++i) to[i] = Op::Combine(to[i], rest[i]);
}

template <class Op>
void FoldPairwise(const Matrices& matrices, const void* from, void* results) {
  const auto [count, length, width, columns] = matrices;
  const auto* x = static_cast<const typename Op::Input*>(from);
  auto* to = static_cast<typename Op::Total*>(results);
  if (width == 1 && length < Op::kWidth) {
    for (int64_t i = 0; i < count; ++i) FoldStrip<Op, 1, 1>(x + i * length, length, 1, to + i);
  } else if (width == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = FoldRun<Op>(x + i * length, length);
  } else if (length <= kChain * width && length % width == 0) {
    FoldFewRows<Op>(x, count, length / width, width, columns, to);
  } else {
    const int64_t rows = length / width, spare = length % width;
    for (int64_t i = 0; i < count; ++i, x += length, to += width) {
      for (int64_t done = 0; done < columns; done += kTileColumns) {
        const int64_t tile = Smaller(columns - done, kTileColumns);
        FoldTile<Op>(x + done, rows, width, tile, to + done);
      }
      for (int64_t j = 0; j < spare; ++j) {
        to[j] = Op::Combine(to[j], Read<Op, 1>(x + rows * width + j));
      }
    }
  }
}

// Sets powers of two aside when the product would leave the normal range, to which it may return.
template <class Op, class T = typename Op::Input>
T MultiplyColumn(const T* x, int64_t length, int64_t width) {
  typename Op::Total product = 1;
  int64_t exponent = 0;
  for (int64_t at = 0; at < length; at += width) {
    const auto factor = Read<Op, 1>(x + at), next = product * factor;
    if constexpr (std::is_floating_point_v<T>) {
      if (!__builtin_isnormal(next) && product != 0 && factor != 0) [[unlikely]] {
        int ours = 0, theirs = 0;
        product = __builtin_frexp(product, &ours) * __builtin_frexp(factor, &theirs);
        exponent += ours + theirs;
        continue;
      }
    }
    product = next;
  }
  return exponent ? static_cast<T>(__builtin_scalbln(product, exponent)) : static_cast<T>(product);
}

// Multiplies columns side by side, and then one by one those that left the normal range.
template <class Op, class T = typename Op::Input>
void MultiplyTile(const T* x, int64_t length, int64_t width, int64_t columns, T* to) {
  using Total = typename Op::Total;
  constexpr Total kLeast = std::numeric_limits<Total>::min();
  alignas(64) Total products[kTileColumns];
  for (int64_t j = 0; j < columns; ++j) products[j] = 1;
  for (int64_t row = 0; row < length; row += width) {
    for (int64_t j = 0; j < columns; ++j) {
      const Total factor = Read<Op, 1>(x + row + j), last = products[j], next = last * factor;
      products[j] = next;
      if constexpr (std::is_floating_point_v<T>) {
        const bool underflows = (__builtin_fabs(next) < kLeast) & (last != 0) & (factor != 0);
        products[j] = underflows ? kHighest<Total> : next;  // Which stays not finite.
      }
    }
  }
  for (int64_t j = 0; j < columns; ++j) {
    const bool is_finite = products[j] - products[j] == 0;
    to[j] = is_finite ? static_cast<T>(products[j]) : MultiplyColumn<Op>(x + j, length, width);
  }
}

template <class Op>
void MultiplyInOrder(const Matrices& matrices, const void* from, void* results) {
  using T = typename Op::Input;
  const auto [count, length, width, columns] = matrices;
  const T* x = static_cast<const T*>(from);
  T* to = static_cast<T*>(results);
  for (int64_t i = 0; i < count; ++i, x += length, to += width) {
    if (width == 1) {
      *to = MultiplyColumn<Op>(x, length, 1);
      continue;
    }
    for (int64_t done = 0; done < columns; done += kTileColumns) {
      MultiplyTile<Op>(x + done, length, width, Smaller(columns - done, kTileColumns), to + done);
    }
  }
}

template <class Op, class T = typename Op::Input>
MXLITE_INLINE int64_t ScanFor(const T* x, int64_t length, int64_t stride) {
  int64_t found = 0;
  for (int64_t i = 1; i < length; ++i) {
    // A branch here would be mispredicted.
    found += (i - found) * Op::Beats(x[i * stride], x[found * stride]);
  }
  return found;
}

// The position of the first value that equals `wanted`, in at least one vector of them.
template <class Op, class T = typename Op::Input>
MXLITE_INLINE int64_t Locate(const T* x, int64_t length, T wanted) {
  if (wanted != wanted) [[unlikely]]
    return ScanFor<Op>(x, length, 1);
  using Index = std::make_unsigned_t<IndexFor<T>>;
  constexpr int kWidth = Op::kWidth;
  using Indices = Lanes<Index, kWidth>;
  Indices positions;
  for (int lane = 0; lane < kWidth; ++lane) positions[lane] = lane;
  // Any other value gets the highest position.
  const auto matches = [&](int64_t start, Indices at) {
    return at | reinterpret_cast<Indices>(Read<Op>(x + start) != wanted);
  };
  const int64_t last = length - kWidth;
  Indices found = matches(last, positions + static_cast<Index>(last));
#pragma GCC unroll 2
  for (int64_t i = 0; i < last; i += kWidth, positions += kWidth) {
    found = Min<Index>::Combine(found, matches(i, positions));
  }
  return CombineLanes<Min<Index>>(found);
}

// Folds block by block, and looks for the position only in the block that wins.
template <class Op, class T = typename Op::Input>
MXLITE_INLINE int64_t SearchRun(const T* x, int64_t length) {
  if (length < Op::kWidth) return ScanFor<Op>(x, length, 1);
  constexpr int64_t kBlock = kChain * kChains * Op::kWidth;
  const int64_t block = Smaller(length, kBlock);
  int64_t found = 0;
  T winner = FoldRun<Op>(x, block);
  for (int64_t done = block; done < length; done += block) {
    const int64_t start = Smaller(done, length - block);
    const T candidate = FoldLongRun<Op>(x + start, block);
    if (Op::Beats(candidate, winner)) winner = candidate, found = start;
  }
  return found + Locate<Op>(x + found, block, winner);
}

// Many narrow rows are read several at a time, as one row that fills vectors.
template <class Op, class T = typename Op::Input>
void SearchTile(const T* x, int64_t rows, int64_t width, int64_t columns, int64_t first_row,
                T* indices, T* winners) {
  using Index = IndexFor<T>;
  constexpr int kJoined = 32;
  const bool is_narrow = columns == width && width * kJoined <= kTileColumns;
  const int64_t joined = is_narrow && rows >= 4 * kJoined ? kJoined : 1;
  alignas(64) T best[kTileColumns];
  alignas(64) Index found[kTileColumns];
  for (int64_t j = 0; j < joined * columns; ++j) best[j] = x[j], found[j] = 0;
  for (int64_t row = joined; row < rows; row += joined) {
    const int64_t span = Smaller(joined, rows - row) * columns;
    for (int64_t j = 0; j < span; ++j) {
      const T value = x[row * width + j], rival = best[j];
      const Index wins = -Index{Op::Beats(value, rival)};
      found[j] = (static_cast<Index>(row) & wins) | (found[j] & ~wins);
      best[j] = Op::Combine(rival, value);
    }
  }
  for (int64_t row = 1; row < joined; ++row) {
    for (int64_t j = 0; j < columns; ++j) {
      const T value = best[row * width + j];
      const Index index = found[row * width + j] + row;
      if (Op::Beats(value, best[j]) || (!Op::Beats(best[j], value) && index < found[j])) {
        best[j] = value, found[j] = index;
      }
    }
  }
  for (int64_t j = 0; j < columns; ++j)
    indices[j] = static_cast<T>(static_cast<Index>(first_row) + found[j]);
  if (winners) std::memcpy(winners, best, columns * sizeof(T));
}

template <class Op, class T = typename Op::Input>
void Search(const Matrices& matrices, int64_t first_row, const void* from, void* to, void* values) {
  const auto [count, length, width, columns] = matrices;
  const T* x = static_cast<const T*>(from);
  T *indices = static_cast<T*>(to), *winners = static_cast<T*>(values);
  const int64_t rows = length / width;
  for (int64_t i = 0; i < count; ++i, x += length) {
    if (width == 1) {
      const int64_t found = SearchRun<Op>(x, length);
      indices[i] = static_cast<T>(first_row + found);
      if (winners) winners[i] = x[found];
      continue;
    }
    for (int64_t done = 0; done < columns; done += kTileColumns) {
      const int64_t tile = Smaller(columns - done, kTileColumns);
      const int64_t at = i * width + done;
      SearchTile<Op>(x + done, rows, width, tile, first_row, indices + at,
                     winners ? winners + at : nullptr);
    }
  }
}

template <class Op, class T = typename Op::Input>
void Merge(const Matrices& matrices, const void* indices, const void* winners, void* to) {
  const auto [count, length, width, columns] = matrices;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t top = i * length + j;
      const int64_t row = ScanFor<Op>(static_cast<const T*>(winners) + top, length / width, width);
      static_cast<T*>(to)[i * width + j] = static_cast<const T*>(indices)[top + row * width];
    }
  }
}

// Integers are summed and multiplied as `Wrapping`, their unsigned twin.
template <class T, class Wrapping = T>
FoldLoop FoldFor(Fold fold) {
  if (fold == Fold::kSum) return FoldPairwise<Sum<Wrapping>>;
  if (fold == Fold::kProduct) return MultiplyInOrder<Product<Wrapping>>;
  if (fold == Fold::kMax) return FoldPairwise<Max<T>>;
  if (fold == Fold::kMin) return FoldPairwise<Min<T>>;
  if constexpr (std::is_floating_point_v<T>) {
    if (fold == Fold::kNanSum) return FoldPairwise<NanSum<T>>;
    if (fold == Fold::kShrunkSum) return FoldPairwise<Shrunk<Sum<T>>>;
    if (fold == Fold::kShrunkNanSum) return FoldPairwise<Shrunk<NanSum<T>>>;
    if (fold == Fold::kSumOfMagnitudes) return FoldPairwise<SumOfMagnitudes<T>>;
    if (fold == Fold::kNanProduct) return MultiplyInOrder<NanProduct<T>>;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (fold == Fold::kSumOfSquares) return FoldPairwise<SumOfSquares<T>>;
    if (fold == Fold::kNanMax) return FoldPairwise<NanMax<T>>;
  }
  return nullptr;
}

FoldLoop FindFold(Fold fold, DType dtype) {
  if (dtype == DType::kFloat32) return FoldFor<float>(fold);
  if (dtype == DType::kFloat64) return FoldFor<double>(fold);
  if (dtype == DType::kInt32) return FoldFor<int32_t, uint32_t>(fold);
  if (dtype == DType::kInt64) return FoldFor<int64_t, uint64_t>(fold);
  return nullptr;
}

template <class T>
SearchLoops SearchFor(Fold fold) {
  if (fold == Fold::kMax) return {Search<Max<T>>, Merge<Max<T>>};
  if (fold == Fold::kMin) return {Search<Min<T>>, Merge<Min<T>>};
  return {};
}

SearchLoops FindSearch(Fold fold, DType dtype) {
  if (dtype == DType::kFloat32) return SearchFor<float>(fold);
  if (dtype == DType::kFloat64) return SearchFor<double>(fold);
  if (dtype == DType::kInt32) return SearchFor<int32_t>(fold);
  if (dtype == DType::kInt64) return SearchFor<int64_t>(fold);
  return {};
}

}  // namespace

template <>
const ReduceLoops& TableFor<ReduceLoops, kIsa>() {
  static constexpr ReduceLoops kLoops{FindFold, FindSearch};
  return kLoops;
}

}  // namespace mxlite::native

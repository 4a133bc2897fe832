// Takes several vectors through a chain together, which pays for choosing each link's code.
#include "native/pointwise/chains.h"

#include "native/pointwise/arithmetic.h"

namespace mxlite::native {
namespace {

template <class V, int kCount>
MXLITE_INLINE void Evaluate(V (&values)[kCount], const Chain& chain, int64_t row, int64_t at) {
  using T = ElementOf<V>;
  const Rows* operand = chain.operands;
  uint32_t uniform = chain.uniform;
  const auto each = [&](const auto& function) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int index = 0; index < kCount; ++index) values[index] = function(values[index], index);
  };
  const auto with_next = [&](const auto& function) __attribute__((always_inline)) {
    const auto* next = reinterpret_cast<const T*>(operand->data + row * operand->step);
    if (uniform & 1) {
      const V other = *next - V{};
      each([&](V x, int) { return function(x, other); });
    } else {
      each([&](V x, int index) {
        return function(x, LoadAs<V>(next + at + index * (sizeof(V) / sizeof(T))));
      });
    }
    ++operand, uniform >>= 1;
  };
  with_next([](V, V first) { return first; });
  for (const Link* link = chain.links; link != chain.links_end; ++link) {
    // clang-format off
    switch (*link) {
      case Link::kAdd: with_next([](V x, V y) { return x + y; }); break;
      case Link::kSubtract: with_next([](V x, V y) { return x - y; }); break;
      case Link::kSubtractFrom: with_next([](V x, V y) { return y - x; }); break;
      case Link::kMultiply: with_next([](V x, V y) { return x * y; }); break;
      case Link::kDivide: with_next([](V x, V y) { return x / y; }); break;
      case Link::kDivideInto: with_next([](V x, V y) { return y / x; }); break;
      case Link::kMaximum: with_next([](V x, V y) { return Greater(x, y); }); break;
      case Link::kMinimum: with_next([](V x, V y) { return Lesser(x, y); }); break;
      case Link::kLeaky: with_next([](V x, V slope) { return x > 0 ? x : slope * x; }); break;
      case Link::kRelu: each([](V x, int) { return x <= 0 ? V{} : x; }); break;
      case Link::kSquare: each([](V x, int) { return x * x; }); break;
      case Link::kNegative: each([](V x, int) { return -x; }); break;
      default: __builtin_unreachable();
    }
    // clang-format on
  }
}

// A row's last group of vectors overlaps its neighbour. It is computed first and stored last,
// because the others may overwrite its operands.
template <class V, int kCount>
[[gnu::noinline]] void RunInGroups(const Chain& given) {
  using T = ElementOf<V>;
  constexpr int64_t kLanes = sizeof(V) / sizeof(T), kGroup = kCount * kLanes;
  const Chain chain = given;  // A copy, which the stores cannot alias.
  const int64_t last = chain.columns - kGroup;
  const bool overlaps = chain.columns % kGroup != 0;
  for (int64_t row = 0; row < chain.rows; ++row) {
    T* out = reinterpret_cast<T*>(chain.out.data + row * chain.out.step);
    T end[kGroup];
    for (int64_t at = overlaps ? -kGroup : 0; at <= last; at += kGroup) {
      V values[kCount] = {};
      Evaluate(values, chain, row, at < 0 ? last : at);
      T* to = at < 0 ? end : out + at;
#pragma GCC unroll 8
      for (int index = 0; index < kCount; ++index) StoreAs(to + index * kLanes, values[index]);
    }
    for (int index = 0; overlaps && index < kCount; ++index)
      StoreAs(out + last + index * kLanes, LoadAs<V>(end + index * kLanes));
  }
}

template <class T>
void Run(const Chain& chain) {
  // Choosing a link's code takes about as long as applying it to four vectors.
  const auto cost = [&](int64_t count) {
    const int64_t group = count * kWidth<T>;
    return chain.columns < group ? INT64_MAX : (chain.columns + group - 1) / group * (count + 4);
  };
  if (chain.columns < kWidth<T>) return RunInGroups<Vector<T, sizeof(T)>, 1>(chain);
  if (cost(8) < INT64_MAX && cost(8) <= cost(4)) return RunInGroups<Vector<T>, 8>(chain);
  if (cost(4) < INT64_MAX) return RunInGroups<Vector<T>, 4>(chain);
  cost(2) < INT64_MAX ? RunInGroups<Vector<T>, 2>(chain) : RunInGroups<Vector<T>, 1>(chain);
}

}  // namespace

template <>
const ChainLoops& TableFor<ChainLoops, kIsa>() {
  static constexpr ChainLoops kLoops{Run<float>, Run<double>};
  return kLoops;
}

}  // namespace mxlite::native

// The row loops of elementwise functions of integers.
#include "native/pointwise/arithmetic.h"

namespace mxlite::native {
namespace {

// Only unsigned arithmetic is sure to wrap.
template <class V>
MXLITE_INLINE auto Unsigned(V x) {
  return reinterpret_cast<Vector<std::make_unsigned_t<ElementOf<V>>>>(x);
}

template <class V>
MXLITE_INLINE V Negated(V x) {
  return reinterpret_cast<V>(-Unsigned(x));
}

// Neither a divisor of zero nor the overflow of the least value over -1 may reach the processor.
template <class T>
T Quotient(T a, T b) {
  if (b == 0) return 0;
  if (std::is_signed_v<T> && b == T(-1)) return static_cast<T>(-static_cast<uint64_t>(a));
  return a / b;
}

// Quotient, up to 32 bits. Floats have digits enough to truncate exactly, and divide as vectors.
template <class V>
MXLITE_INLINE V Quotients(V a, V b) {
  using T = ElementOf<V>;
  using Real = std::conditional_t<sizeof(T) == 4, double, float>;
  using Whole = std::conditional_t<sizeof(T) == 4, T, int32_t>;
  const auto negates = std::is_signed_v<T> ? b == T(-1) : MaskOf<V>{};
  T dividends[kWidth<T>], divisors[kWidth<T>], quotients[kWidth<T>];
  StoreAs(dividends, a);
  StoreAs(divisors, (b == 0) | negates ? V{} + 1 : b);
#pragma GCC unroll 1
  for (int lane = 0; lane < kWidth<T>; ++lane)
    quotients[lane] = static_cast<Whole>(static_cast<Real>(dividends[lane]) / divisors[lane]);
  return b == 0 ? V{} : negates ? Negated(a) : LoadAs<V>(quotients);
}

template <class V>
MXLITE_INLINE V Remainders(V a, V b) {
  const V rest = reinterpret_cast<V>(Unsigned(a) - Unsigned(Quotients(a, b)) * Unsigned(b));
  return b == 0 ? V{} : rest + ((rest != 0) & ((rest > 0) ^ (b > 0)) ? b : V{});
}

// By repeated squaring, for unsigned integers.
template <class V>
MXLITE_INLINE V WrappingPower(V base, V exponent) {
  V result = (exponent & 1) != 0 ? base : V{} + 1;
  while (Any(exponent >>= 1)) {
    base *= base;
    result = (exponent & 1) != 0 ? result * base : result;
  }
  return result;
}

// A negative power is truncated, so it is 0 unless the base is 1 or -1.
template <class V>
MXLITE_INLINE V SignedPower(V base, V exponent) {
  const auto power =
      WrappingPower(Unsigned(base), Unsigned(exponent < 0 ? exponent & 1 : exponent));
  return (exponent < 0) & (base != 1) & (base != -1) ? V{} : reinterpret_cast<V>(power);
}

template <class T, class V = Vector<T>>
constexpr Entry kSigned[] = {
    {"abs", Map<T>([](V x) { return x < 0 ? Negated(x) : x; })},
    {"sign", Map<T>([](V x) -> V { return Indicator<V>(x > 0) - Indicator<V>(x < 0); })},
    {"power", Map<T>([](V base, V exponent) { return SignedPower(base, exponent); })},
    {}};

template <class T, class V = Vector<T>>
constexpr Entry kUnsigned[] = {
    {"abs", Map<T>([](V x) { return x; })},
    {"sign", Map<T>([](V x) { return Indicator<V>(x != 0); })},
    {"power", Map<T>([](V base, V exponent) { return WrappingPower(base, exponent); })},
    {}};

template <class T, class V = Vector<T>>
constexpr Entry kDividing[] = {{"divide", Map<T>([](V a, V b) { return Quotients(a, b); })},
                               {"mod", Map<T>([](V a, V b) { return Remainders(a, b); })},
                               {}};

template <class T>
constexpr Entry kLongDividing[] = {
    {"divide", ScalarRow<T, Quotient<T>>}, {"mod", ScalarRow<T, Remainder<T>>}, {}};

template <class T>
RowLoop FindFor(const char* name) {
  RowLoop loop = Search(name, kSignless<std::make_unsigned_t<T>>, kOrdered<T>);
  const auto search = [&](const auto& table) { loop = loop ? loop : Search(name, table); };
  if constexpr (std::is_signed_v<T>) {
    search(kSigned<T>);
  } else {
    search(kUnsigned<T>);
  }
  if constexpr (sizeof(T) < 8) {
    search(kDividing<T>);
  } else {
    search(kLongDividing<T>);
  }
  // Bounds arrive as int64, which lacks half of uint64's range.
  if constexpr (!std::is_same_v<T, uint64_t>) search(kClipping<T>);
  return loop;
}

RowLoop Find(const char* name, DType dtype) {
  if (dtype == DType::kInt8) return FindFor<int8_t>(name);
  if (dtype == DType::kInt16) return FindFor<int16_t>(name);
  if (dtype == DType::kInt32) return FindFor<int32_t>(name);
  if (dtype == DType::kInt64) return FindFor<int64_t>(name);
  // Only predicates and `where` take bool.
  if (dtype == DType::kUInt8 || dtype == DType::kBool) return FindFor<uint8_t>(name);
  if (dtype == DType::kUInt16) return FindFor<uint16_t>(name);
  if (dtype == DType::kUInt32) return FindFor<uint32_t>(name);
  if (dtype == DType::kUInt64) return FindFor<uint64_t>(name);
  return nullptr;
}

}  // namespace

template <>
const IntegerLoops& TableFor<IntegerLoops, kIsa>() {
  static constexpr IntegerLoops kLoops = {{Find}};
  return kLoops;
}

}  // namespace mxlite::native

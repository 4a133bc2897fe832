// The row loops of elementwise functions, under their names in mxlite/_ops/pointwise/functions.py.
#include <cmath>
#include <limits>
#include <type_traits>

#include "native/math.h"
#include "native/rows.h"

namespace mxlite::native {
namespace {

template <class V>
using ElementOf = std::remove_reference_t<decltype(V{}[0])>;

template <class T>
constexpr int64_t kWidth = kVectorBytes / sizeof(T);

// Reads the last vector of a row, which overlaps its neighbour, or all of a row shorter than one.
template <class T>
MXLITE_INLINE Vector<T> LoadEnd(const T* row, int64_t count) {
  if (count >= kWidth<T>) return LoadAs<Vector<T>>(row + count - kWidth<T>);
  if constexpr (std::is_same_v<T, float>) {
    return LoadFirst(row, count);
  } else {
    Vector<T> values{};
    std::memcpy(&values, row, count * sizeof(T));
    return values;
  }
}

template <class T>
MXLITE_INLINE void StoreEnd(T* row, Vector<T> values, int64_t count) {
  if (count >= kWidth<T>) return StoreAs(row + count - kWidth<T>, values);
  if constexpr (std::is_same_v<T, float>) {
    StoreFirst(row, values, count);
  } else {
    std::memcpy(row, &values, count * sizeof(T));
  }
}

// A uniform input is read from one vector with a step of zero, so one loop serves every mix.
template <class T, class Function, int... kInput>
[[gnu::flatten]] void MapRow(void* out, RowInputs inputs, int64_t count) {
  using V = Vector<T>;
  constexpr Function function;
  const T* rows[] = {static_cast<const T*>(inputs.data[kInput])...};
  const int64_t steps[] = {(inputs.uniform >> kInput & 1 ? 0 : kWidth<T>)...};
  const V splats[] = {(*rows[kInput] - V{})...};
  // The end is computed first, because the loop may overwrite its inputs.
  const V end = function((steps[kInput] ? LoadEnd(rows[kInput], count) : splats[kInput])...);
  ((rows[kInput] = steps[kInput] ? rows[kInput] : reinterpret_cast<const T*>(&splats[kInput])),
   ...);
  T* to = static_cast<T*>(out);
  for (int64_t i = 0; i < count - kWidth<T>; i += kWidth<T>) {
    StoreAs(to + i, function(LoadAs<V>(rows[kInput])...));
    ((rows[kInput] += steps[kInput]), ...);
  }
  StoreEnd(to, end, count);
}

template <class T, class Function>
constexpr RowLoop Map(Function) {
  using V = Vector<T>;
  if constexpr (std::is_invocable_v<Function, V>) {
    return MapRow<T, Function, 0>;
  } else if constexpr (std::is_invocable_v<Function, V, V>) {
    return MapRow<T, Function, 0, 1>;
  } else {
    return MapRow<T, Function, 0, 1, 2>;
  }
}

template <class T>
void AddRows(void* out, RowInputs inputs, int64_t count) {
  using V = Vector<T>;
  // Several vectors at a time pay for the loop over inputs.
  constexpr int64_t kVectors = 4, kStep = kVectors * kWidth<T>;
  const auto row = [&](uint32_t input) { return static_cast<const T*>(inputs.data[input]); };
  T* to = static_cast<T*>(out);
  V end = LoadEnd(row(0), count);
  for (uint32_t input = 1; input < inputs.size; ++input) end += LoadEnd(row(input), count);
  const auto add = [&]<int kCount>(int64_t at) {
    V sums[kCount];
    for (int v = 0; v < kCount; ++v) sums[v] = LoadAs<V>(row(0) + at + v * kWidth<T>);
    for (uint32_t input = 1; input < inputs.size; ++input) {
      for (int v = 0; v < kCount; ++v) sums[v] += LoadAs<V>(row(input) + at + v * kWidth<T>);
    }
    for (int v = 0; v < kCount; ++v) StoreAs(to + at + v * kWidth<T>, sums[v]);
  };
  int64_t at = 0;
  for (; at + kStep <= count; at += kStep) add.template operator()<kVectors>(at);
  for (; at + kWidth<T> < count; at += kWidth<T>) add.template operator()<1>(at);
  StoreEnd(to, end, count);
}

// For what vector extensions cannot say. The compiler still finds vector square roots and
// roundings.
template <class Function, class V, class... Others>
MXLITE_INLINE V EachLane(Function function, V first, Others... others) {
  V result;
  for (int lane = 0; lane < kWidth<ElementOf<V>>; ++lane)
    result[lane] = function(first[lane], others[lane]...);
  return result;
}

// Applies the <cmath> function `name`, without the inline wrappers that isa.h warns of.
#define MXLITE_LIBM(name)                          \
  []<class Real>(Real x, auto... others) -> Real { \
    if constexpr (std::is_same_v<Real, float>) {   \
      return __builtin_##name##f(x, others...);    \
    } else {                                       \
      return __builtin_##name(x, others...);       \
    }                                              \
  }

template <class V, class Mask>
MXLITE_INLINE V Indicator(Mask mask) {
  return reinterpret_cast<V>(mask & reinterpret_cast<Mask>(V{} + 1));
}

// NaN if either is.
template <class V>
MXLITE_INLINE V Greater(V a, V b) {
  const V greater = b > a ? b : a;
  return b == b ? greater : b;
}

template <class V>
MXLITE_INLINE V Lesser(V a, V b) {
  const V lesser = b < a ? b : a;
  return b == b ? lesser : b;
}

// Neither a divisor of zero nor the overflow of the least value over -1 may reach the processor.
template <class T>
T Quotient(T a, T b) {
  if (b == 0) return 0;
  if (std::is_signed_v<T> && b == T(-1)) return static_cast<T>(-static_cast<uint64_t>(a));
  return a / b;
}

// It has the divisor's sign, and is 0 where the divisor is, unless `a` is NaN.
template <class T>
T Remainder(T a, T b) {
  if (b == 0) return a == a ? 0 : a;
  T remainder;
  if constexpr (std::is_integral_v<T>) {
    remainder = std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
  } else {
    remainder = MXLITE_LIBM(fmod)(a, b);
    if (remainder == 0) return b < 0 ? -T{0} : T{0};
  }
  return remainder != 0 && (remainder > 0) != (b > 0) ? remainder + b : remainder;
}

struct Entry {
  const char* name;
  RowLoop loop;
};

// Integers wrap, so signed ones share these loops with the unsigned ones of their size.
template <class T, class V = Vector<T>>
constexpr Entry kSignless[] = {
    {"add", Map<T>([](V a, V b) { return a + b; })},
    {"subtract", Map<T>([](V a, V b) { return a - b; })},
    {"multiply", Map<T>([](V a, V b) { return a * b; })},
    {"negative", Map<T>([](V x) { return -x; })},
    {"square", Map<T>([](V x) { return x * x; })},
    {"equal", Map<T>([](V a, V b) { return Indicator<V>(a == b); })},
    {"not_equal", Map<T>([](V a, V b) { return Indicator<V>(a != b); })},
    {"logical_not", Map<T>([](V x) { return Indicator<V>(x == 0); })},
    {"logical_and", Map<T>([](V a, V b) { return Indicator<V>((a != 0) & (b != 0)); })},
    {"logical_or", Map<T>([](V a, V b) { return Indicator<V>((a != 0) | (b != 0)); })},
    {"logical_xor", Map<T>([](V a, V b) { return Indicator<V>((a != 0) ^ (b != 0)); })},
    {"where", Map<T>([](V condition, V a, V b) { return condition != 0 ? a : b; })},
    {"add_n", AddRows<T>},
    {}};

template <class T, class V = Vector<T>>
constexpr Entry kOrdered[] = {
    {"greater", Map<T>([](V a, V b) { return Indicator<V>(a > b); })},
    {"greater_equal", Map<T>([](V a, V b) { return Indicator<V>(a >= b); })},
    {"lesser", Map<T>([](V a, V b) { return Indicator<V>(a < b); })},
    {"lesser_equal", Map<T>([](V a, V b) { return Indicator<V>(a <= b); })},
    {"maximum", Map<T>([](V a, V b) { return Greater(a, b); })},
    {"minimum", Map<T>([](V a, V b) { return Lesser(a, b); })},
    {"relu", Map<T>([](V x) { return x <= 0 ? V{} : x; })},
    {"clip", Map<T>([](V x, V low, V high) { return Lesser(Greater(x, low), high); })},
    {}};

// Divisions are scalar instructions or calls, which vectors would only surround with shuffles.
template <class T, T (*Function)(T, T)>
void ScalarRow(void* out, RowInputs inputs, int64_t count) {
  const T *a = static_cast<const T*>(inputs.data[0]), *b = static_cast<const T*>(inputs.data[1]);
  const int64_t a_step = inputs.uniform & 1 ? 0 : 1, b_step = inputs.uniform & 2 ? 0 : 1;
  for (int64_t i = 0; i < count; ++i, a += a_step, b += b_step)
    static_cast<T*>(out)[i] = Function(*a, *b);
}

template <class T>
constexpr Entry kInteger[] = {
    {"divide", ScalarRow<T, Quotient<T>>}, {"mod", ScalarRow<T, Remainder<T>>}, {}};

template <class V>
MXLITE_INLINE V Magnitude(V x) {
  using Bits = decltype(x < x);
  return reinterpret_cast<V>(reinterpret_cast<Bits>(x) & ~reinterpret_cast<Bits>(-V{}));
}

template <class V>
MXLITE_INLINE V Sign(V x) {
  return x == x ? Indicator<V>(x > 0) - Indicator<V>(x < 0) : x;
}

template <class V>
MXLITE_INLINE V RoundHalfAway(V x) {
  const V whole = EachLane(MXLITE_LIBM(trunc), x);
  return Magnitude(x - whole) >= 0.5f ? whole + Sign(x) : whole;
}

template <class V>
MXLITE_INLINE V RoundHalfDown(V x) {
  const V nearest = EachLane(MXLITE_LIBM(rint), x);
  return nearest - x == 0.5f ? nearest - 1 : nearest;
}

// `head` where `holds`, NaN where `a` or `b` is, and elsewhere zero.
template <class V, class Mask>
MXLITE_INLINE V Chosen(V head, Mask holds, V a, V b) {
  return reinterpret_cast<V>((reinterpret_cast<Mask>(head) & holds) | (a != a) | (b != b));
}

// -head * a / b^2. Where the result fits, one of the two orders stays in range.
template <class V>
MXLITE_INLINE V DivisorGradient(V head, V a, V b) {
  using Limits = std::numeric_limits<ElementOf<V>>;
  constexpr auto kLeast = Limits::min(), kGreatest = Limits::max();
  const V quotient = a / b, product = head * quotient, size = Magnitude(product);
  const auto is_whole = ((size >= kLeast) & (size <= kGreatest)) | (quotient == 0);
  return -((is_whole ? product : head) / b * (is_whole ? V{} + 1 : quotient));
}

template <class T>
T Power(T base, T exponent) {
  return MXLITE_LIBM(pow)(base, exponent);
}

// The exponent is a run-time argument, so its commonest values are picked out here.
template <class T, class V = Vector<T>>
void PowerRow(void* out, RowInputs inputs, int64_t count) {
  const T exponent = inputs.uniform & 2 ? *static_cast<const T*>(inputs.data[1]) : 0;
  const RowLoop loop = exponent == 2 ? Map<T>([](V x) { return x * x; })
                       : exponent == 0.5
                           ? Map<T>([](V x) { return EachLane(MXLITE_LIBM(sqrt), x); })
                           : ScalarRow<T, Power<T>>;
  loop(out, inputs, count);
}

template <class T, class V = Vector<T>>
constexpr Entry kReal[] = {
    {"power", PowerRow<T>},
    {"divide", Map<T>([](V a, V b) { return a / b; })},
    {"mod", ScalarRow<T, Remainder<T>>},
    {"abs", Map<T>([](V x) { return Magnitude(x); })},
    {"sign", Map<T>([](V x) { return Sign(x); })},
    {"reciprocal", Map<T>([](V x) { return 1 / x; })},
    {"sqrt", Map<T>([](V x) { return EachLane(MXLITE_LIBM(sqrt), x); })},
    {"rsqrt", Map<T>([](V x) { return 1 / EachLane(MXLITE_LIBM(sqrt), x); })},
    {"floor", Map<T>([](V x) { return EachLane(MXLITE_LIBM(floor), x); })},
    {"ceil", Map<T>([](V x) { return EachLane(MXLITE_LIBM(ceil), x); })},
    {"trunc", Map<T>([](V x) { return EachLane(MXLITE_LIBM(trunc), x); })},
    {"round", Map<T>([](V x) { return RoundHalfAway(x); })},
    {"rint", Map<T>([](V x) { return RoundHalfDown(x); })},
    {"softsign", Map<T>([](V x) { return x / (1 + Magnitude(x)); })},
    {"relu_skipping_nan", Map<T>([](V x) { return x > 0 ? x : V{}; })},
    {"backward_relu", Map<T>([](V head, V y) { return y > 0    ? head
                                                      : y == y ? V{}
                                                               : y; })},
    {"backward_sigmoid", Map<T>([](V head, V y) { return head * y * (1 - y); })},
    {"backward_tanh", Map<T>([](V head, V y) { return head * (1 - y * y); })},
    {"backward_greater", Map<T>([](V head, V a, V b) { return Chosen(head, a > b, a, b); })},
    {"backward_greater_equal", Map<T>([](V head, V a, V b) { return Chosen(head, a >= b, a, b); })},
    {"backward_divisor", Map<T>([](V head, V a, V b) { return DivisorGradient(head, a, b); })},
    {"leaky", Map<T>([](V x, V slope) { return x > 0 ? x : slope * x; })},
    {"hard_sigmoid",
     Map<T>([](V x, V alpha, V beta) { return Lesser(Greater(alpha * x + beta, V{}), V{} + 1); })},
    {}};

constexpr Entry kTranscendental[] = {{"exp", Map<float>([](Floats x) { return Exp(x); })},
                                     {"expm1", Map<float>([](Floats x) { return Expm1(x); })},
                                     {"log", Map<float>([](Floats x) { return Log(x); })},
                                     {"log1p", Map<float>([](Floats x) { return Log1p(x); })},
                                     {"tanh", Map<float>([](Floats x) { return Tanh(x); })},
                                     {"sigmoid", Map<float>([](Floats x) { return Sigmoid(x); })},
                                     {"softrelu", Map<float>([](Floats x) { return Softplus(x); })},
                                     {"erf", Map<float>([](Floats x) { return Erf(x); })},
                                     {"gelu", Map<float>([](Floats x) { return Gelu(x); })},
                                     {"elu", Map<float>([](Floats x, Floats alpha, Floats scale) {
                                        return scale * (x > 0 ? x : alpha * Expm1(x));
                                      })},
                                     {}};

// float32 is computed in double too, and rounded once.
template <class T, double (*Function)(double)>
void LibmRow(void* out, RowInputs inputs, int64_t count) {
  const T* x = static_cast<const T*>(inputs.data[0]);
  const int64_t step = inputs.uniform & 1 ? 0 : 1;
  for (int64_t i = 0; i < count; ++i, x += step)
    static_cast<T*>(out)[i] = static_cast<T>(Function(*x));
}

// lgamma itself writes the sign to a global, which threads would share.
double LogGamma(double x) {
  int sign;
  return ::lgamma_r(x, &sign);
}

// Winitzki's approximation has two or three digits, and each step of Halley's method trebles them.
double InverseErf(double x) {
  const double size = ::fabs(x), spread = ::fabs(::log((1 - size) * (1 + size)));
  if (size == 1) return x * HUGE_VAL;
  const double middle = M_2_PI / 0.147 - spread / 2;
  double root = ::sqrt(::sqrt(middle * middle + spread / 0.147) - middle);
  for (int round = 0; round < 3; ++round) {
    const double excess = size < 0.5 ? ::erf(root) - size : 1 - size - ::erfc(root);
    const double step = excess * ::exp(root * root) / M_2_SQRTPI;
    root -= step / (1 + root * step);
  }
  return ::copysign(root, x);
}

// The float64 loops are these functions' references too.
template <class T>
constexpr Entry kLibm[] = {{"erf", LibmRow<T, ::erf>},         {"erfc", LibmRow<T, ::erfc>},
                           {"erfinv", LibmRow<T, InverseErf>}, {"gamma", LibmRow<T, ::tgamma>},
                           {"gammaln", LibmRow<T, LogGamma>},  {}};

template <class... Tables>
RowLoop Search(const char* name, const Tables&... tables) {
  const Entry* const lists[] = {tables...};
  for (const Entry* entry : lists) {
    for (; entry->name; ++entry) {
      if (std::strcmp(entry->name, name) == 0) return entry->loop;
    }
  }
  return nullptr;
}

template <class T>
RowLoop SearchInteger(const char* name) {
  return Search(name, kSignless<std::make_unsigned_t<T>>, kOrdered<T>, kInteger<T>);
}

RowLoop Find(const char* name, DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return Search(name, kSignless<float>, kOrdered<float>, kReal<float>, kTranscendental,
                    kLibm<float>);
    case DType::kFloat64:
      return Search(name, kSignless<double>, kOrdered<double>, kReal<double>, kLibm<double>);
    case DType::kInt64:
      return SearchInteger<int64_t>(name);
    case DType::kInt32:
      return SearchInteger<int32_t>(name);
    case DType::kInt8:
      return SearchInteger<int8_t>(name);
    case DType::kBool:  // Only predicates and `where` take it.
    case DType::kUInt8:
      return SearchInteger<uint8_t>(name);
    default:
      return nullptr;
  }
}

}  // namespace

template <>
const FunctionLoops& TableFor<FunctionLoops, kIsa>() {
  static constexpr FunctionLoops kLoops = {Find};
  return kLoops;
}

}  // namespace mxlite::native

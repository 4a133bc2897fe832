// The row loops of elementwise functions, under their names in mxlite/_ops/pointwise/functions.py.
// Those of integers and of elementary functions have files of their own.
#include <numbers>

#include "native/pointwise/arithmetic.h"

namespace mxlite::native {
namespace {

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
  constexpr auto kLeast = LimitsOf<V>::min(), kGreatest = LimitsOf<V>::max();
  const V quotient = a / b, product = head * quotient, size = Magnitude(product);
  const auto is_whole = ((size >= kLeast) & (size <= kGreatest)) | (quotient == 0);
  return -((is_whole ? product : head) / b * (is_whole ? V{} + 1 : quotient));
}

template <class T, class V = Vector<T>>
constexpr Entry kReal[] = {
    {"divide", Map<T>([](V a, V b) { return a / b; })},
    {"mod", ScalarRow<T, Remainder<T>>},
    {"abs", Map<T>([](V x) { return Magnitude(x); })},
    {"sign", Map<T>([](V x) { return Sign(x); })},
    {"reciprocal", Map<T>([](V x) { return 1 / x; })},
    {"sqrt", Map<T>([](V x) { return SquareRoot(x); })},
    {"rsqrt", Map<T>([](V x) { return 1 / SquareRoot(x); })},
    {"floor", Map<T>([](V x) { return EachLane(MXLITE_LIBM(floor), x); })},
    {"ceil", Map<T>([](V x) { return EachLane(MXLITE_LIBM(ceil), x); })},
    {"trunc", Map<T>([](V x) { return EachLane(MXLITE_LIBM(trunc), x); })},
    {"round", Map<T>([](V x) { return RoundHalfAway(x); })},
    {"rint", Map<T>([](V x) { return RoundHalfDown(x); })},
    {"degrees", Map<T>([](V x) { return x * (180 / std::numbers::pi_v<T>); })},
    {"radians", Map<T>([](V x) { return x * (std::numbers::pi_v<T> / 180); })},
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

template <int kLowest>
MXLITE_INLINE Floats NearestCode(Floats x, Floats scale, Floats zero) {
  const Floats steps = x / scale;
  const Floats code = EachLane(MXLITE_LIBM(rint), steps == steps ? steps : Floats{}) + zero;
  return Lesser(Greater(code, Splat(kLowest)), Splat(kLowest + 255));
}

constexpr Entry kCodes[] = {
    {"quantize_uint8", Map<float>([](Floats x, Floats scale, Floats zero) {
       return NearestCode<0>(x, scale, zero);
     })},
    {"quantize_int8", Map<float>([](Floats x, Floats scale, Floats zero) {
       return NearestCode<-128>(x, scale, zero);
     })},
    {"dequantize",
     Map<float>([](Floats code, Floats scale, Floats zero) { return (code - zero) * scale; })},
    {"dequantize_onto", Map<float>([](Floats code, Floats scale, Floats zero, Floats addend) {
       return (code - zero) * scale + addend;
     })},
    {}};

template <class T>
RowLoop FindFor(const char* name) {
  return Search(name, kSignless<T>, kOrdered<T>, kClipping<T>, kReal<T>);
}

RowLoop Find(const char* name, DType dtype) {
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64)
    return TableFor<IntegerLoops, kIsa>().find(name, dtype);
  if (const RowLoop loop = Search(name, kCodes); loop && dtype == DType::kFloat32) return loop;
  const RowLoop loop = dtype == DType::kFloat32 ? FindFor<float>(name) : FindFor<double>(name);
  return loop ? loop : TableFor<ElementaryLoops, kIsa>().find(name, dtype);
}

}  // namespace

template <>
const FunctionLoops& TableFor<FunctionLoops, kIsa>() {
  static constexpr FunctionLoops kLoops = {Find};
  return kLoops;
}

}  // namespace mxlite::native

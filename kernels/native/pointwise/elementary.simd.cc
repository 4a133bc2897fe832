// The row loops of powers, and of elementary and special functions.
#include <cmath>

#include "native/pointwise/exponentials.h"
#include "native/pointwise/mapping.h"
#include "native/pointwise/powers.h"
#include "native/pointwise/trigonometry.h"

namespace mxlite::native {
namespace {

template <class T, int kHalves>
constexpr RowLoop kFixedPowerRow = Map<T>([](Vector<T> x) { return FixedPower<kHalves>(x); });

// One power is too long a chain of steps for the processor to overlap with the next. So several
// vectors take their logarithms, and then their exponentials.
template <class T, class V = Vector<T>>
[[gnu::flatten]] void AnyPowerRow(void* out, RowInputs inputs, int64_t count) {
  constexpr int kVectors = 16;
  const T* rows[] = {static_cast<const T*>(inputs.data[0]), static_cast<const T*>(inputs.data[1])};
  const int64_t steps[] = {inputs.uniform & 1 ? 0 : kWidth<T>, inputs.uniform & 2 ? 0 : kWidth<T>};
  const auto load = [&](int input, int v) {
    return steps[input] ? LoadAs<V>(rows[input] + v * kWidth<T>) : Filled<V>(*rows[input]);
  };
  T* to = static_cast<T*>(out);
  for (; count >= kVectors * kWidth<T>; count -= kVectors * kWidth<T>) {
    decltype(LogOfBase(V{})) logs[kVectors];
#pragma GCC unroll 1
    for (int v = 0; v < kVectors; ++v) logs[v] = LogOfBase(Magnitude(load(0, v)));
#pragma GCC unroll 1
    for (int v = 0; v < kVectors; ++v, to += kWidth<T>)
      StoreAs(to, Power(load(0, v), load(1, v), logs[v]));
    rows[0] += kVectors * steps[0];
    rows[1] += kVectors * steps[1];
  }
  const void* rest[] = {rows[0], rows[1]};
  constexpr RowLoop kRest = Map<T>([](V x, V y) { return PowerOutOfLine(x, y); });
  if (count > 0) kRest(to, {rest, 2, inputs.uniform}, count);
}

// The exponent is a run-time argument, so its commonest values are picked out here.
template <class T>
void PowerRow(void* out, RowInputs inputs, int64_t count) {
  const bool is_fixed = inputs.uniform & 2 || count == 1;
  const T halves = is_fixed ? 2 * *static_cast<const T*>(inputs.data[1]) : 0;
  RowLoop loop = AnyPowerRow<T>;
  [&]<int... kHalves>(std::integer_sequence<int, kHalves...>) {
    ((loop = halves == kHalves ? kFixedPowerRow<T, kHalves> : loop), ...);
  }(std::integer_sequence<int, -4, -3, -2, -1, 1, 2, 3, 4, 6, 8>{});
  loop(out, inputs, count);
}

// NumPy serves the other functions in float64.
template <class T, class V = Vector<T>>
constexpr Entry kEitherWidth[] = {{"exp", Map<T>([](V x) { return Exp(x); })},
                                  {"log", Map<T>([](V x) { return Log(x); })},
                                  {"sin", Map<T>([](V x) { return Sin(x); })},
                                  {"cos", Map<T>([](V x) { return Cos(x); })},
                                  {"tanh", Map<T>([](V x) { return Tanh(x); })},
                                  {"sigmoid", Map<T>([](V x) { return Sigmoid(x); })},
                                  {"power", PowerRow<T>},
                                  {"np.power", PowerRow<T>},
                                  {}};

constexpr Entry kFloat32Only[] = {
    {"expm1", Map<float>([](Floats x) { return Expm1(x); })},
    {"log1p", Map<float>([](Floats x) { return Log1p(x); })},
    {"log2", Map<float>([](Floats x) { return Log2(x); })},
    {"log10", Map<float>([](Floats x) { return Log10(x); })},
    {"softrelu", Map<float>([](Floats x) { return Softplus(x); })},
    {"erf", Map<float>([](Floats x) { return Erf(x); })},
    {"gelu", Map<float>([](Floats x) { return Gelu(x); })},
    {"cbrt", Map<float>([](Floats x) { return Cbrt(x); })},
    {"rcbrt", Map<float>([](Floats x) { return 1 / Cbrt(x); })},
    {"tan", Map<float>([](Floats x) { return Tan(x); })},
    {"arcsin", Map<float>([](Floats x) { return Asin(x); })},
    {"arccos", Map<float>([](Floats x) { return Acos(x); })},
    {"arctan", Map<float>([](Floats x) { return Atan(x); })},
    {"sinh", Map<float>([](Floats x) { return Sinh(x); })},
    {"cosh", Map<float>([](Floats x) { return Cosh(x); })},
    {"arcsinh", Map<float>([](Floats x) { return Asinh(x); })},
    {"arccosh", Map<float>([](Floats x) { return Acosh(x); })},
    {"arctanh", Map<float>([](Floats x) { return Atanh(x); })},
    {"hypot", Map<float>([](Floats a, Floats b) { return Hypot(a, b); })},
    {"np.arctan2", Map<float>([](Floats y, Floats x) { return Atan2(y, x); })},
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

RowLoop Find(const char* name, DType dtype) {
  if (dtype == DType::kFloat32)
    return Search(name, kEitherWidth<float>, kFloat32Only, kLibm<float>);
  return dtype == DType::kFloat64 ? Search(name, kEitherWidth<double>, kLibm<double>) : nullptr;
}

}  // namespace

template <>
const ElementaryLoops& TableFor<ElementaryLoops, kIsa>() {
  static constexpr ElementaryLoops kLoops = {{Find}};
  return kLoops;
}

}  // namespace mxlite::native

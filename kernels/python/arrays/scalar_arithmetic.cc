// Promotes two numbers as NumPy does, and computes with them in 64 bits.
#include "python/arrays/scalar_arithmetic.h"

#include <cmath>
#include <optional>

#include "python/arrays/scalar.h"

namespace mxlite::python {
namespace {

constexpr bool IsSignedInteger(DType dtype) {
  return dtype >= DType::kInt8 && dtype <= DType::kInt64;
}

struct Number {
  // False for what is no plain real number, or is more than its value.
  [[gnu::always_inline]] bool Read(PyObject* object) {
    if (IsScalar(object)) {
      if (ScalarOf(object).origin || ScalarOf(object).device) return false;
      return Load(ScalarOf(object).dtype, ValueOfScalar(object));
    }
    if (PyFloat_CheckExact(object)) {
      is_weak = true;
      return Load(DType::kFloat64, ValueOfScalar(object));
    }
    if (PyLong_CheckExact(object)) {
      int overflow;
      const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
      is_weak = true;
      return !overflow && Load(DType::kInt64, &value);
    }
    const std::optional<DType> found = DTypeOfScalar(object);
    return found && Load(*found, ValueOfScalar(object));
  }

  [[gnu::always_inline]] bool Load(DType given, const void* value) {
    const auto load = [&]<class T>(T typed) {
      std::memcpy(&typed, value, sizeof(T));
      if constexpr (std::is_integral_v<T>) integer = static_cast<int64_t>(typed);
      real = static_cast<double>(typed);
      return true;
    };
    // clang-format off
    switch (dtype = given) {
      case DType::kFloat64: return load(double{});
      case DType::kFloat32: return load(float{});
      case DType::kInt64: return load(int64_t{});
      case DType::kInt32: return load(int32_t{});
      case DType::kInt16: return load(int16_t{});
      case DType::kInt8: return load(int8_t{});
      case DType::kUInt64: return load(uint64_t{}) && integer >= 0;
      case DType::kUInt32: return load(uint32_t{});
      case DType::kUInt16: return load(uint16_t{});
      case DType::kUInt8: return load(uint8_t{});
      default: return false;
    }
    // clang-format on
  }

  DType dtype;
  bool is_weak = false;  // A Python number takes on the other operand's precision.
  int64_t integer = 0;
  double real;
};

// The dtype in which NumPy computes, if it is one operand's and holds the other.
[[gnu::always_inline]] inline std::optional<DType> Promote(const Number& a, const Number& b) {
  if (a.dtype == b.dtype) return a.dtype;
  if (a.is_weak || b.is_weak) {
    const Number &weak = a.is_weak ? a : b, &strong = a.is_weak ? b : a;
    if (strong.dtype == DType::kFloat32) {
      const bool survives = weak.real == 0 || std::isnormal(static_cast<float>(weak.real));
      return survives ? std::optional(DType::kFloat32) : std::nullopt;
    }
    if (IsIntegral(weak.dtype) && IsIntegral(strong.dtype)) {
      return Holds(strong.dtype, weak.integer) ? std::optional(strong.dtype) : std::nullopt;
    }
  }
  if (a.dtype == DType::kFloat64 || b.dtype == DType::kFloat64) return DType::kFloat64;
  if (!IsIntegral(a.dtype) || !IsIntegral(b.dtype) || SizeOf(a.dtype) == SizeOf(b.dtype)) return {};
  const auto [narrow, wide] = std::minmax(
      {a.dtype, b.dtype}, [](DType first, DType second) { return SizeOf(first) < SizeOf(second); });
  return IsSignedInteger(wide) || !IsSignedInteger(narrow) ? std::optional(wide) : std::nullopt;
}

template <class T>
std::optional<T> OfReals(int slot, T a, T b) {
  T result;
  // clang-format off
  switch (slot) {
    case Py_nb_add: result = a + b; break;
    case Py_nb_subtract: result = a - b; break;
    case Py_nb_multiply: result = a * b; break;
    case Py_nb_true_divide: result = a / b; break;
    case Py_nb_power: result = std::pow(a, b); break;
    case Py_nb_negative: return -a;
    case Py_nb_absolute: return std::abs(a);
    default: return {};
  }
  // clang-format on
  if (std::isnormal(result)) return result;
  // Any other zero is an underflow.
  const bool is_exact = slot == Py_nb_add || slot == Py_nb_subtract || a == 0 || b == 0;
  return result == 0 && is_exact ? std::optional(result) : std::nullopt;
}

std::optional<int64_t> OfIntegers(int slot, int64_t a, int64_t b) {
  int64_t result = 0;
  bool fails = false;
  const bool is_shift = b >= 0 && b < 63;
  // clang-format off
  switch (slot) {
    case Py_nb_add: fails = __builtin_add_overflow(a, b, &result); break;
    case Py_nb_subtract: fails = __builtin_sub_overflow(a, b, &result); break;
    case Py_nb_multiply: fails = __builtin_mul_overflow(a, b, &result); break;
    case Py_nb_floor_divide: if (b <= 0) return {}; return a / b - (a % b < 0);
    case Py_nb_remainder: if (b <= 0) return {}; return a % b + (a % b < 0 ? b : 0);
    case Py_nb_and: return a & b;
    case Py_nb_or: return a | b;
    case Py_nb_xor: return a ^ b;
    case Py_nb_invert: return ~a;
    case Py_nb_rshift: if (!is_shift) return {}; return a >> b;
    case Py_nb_lshift: fails = !is_shift || __builtin_mul_overflow(a, int64_t{1} << b, &result); break;
    case Py_nb_absolute: if (a >= 0) return a; [[fallthrough]];
    case Py_nb_negative: fails = __builtin_sub_overflow(0, a, &result); break;
    default: return {};
  }
  // clang-format on
  return fails ? std::nullopt : std::optional(result);
}

template <class T>
py::object ScalarIfAny(DType dtype, std::optional<T> value) {
  return value ? NewScalar(dtype, &*value) : py::object();
}

template <class T>
bool IsOrdered(int comparison, T a, T b) {
  const bool answers[] = {a<b, a <= b, a == b, a != b, a> b, a >= b};  // Py_LT to Py_GE.
  return answers[comparison];
}

}  // namespace

py::object TryScalarArithmetic(int slot, PyObject* left, PyObject* right) {
  Number a, b;
  if (!a.Read(left) || !b.Read(right ? right : left)) return {};
  const std::optional<DType> dtype = Promote(a, b);
  if (!dtype) return {};
  // NumPy may leave a mixed power to its ufunc, which rounds differently from the C library.
  if (slot == Py_nb_power && !((a.is_weak || a.dtype == dtype) && (b.is_weak || b.dtype == dtype)))
    return {};
  if (dtype == DType::kFloat32) return ScalarIfAny(*dtype, OfReals<float>(slot, a.real, b.real));
  if (dtype == DType::kFloat64 || slot == Py_nb_true_divide) {
    return ScalarIfAny(DType::kFloat64, OfReals(slot, a.real, b.real));
  }
  const std::optional<int64_t> result = OfIntegers(slot, a.integer, b.integer);
  static_assert(std::endian::native == std::endian::little);  // A narrow value comes first.
  return result && Holds(*dtype, *result) ? NewScalar(*dtype, &*result) : py::object();
}

py::object TryScalarComparison(int comparison, PyObject* left, PyObject* right) {
  Number a, b;
  if (!a.Read(left) || !b.Read(right)) return {};
  const std::optional<DType> dtype = Promote(a, b);
  if (!dtype) return {};
  const bool answer = dtype == DType::kFloat32   ? IsOrdered<float>(comparison, a.real, b.real)
                      : dtype == DType::kFloat64 ? IsOrdered(comparison, a.real, b.real)
                                                 : IsOrdered(comparison, a.integer, b.integer);
  return NewScalar(DType::kBool, &answer);
}

}  // namespace mxlite::python

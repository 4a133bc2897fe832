// Integers behave as Python's do, as far as 64 bits hold them.
#include "python/refitting/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

namespace mxlite::python {
namespace {

bool Compute(Operation operation, int64_t a, int64_t b, int64_t& result) {
  const double x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
  const auto real = [&](double value) {
    result = std::bit_cast<int64_t>(value);
    return value - value == 0;  // It is finite.
  };
  switch (operation) {
    case Operation::kAdd:
      return !__builtin_add_overflow(a, b, &result);
    case Operation::kSubtract:
      return !__builtin_sub_overflow(a, b, &result);
    case Operation::kMultiply:
      return !__builtin_mul_overflow(a, b, &result);
    case Operation::kFloorDivide:
    case Operation::kModulo: {
      if (b == 0 || a == INT64_MIN) return false;
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      result = operation == Operation::kModulo ? a % b + rounded_up * b : a / b - rounded_up;
      return true;
    }
    case Operation::kLeast:
      result = std::min(a, b);
      return true;
    case Operation::kToReal:
      return real(static_cast<double>(a));
    case Operation::kCeiling:
      if (!(std::abs(x) < 0x1p63)) return false;
      result = static_cast<int64_t>(std::ceil(x));
      return true;
    case Operation::kAddReals:
      return real(x + y);
    case Operation::kSubtractReals:
      return real(x - y);
    case Operation::kMultiplyReals:
      return real(x * y);
    case Operation::kDivideReals:
      return real(x / y);
    default:
      result = operation == Operation::kEqual  ? a == b
               : operation == Operation::kLess ? a < b
                                               : x < y;
      return true;
  }
}

}  // namespace

bool Evaluate(std::span<const Instruction> instructions, int64_t* registers, Sources sources) {
  for (const auto [operation, target, left, right] : instructions) {
    int64_t result;
    if (operation == Operation::kLoad) {
      result = sources[left][right];
    } else if (!Compute(operation, registers[left], registers[right], result) ||
               (operation >= Operation::kEqual && result != registers[target])) {
      return false;
    }
    registers[target] = result;
  }
  return true;
}

int Arithmetic::Add(int64_t value, bool is_late) {
  // Planning that loops over an extent would take longer to replay than to repeat.
  if (values.size() == 20'000) throw std::length_error("the planning is too long");
  values.push_back(value);
  is_late_.push_back(is_late);
  return static_cast<int>(values.size()) - 1;
}

int Arithmetic::Constant(int64_t value) {
  const auto [entry, is_new] = known_.try_emplace({-1, value, 0}, values.size());
  return is_new ? Add(value, false) : entry->second;
}

int Arithmetic::Load(int source, int place, int64_t value) {
  const auto [entry, is_new] =
      known_.try_emplace({static_cast<int>(Operation::kLoad), source, place}, values.size());
  if (is_new) early.push_back({Operation::kLoad, Add(value, false), source, place});
  return entry->second;
}

int Arithmetic::Apply(Operation operation, int left, int right) {
  int64_t result;
  if (!Compute(operation, values[left], values[right], result))
    throw std::range_error("the result does not fit");
  const auto [entry, is_new] =
      known_.try_emplace({static_cast<int>(operation), left, right}, values.size());
  if (is_new) {
    const bool is_late = is_late_[left] || is_late_[right];
    (is_late ? late : early).push_back({operation, Add(result, is_late), left, right});
  }
  return entry->second;
}

}  // namespace mxlite::python

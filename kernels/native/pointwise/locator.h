// Finding the first element of a pass's input during a run.
#pragma once

#include <cmath>

#include "mxlite/error.h"
#include "mxlite/kernel.h"
#include "native/pointwise/total.h"

namespace mxlite::native {

inline void Require(bool condition, const char* what) {
  if (!condition) throw Error(ErrorKind::kValue, std::string("a pass needs ") + what);
}

// What the sources of a pass refer to.
struct Memory {
  Inputs inputs;
  Outputs outputs;
  const Scalar* arguments;
  // Where element 0 of a kBlock operand would be. Only the block itself need exist.
  uintptr_t block = 0;
  Total* totals = nullptr;  // This thread's, for each output that is one.
};

class Locator {
 public:
  // Room for a scalar of any dtype.
  struct alignas(8) Slot {
    std::byte bytes[8];
  };

  explicit Locator(const PassOperand& operand)
      : source_(operand.source), offset_(operand.offset * SizeOf(operand.dtype)) {
    if (!source_.is_scalar()) return;
    const auto find = ActiveTable<CastLoops>().find;
    // As in Scalar::As, integers come from the exact value and the other dtypes from the real one.
    is_integer_ = operand.dtype >= DType::kInt8 && operand.dtype <= DType::kUInt64;
    cast_ = find(operand.dtype, is_integer_ ? DType::kInt64 : DType::kFloat64);
    Require(cast_, "a cast to the dtype of its scalar");
    if (source_.kind == Source::Kind::kBound && is_integer_ && SizeOf(operand.dtype) < 8) {
      const int64_t values = int64_t{1} << 8 * SizeOf(operand.dtype);
      lowest_ = operand.dtype >= DType::kUInt8 ? 0 : -values / 2;
      highest_ = lowest_ + values - 1;
    } else if (source_.kind >= Source::Kind::kHalf) {
      to_half_ = find(DType::kFloat16, DType::kFloat64);
      from_half_ = find(operand.dtype, DType::kFloat16);
    } else if (source_.kind == Source::Kind::kConstant) {
      const double value = source_.constant;
      Convert({value, static_cast<int64_t>(is_integer_ ? value : 0), false}, constant_);
    }
  }

  const std::byte* operator()(const Memory& memory, Slot& slot) const {
    switch (source_.kind) {
      case Source::Kind::kArray:
        return static_cast<const std::byte*>(memory.inputs[source_.position]) + offset_;
      case Source::Kind::kBlock:
        return reinterpret_cast<const std::byte*>(memory.block + offset_);
      case Source::Kind::kConstant:
        return constant_.bytes;
      default:
        Convert(memory.arguments[source_.position], slot);
        return slot.bytes;
    }
  }

 private:
  void Convert(const Scalar& scalar, Slot& slot) const {
    const int64_t integer = std::clamp(scalar.integer, lowest_, highest_);
    const void* value = is_integer_ ? static_cast<const void*>(&integer) : &scalar.real;
    if (!to_half_ || !IsRounded(std::abs(scalar.real))) return cast_(slot.bytes, {&value, 1, 0}, 1);
    Slot half;
    to_half_(half.bytes, {&value, 1, 0}, 1);
    value = half.bytes;
    from_half_(slot.bytes, {&value, 1, 0}, 1);
  }

  bool IsRounded(double size) const {
    return source_.kind == Source::Kind::kHalf || (size >= 0x1p-14 && size <= 65504);
  }

  Source source_;
  int64_t offset_;
  bool is_integer_ = false;
  int64_t lowest_ = INT64_MIN, highest_ = INT64_MAX;
  RowLoop cast_ = nullptr, to_half_ = nullptr, from_half_ = nullptr;
  Slot constant_{};
};

}  // namespace mxlite::native

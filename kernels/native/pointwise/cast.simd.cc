// Casts between the real dtypes, with the results of NumPy's astype.
#include <type_traits>

#include "native/rows.h"
#include "native/vector.h"

namespace mxlite::native {
namespace {

enum class Half : uint16_t {};
enum class Bool : uint8_t {};  // Any byte but zero is true.

// The float16 conversions are free of branches, so that the compiler vectorises them.
MXLITE_INLINE float Widen(Half half) {
  const uint32_t bits = static_cast<uint16_t>(half), magnitude = bits & 0x7fff;
  const uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f;
  const uint32_t wide =
      magnitude < 0x400 ? LoadAs<uint32_t>(&subnormal) : (magnitude << 13) + (rebias << 23);
  return __builtin_bit_cast(float, wide | (bits & 0x8000) << 16);
}

// Rounds once, to nearest even.
template <class Real>
MXLITE_INLINE Half Narrow(Real value) {
  constexpr bool kIsFloat = sizeof(Real) == 4;
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  constexpr int kDropped = (kIsFloat ? 23 : 52) - 10;
  constexpr Bits kRebias = Bits{(kIsFloat ? 127 : 1023) - 15} << 10;
  // Its last place is that of a float16 subnormal, so adding it rounds to one.
  constexpr Real kRounder = kIsFloat ? 0x1p-1 : 0x1p28;

  const Bits bits = __builtin_bit_cast(Bits, value), magnitude = bits << 1 >> 1;
  const Real size = __builtin_bit_cast(Real, magnitude);
  const Bits half_place = (Bits{1} << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
  const Bits normal = ((magnitude + half_place) >> kDropped) - kRebias;
  const Bits subnormal =
      __builtin_bit_cast(Bits, size + kRounder) - __builtin_bit_cast(Bits, kRounder);
  const Bits finite = size < Real{0x1p-14} ? subnormal : normal;
  const Bits special = size == size ? 0x7c00 : 0x7e00;
  return static_cast<Half>((size < 65536 ? finite : special) |
                           (bits >> (8 * sizeof(Bits) - 16) & 0x8000));
}

// NumPy leaves NaN and values out of range to the processor. These are x86's results.
template <class Integer, class Real>
MXLITE_INLINE Integer Truncate(Real value) {
  constexpr bool kIsLong = sizeof(Integer) == 8 || std::is_same_v<Integer, uint32_t>;
  using Wide = std::conditional_t<kIsLong, int64_t, int32_t>;
  constexpr Real kLimit = sizeof(Wide) == 8 ? 0x1p63 : 0x1p31;
#if defined(__AVX2__) && !defined(__AVX512DQ__)
  // There is no vector form, and the scalar instruction needs no check.
  if constexpr (sizeof(Wide) == 8) {
    return sizeof(Real) == 4 ? _mm_cvttss_si64(_mm_set_ss(value))
                             : _mm_cvttsd_si64(_mm_set_sd(value));
  }
#endif
  // Masking, where GCC would move a choice past the conversion and make it on every narrower width.
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  const Bits fits =
      -Bits{(sizeof(Real) == 4 ? __builtin_fabsf(value) : __builtin_fabs(value)) < kLimit};
  const Bits bits =
      (__builtin_bit_cast(Bits, value) & fits) | (__builtin_bit_cast(Bits, -kLimit) & ~fits);
  return static_cast<Integer>(static_cast<Wide>(__builtin_bit_cast(Real, bits)));
}

template <class To, class From>
MXLITE_INLINE To Convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return Convert<To>(Widen(value));
  } else if constexpr (std::is_same_v<From, Bool>) {
    // This is `value != 0`, in a form that GCC does not turn into a branch.
    return Convert<To>((static_cast<uint8_t>(value) + 255) >> 8);
  } else if constexpr (std::is_same_v<To, Bool>) {
    return static_cast<Bool>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    // An integer that float32 would round is infinite in float16 anyway.
    return Narrow<std::conditional_t<std::is_same_v<From, double>, double, float>>(value);
  } else if constexpr (std::is_same_v<To, uint64_t> && std::is_floating_point_v<From>) {
    const bool is_high = value >= From{0x1p63};
    return Truncate<To>(is_high ? value - From{0x1p63} : value) ^ uint64_t { is_high } << 63;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return Truncate<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void CastRow(void* out, RowInputs inputs, int64_t count) {
  To* to = static_cast<To*>(out);
  const From* from = static_cast<const From*>(inputs.data[0]);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) to[i] = Convert<To>(from[i]);
}

#if defined(__AVX2__)
// Whole vectors go through F16C, or its AVX-512 form.
template <class To, class From>
[[gnu::target("f16c")]] void HalfRow(void* out, RowInputs inputs, int64_t count) {
  To* to = static_cast<To*>(out);
  const From* from = static_cast<const From*>(inputs.data[0]);
  constexpr int kStep = kIsa == Isa::kAvx512 ? 16 : 8;
  for (; count >= kStep; count -= kStep, to += kStep, from += kStep) {
#if defined(__AVX512F__)
    if constexpr (std::is_same_v<To, Half>) {
      StoreAs(to, _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
    } else {
      StoreAs(to, _mm512_maskz_cvtph_ps(0xffff, LoadAs<Vector<long long, 32>>(from)));
    }
#else
    if constexpr (std::is_same_v<To, Half>) {
      StoreAs(to, _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
    } else {
      StoreAs(to, _mm256_cvtph_ps(LoadAs<Vector<long long, 16>>(from)));
    }
#endif
  }
  const void* rest = from;
  if (count > 0) CastRow<To, From>(to, {&rest, 1, 0}, count);
}
#endif

template <class Visitor>
RowLoop WithType(DType dtype, Visitor visit) {
  if (dtype == DType::kBool) return visit(Bool{});
  if (dtype == DType::kInt8) return visit(int8_t{});
  if (dtype == DType::kUInt8) return visit(uint8_t{});
  if (dtype == DType::kInt16) return visit(int16_t{});
  if (dtype == DType::kUInt16) return visit(uint16_t{});
  if (dtype == DType::kInt32) return visit(int32_t{});
  if (dtype == DType::kUInt32) return visit(uint32_t{});
  if (dtype == DType::kInt64) return visit(int64_t{});
  if (dtype == DType::kUInt64) return visit(uint64_t{});
  if (dtype == DType::kFloat16) return visit(Half{});
  if (dtype == DType::kFloat32) return visit(float{});
  if (dtype == DType::kFloat64) return visit(double{});
  return nullptr;
}

RowLoop Find(DType to, DType from) {
#if defined(__AVX2__)
  if (to == DType::kFloat16 && from == DType::kFloat32) return HalfRow<Half, float>;
  if (to == DType::kFloat32 && from == DType::kFloat16) return HalfRow<float, Half>;
#endif
  return WithType(to, [from]<class To>(To) {
    return WithType(from, []<class From>(From) -> RowLoop {
      // Integers wrap, so a result's signedness changes no bit.
      if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
        return CastRow<std::make_unsigned_t<To>, From>;
      } else {
        return CastRow<To, From>;
      }
    });
  });
}

}  // namespace

template <>
const CastLoops& TableFor<CastLoops, kIsa>() {
  static constexpr CastLoops kLoops = {Find};
  return kLoops;
}

}  // namespace mxlite::native

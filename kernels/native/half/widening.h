// A vector of float16 as float32, for *.simd.cc files.
#pragma once

#include "native/math.h"

namespace mxlite::native {
namespace {

MXLITE_INLINE Floats FromHalves(Vector<uint16_t, kVectorBytes / 2> halves) {
#if defined(__AVX2__) && MXLITE_VECTOR_BYTES == (defined(__AVX512F__) ? 64 : 32)
  Floats values;
  asm("vcvtph2ps %1, %0" : "=v"(values) : "vm"(halves));  // F16C, which isa.cc has checked.
  return values;
#else
  const Ints bits = __builtin_convertvector(halves, Ints), magnitude = bits & 0x7fff;
  const Ints normal =
      (magnitude << 13) + (magnitude >= 0x7c00 ? Ints{} + (224 << 23) : Ints{} + (112 << 23));
  const Floats subnormal = __builtin_convertvector(magnitude, Floats) * 0x1p-24f;
  return FromBits((magnitude < 0x400 ? BitsOf(subnormal) : normal) | (bits & 0x8000) << 16);
#endif
}

}  // namespace
}  // namespace mxlite::native

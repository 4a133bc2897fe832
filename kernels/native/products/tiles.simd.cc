// The microkernels of float32 and bfloat16.
#include "native/products/strips.h"

namespace mxlite::native {
namespace {

struct FloatSums {
  static constexpr bool kHasCodes = false;

  template <int kRows, int kVectors>
  MXLITE_INLINE static void Deliver(Floats (&sums)[kRows][kVectors], const Block& block,
                                    const Tile<kRows, kVectors>& tile) {
    float* const out = block.out;
    const int64_t out_stride = block.out_stride, residual_stride = block.residual_stride;
    if (block.accumulates) {
      tile.ForEach(out, out_stride,
                   [&](int row, int vector, float* at, int64_t lanes)
                       MXLITE_LAMBDA { sums[row][vector] += LoadUpTo(at, lanes); });
    }
    if (block.epilogue) {
      Finish(sums, *block.epilogue, block.first_channel + tile.column, block.residual,
             [&](int row, int vector) MXLITE_LAMBDA {
               const float* first = tile.In(block.residual, residual_stride);
               return LoadUpTo(first + row * residual_stride + vector * kLanes, tile.lanes(vector));
             });
    }
    tile.ForEach(out, out_stride, [&](int row, int vector, float* at, int64_t lanes) MXLITE_LAMBDA {
      StoreUpTo(at, sums[row][vector], lanes);
    });
  }
};

struct Float32 : FloatSums {
  MXLITE_INLINE static Floats Broadcast(const float* word) { return Splat(*word); }
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) { return sum + a * b; }

  static void Pack(float* words, const float* const* terms, int64_t count) {
    std::memcpy(words, terms[0], count * sizeof(float));
  }
};

struct Bfloat16 : FloatSums {
  MXLITE_INLINE static Floats Broadcast(const float* word) {
    return FromBits(Ints{} + LoadAs<int32_t>(word));
  }
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) {
#if defined(__AVX512F__) && MXLITE_VECTOR_BYTES == 64
    // Enabling the extension for the whole file would shut out the processors that lack it.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum += FromBits(BitsOf(a) & ~0xffff) * FromBits(BitsOf(b) & ~0xffff);
    sum += FromBits(BitsOf(a) << 16) * FromBits(BitsOf(b) << 16);
#endif
    return sum;
  }

  // Rounds each to the nearest, with ties to even.
  MXLITE_INLINE static uint32_t Pair(float first, float second) {
    const auto rounded = [](float value) MXLITE_LAMBDA {
      const uint32_t bits = __builtin_bit_cast(uint32_t, value);
      return (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) & ~0xffffu;
    };
    return rounded(first) >> 16 | rounded(second);
  }

  static void Pack(float* words, const float* const* terms, int64_t count) {
    const float *first = terms[0], *second = terms[1];
    for (int64_t i = 0; i < count; ++i) StoreAs(words + i, Pair(first[i], second[i]));
  }

  static void Encode(const Runs& given, const Grid*, int64_t) {
    const Runs runs = given;
    for (int64_t run = 0; run < runs.count; ++run) {
      const float* from = static_cast<const float*>(runs.from) + run * runs.from_stride;
      float* to = runs.to + run * runs.to_stride;
      for (int64_t i = 0; i < runs.length / 2; ++i)
        StoreAs(to + i, Pair(from[2 * i], from[2 * i + 1]));
      if (runs.length % 2) StoreAs(to + runs.length / 2, Pair(from[runs.length - 1], 0));
    }
  }
};

constexpr Microkernel kMicrokernels[] = {
    {"", Precision::kFloat32, Extension::kNone, 1, Multiply<Float32>, Float32::Pack},
#if defined(__AVX512F__) || !defined(__AVX2__)
    // The portable variant imitates the instruction, so that every machine can test what surrounds
    // it.
    {"", Precision::kBfloat16, kIsa == Isa::kAvx512 ? Extension::kBfloat16 : Extension::kNone, 2,
     Multiply<Bfloat16>, Bfloat16::Pack, Bfloat16::Encode},
#endif
};

}  // namespace

template <>
const TileLoops& TableFor<TileLoops, kIsa>() {
  static constexpr TileLoops kLoops{kLanes, kPanelColumns, Multiply<Float32>};
  return kLoops;
}

template <>
const FloatMicrokernels& TableFor<FloatMicrokernels, kIsa>() {
  static constexpr FloatMicrokernels kTable{
      {kMicrokernels, sizeof kMicrokernels / sizeof *kMicrokernels}};
  return kTable;
}

}  // namespace mxlite::native

// The microkernels of int8. Their sums are exact, so all of them give the same ones.
#include "native/products/code_vectors.h"
#include "native/products/strips.h"

namespace mxlite::native {
namespace {

// A word holds as many codes as fit in it, each as a `Code`. The tile's "floats" are int32 sums.
// The products are of left codes less `kOffset`, which `Deliver` makes up for with the zero point.
template <class Code, int32_t kOffset = 0>
struct IntegerSums {
  static constexpr bool kHasCodes = true;
  static constexpr int kPerWord = sizeof(float) / sizeof(Code);

  MXLITE_INLINE static Floats Broadcast(const float* word) {
    return FromBits(Ints{} + LoadAs<int32_t>(word));
  }

  template <int kRows, int kVectors>
  MXLITE_INLINE static void Deliver(Floats (&sums)[kRows][kVectors], const Block& block,
                                    const Tile<kRows, kVectors>& tile) {
    const Codes& codes = *block.codes;
    const int64_t channel = block.first_channel + tile.column;
    const Epilogue* epilogue = block.epilogue;
    if (kPerWord == 2 && codes.sums) {
      tile.ForEach(codes.sums, codes.sum_stride,
                   [&](int row, int vector, const float* at, int64_t)
                       MXLITE_LAMBDA { sums[row][vector] = Load(at); });
    }
    const Grid* grid = codes.grids + tile.row * codes.grid_step;
    MXLITE_UNROLL
    for (int row = 0; row < kRows; ++row, grid += codes.grid_step) {
      const auto each = [&](const auto& change) MXLITE_LAMBDA {
        MXLITE_UNROLL
        for (int vector = 0; vector < kVectors; ++vector)
          sums[row][vector] = change(sums[row][vector], channel + vector * kLanes);
      };
      // A grid's is zero after a relu.
      if (const uint32_t zero = grid->zero - kOffset) {
        each([&](Floats sum, int64_t at) MXLITE_LAMBDA {
          const Unsigneds excess = LoadAs<Unsigneds>(codes.weight_sums + at) * zero;
          return reinterpret_cast<Floats>(reinterpret_cast<Unsigneds>(sum) - excess);
        });
      }
      if (!epilogue) continue;
      each([&](Floats sum, int64_t at) MXLITE_LAMBDA {
        const Floats scale = Load(epilogue->scale + at) * grid->scale;
        return ToFloats(BitsOf(sum)) * scale + Load(epilogue->after + at);
      });
    }
    const int64_t stride = block.out_stride;  // The residual's too.
    const Floats weight = Splat(codes.residual_scale);
    if (codes.residual) {
      const Ints flip = Ints{} + codes.residual_flip;
      tile.ForEach(codes.residual, stride,
                   [&](int row, int vector, const uint8_t* at, int64_t lanes) MXLITE_LAMBDA {
                     sums[row][vector] += ToFloats(LoadCodes(at, lanes) ^ flip) * weight;
                   });
    } else if (block.residual) {
      tile.ForEach(block.residual, stride,
                   [&](int row, int vector, const float* at, int64_t lanes)
                       MXLITE_LAMBDA { sums[row][vector] += LoadUpTo(at, lanes) * weight; });
    }
    if (epilogue && epilogue->clips) {
      const Floats low = Splat(epilogue->low), high = Splat(epilogue->high);
      MXLITE_UNROLL
      for (auto& row : sums) {
        MXLITE_UNROLL
        for (Floats& sum : row) sum = AtMost(AtLeast(sum, low), high);
      }
    }
    if (codes.out) {
      const Unsigneds zero = Unsigneds{} + codes.out_zero;
      tile.ForEach(
          codes.out, stride, [&](int row, int vector, uint8_t* at, int64_t lanes) MXLITE_LAMBDA {
            const Unsigneds steps = reinterpret_cast<Unsigneds>(Nearest(sums[row][vector]));
            StoreCodes(at, reinterpret_cast<Ints>(steps + zero), lanes);
          });
    } else {
      tile.ForEach(block.out, stride,
                   [&](int row, int vector, float* at, int64_t lanes)
                       MXLITE_LAMBDA { StoreUpTo(at, sums[row][vector], lanes); });
    }
  }

  static void Pack(float* words, const float* const* terms, int64_t count) {
    constexpr int kBits = 8 * sizeof(Code);
    for (int64_t at = 0; at < count; at += kLanes) {
      Unsigneds word{};
      for (int term = 0; term < kPerWord; ++term) {
        const auto codes = reinterpret_cast<Unsigneds>(Nearest(Load(terms[term] + at)));
        word |= (codes & ((1u << kBits) - 1)) << term * kBits;
      }
      StoreAs(words + at, word);
    }
  }

  template <class T>
  MXLITE_INLINE static void Interleave(const Runs& runs, const auto& codes) {
    for (int64_t run = 0; run < runs.count; run += kLanes) {
      const int64_t count = runs.count - run < kLanes ? runs.count - run : kLanes;
      float* to = runs.to + run * runs.to_stride;
      for (int64_t term = 0; term < runs.length; ++to) {
        Ints words{};
        for (int place = 0; place < kPerWord && term < runs.length; ++place, ++term) {
          const T* from = static_cast<const T*>(runs.from) + term * runs.plane + run;
          words |= (codes(from, count) & 0xff) << place * 8 * sizeof(Code);
        }
        if (runs.to_stride == 1) {
          StoreUpTo(to, FromBits(words), count);
        } else {
          for (int lane = 0; lane < count; ++lane)
            StoreAs<int32_t>(to + lane * runs.to_stride, words[lane]);
        }
      }
    }
  }

  // `read(run)` gives what turns an address and a count into codes. Those past a run's end meet
  // weights of zero.
  template <class T>
  MXLITE_INLINE static void Write(const Runs& given, const auto& read) {
    const Runs runs = given;
    if (runs.plane) return Interleave<T>(runs, read(0));
    for (int64_t run = 0; run < runs.count; ++run) {
      const T* from = static_cast<const T*>(runs.from) + run * runs.from_stride;
      Code* to = reinterpret_cast<Code*>(runs.to + run * runs.to_stride);
      const auto codes = read(run);
      int64_t at = 0;
#pragma GCC unroll 4
      for (; at + kLanes <= runs.length; at += kLanes)
        StoreCodes(to + at, codes(from + at, kLanes), kLanes);
      if (const int64_t rest = runs.length - at)
        StoreCodes(to + at, codes(from + at, rest), RoundUp(rest, kPerWord));
    }
  }

  static void Encode(const Runs& runs, const Grid* grids, int64_t grid_step) {
    Write<float>(runs, [=](int64_t run) MXLITE_LAMBDA {
      const Grid grid = grids[run * grid_step];
      return [factor = 1 / grid.scale, zero = grid.zero](const float* from, int64_t count)
                 MXLITE_LAMBDA {
                   // The zero point is rounded so that the least value is 0, and the greatest may
                   // be 256.
                   const Ints codes = Nearest(LoadUpTo(from, count) * factor) + zero;
                   return codes < 255 ? codes : 255;
                 };
    });
  }

  static void Recode(const Runs& runs, uint8_t flip) {
    Write<uint8_t>(runs, [=](int64_t) MXLITE_LAMBDA {
      return [=](const uint8_t* from, int64_t count)
                 MXLITE_LAMBDA { return LoadCodes(from, count) ^ flip; };
    });
  }
};

// AVX2's instruction for pairs of bytes saturates at 16 bits. That for pairs of int16 is exact.
struct Pairs : IntegerSums<uint16_t> {
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) {
#if defined(MXLITE_X86)
    const auto products =
        MXLITE_X86(madd_epi16)(reinterpret_cast<Register>(a), reinterpret_cast<Register>(b));
    sum = reinterpret_cast<Floats>(reinterpret_cast<Unsigneds>(sum) +
                                   reinterpret_cast<Unsigneds>(products));
    asm("" : "+v"(sum));  // Or GCC would put off the additions, and run out of registers.
    return sum;
#else
    // Both are signed: Winograd's transform makes differences of codes.
    const Ints products =
        (BitsOf(a) >> 16) * (BitsOf(b) >> 16) + (BitsOf(a) << 16 >> 16) * (BitsOf(b) << 16 >> 16);
    return reinterpret_cast<Floats>(reinterpret_cast<Unsigneds>(sum) +
                                    reinterpret_cast<Unsigneds>(products));
#endif
  }
};

#if defined(__AVX2__) && defined(MXLITE_X86)
#define MXLITE_VNNI
struct Quads : IntegerSums<uint8_t> {
  // Enabling the extension for the whole file would shut out the processors that lack it.
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) {
#if defined(__AVX512F__)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
    return sum;
  }
};
#elif defined(__aarch64__)
// Only the assembler is told of the extension, so the rest runs on processors that lack it.
#if defined(__ARM_FEATURE_DOTPROD)
#define MXLITE_DOTPROD
#else
#define MXLITE_DOTPROD ".arch armv8.2-a+dotprod\n\t"
#endif

// `sdot` takes both operands as signed. Inverting a code's top bit gives it less 128, as such.
struct Quads : IntegerSums<uint8_t, 128> {
  MXLITE_INLINE static Floats Broadcast(const float* word) {
    return reinterpret_cast<Floats>((Unsigneds{} + LoadAs<uint32_t>(word)) ^ 0x80808080);
  }
  MXLITE_INLINE static Floats MultiplyAdd(Floats sum, Floats a, Floats b) {
    asm(MXLITE_DOTPROD "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }
};
#endif

template <class Type>
constexpr Microkernel Row(const char* suffix, Extension needs) {
  return {suffix,         Precision::kInt8, needs,        Type::kPerWord,
          Multiply<Type>, Type::Pack,       Type::Encode, Type::Recode};
}

constexpr Microkernel kMicrokernels[] = {
#if defined(MXLITE_VNNI)
    Row<Quads>("_vnni", Extension::kVnni),
#elif defined(__aarch64__)
    Row<Quads>("_dotprod", Extension::kVnni),
#endif
    Row<Pairs>("", Extension::kNone),
};

}  // namespace

template <>
const IntegerMicrokernels& TableFor<IntegerMicrokernels, kIsa>() {
  static constexpr IntegerMicrokernels kTable{
      {kMicrokernels, sizeof kMicrokernels / sizeof *kMicrokernels}};
  return kTable;
}

}  // namespace mxlite::native

// Turns counters into random bits by Threefry-2x32 (Salmon et al., 2011), and those into samples.
#include "native/random/sample_loops.h"

#include <numbers>

#include "native/pointwise/trigonometry.h"

namespace mxlite::native {
namespace {

using Bits = Vector<uint32_t>;

// Each counter gives a word to either half of a block.
constexpr int kCounters = kSampleBlockBytes / 8, kHalfVectors = kCounters / kLanes;

struct Block {
  Bits first[kHalfVectors], second[kHalfVectors];
};

MXLITE_INLINE void Scramble(Block& block, const uint32_t (&key)[2], int64_t number) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr int kTogether = 4;  // Independent vectors hide the latency of each step.
  const uint32_t keys[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1bd11bda};
  const Bits lanes = reinterpret_cast<Bits>(LaneNumbers());
  for (int at = 0; at < kHalfVectors; at += kTogether) {
    const uint64_t counter = number * kCounters + at * kLanes;
    Bits a[kTogether], b[kTogether];
    for (int v = 0; v < kTogether; ++v) {
      a[v] = lanes + (static_cast<uint32_t>(counter) + v * kLanes + keys[0]);
      b[v] = Bits{} + (static_cast<uint32_t>(counter >> 32) + keys[1]);
    }
#pragma GCC unroll 20
    for (uint32_t round = 0; round < 20; ++round) {
      const uint32_t rotation = kRotations[round / 4 % 2][round % 4], injection = round / 4 + 1;
#pragma GCC unroll 4
      for (int v = 0; v < kTogether; ++v) {
        a[v] += b[v];
        b[v] = (b[v] << rotation | b[v] >> (32 - rotation)) ^ a[v];
        if (round % 4 < 3) continue;
        a[v] += keys[injection % 3];
        b[v] += keys[(injection + 1) % 3] + injection;
      }
    }
    for (int v = 0; v < kTogether; ++v) {
      block.first[at + v] = a[v];
      block.second[at + v] = b[v];
    }
  }
}

// From 0 up to but not including 1, in even steps.
template <class T>
MXLITE_INLINE Vector<T> Fractions(Bits bits) {
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_convertvector(reinterpret_cast<Ints>(bits >> 8), Floats) * 0x1p-24f;
  } else {
    const Words one = reinterpret_cast<Words>(Filled<Doubles>(1));
    return reinterpret_cast<Doubles>(reinterpret_cast<Words>(bits) >> 12 | one) - 1;
  }
}

// Above 0 and up to 1. In float32 the steps get finer near 0, which lengthens the normal's tails.
template <class T>
MXLITE_INLINE Vector<T> PositiveFractions(Bits bits) {
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_convertvector(reinterpret_cast<Ints>(bits >> 1 | 1), Floats) * 0x1p-31f;
  } else {
    return 1 - Fractions<T>(bits);
  }
}

// `shift + scale * x` and its like are computed in float64, so that they round once.
template <class Function, class V>
MXLITE_INLINE V Widely(Function function, V x) {
  if constexpr (std::is_same_v<V, Floats>) {
    return InFloat64(function, x);
  } else {
    return function(x);
  }
}

template <class V>
struct Pair {
  V first, second;
};

template <class T, class V = Vector<T>>
MXLITE_INLINE Pair<V> Uniform(Bits first, Bits second, const Draw& draw) {
  const auto spread = [&](Doubles x) {
    return draw.parameters[0] * (1 - x) + draw.parameters[1] * x;
  };
  const auto sample = [&](Bits bits) {
    return Clamped(Widely(spread, Fractions<T>(bits)), draw.least, draw.greatest);
  };
  return {sample(first), sample(second)};
}

// By the method of Box and Muller.
template <class T, class V = Vector<T>>
MXLITE_INLINE Pair<V> Normal(Bits first, Bits second, const Draw& draw) {
  const V radius = SquareRoot(-2 * Log(PositiveFractions<T>(first)));
  const Angle<V> angle = ReduceByQuarters(Fractions<T>(second) * (2 * std::numbers::pi_v<T>));
  const auto spread = [&](Doubles x) { return draw.parameters[0] + draw.parameters[1] * x; };
  return {Widely(spread, radius * CosOf(angle)), Widely(spread, radius * SinOf(angle))};
}

template <auto Distribution>
[[gnu::flatten]] void SampleBlocks(void* out, const Draw& given, int64_t first, int64_t count) {
  const Draw draw = given;  // The stores cannot alias a copy.
  char* to = static_cast<char*>(out);
  for (int64_t number = first; number < first + count; ++number, to += kSampleBlockBytes) {
    Block block;
    Scramble(block, draw.key, number);
    for (int v = 0; v < kHalfVectors; ++v) {
      const auto samples = Distribution(block.first[v], block.second[v], draw);
      StoreAs(to + v * kVectorBytes, samples.first);
      StoreAs(to + (kHalfVectors + v) * kVectorBytes, samples.second);
    }
  }
}

template <class T>
SampleLoop FindFor(const char* distribution) {
  if (std::strcmp(distribution, "uniform") == 0) return SampleBlocks<Uniform<T>>;
  return std::strcmp(distribution, "normal") == 0 ? SampleBlocks<Normal<T>> : nullptr;
}

SampleLoop Find(const char* distribution, DType dtype) {
  if (dtype == DType::kFloat32) return FindFor<float>(distribution);
  return dtype == DType::kFloat64 ? FindFor<double>(distribution) : nullptr;
}

}  // namespace

template <>
const SampleLoops& TableFor<SampleLoops, kIsa>() {
  static constexpr SampleLoops kLoops = {Find};
  return kLoops;
}

}  // namespace mxlite::native

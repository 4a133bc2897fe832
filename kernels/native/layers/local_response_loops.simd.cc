// LRN and its gradient. Terms are laid out with zeros between pixels, so windows need no bounds.
#include "native/layers/local_response_loops.h"

#include "native/math.h"

namespace mxlite::native {
namespace {

// Up to here, neither a base's power nor a term of the gradient leaves float32's range.
constexpr float kLargestBase = 1e10f;

struct Place {
  MXLITE_INLINE Floats Read(const float* from) const {
    return count == kLanes ? Load(from + at) : LoadFirst(from + at, count);
  }
  MXLITE_INLINE void Write(float* to, Floats values) const {
    count == kLanes ? Store(to + at, values) : StoreFirst(to + at, values, count);
  }
  MXLITE_INLINE Place InSpare() const { return {spaced, spaced, count}; }

  int64_t at, spaced, count;  // In the arrays, and among the zeros.
};

MXLITE_INLINE Floats Roots(Floats x) {
  alignas(64) float lanes[kLanes];
  Store(lanes, x);
  for (float& lane : lanes) lane = __builtin_sqrtf(lane);
  return Load(lanes);
}

// The usual `beta` is 0.75.
template <bool kIsUsual>
[[gnu::flatten]] bool Respond(const LocalResponse& layer, int64_t pixels, const float* data,
                              const float* grad, float* squares, float* terms, float* to) {
  const int64_t channels = layer.channels, reach = layer.reach;
  const float floor = layer.floor, gain = layer.gain, beta = layer.beta;
  const auto for_each = [&](const auto& visit) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t start = pixel * channels, spaced = start + (pixel + 1) * reach;
      int64_t i = 0;
      for (; i + kLanes <= channels; i += kLanes) visit(Place{start + i, spaced + i, kLanes});
      if (i < channels) visit(Place{start + i, spaced + i, channels - i});
    }
  };
  const auto window = [&](const float* spare, Place place) {
    Floats sum = Load(spare + place.spaced);
    for (int64_t i = 1; i <= reach; ++i) {
      sum += Load(spare + place.spaced - i) + Load(spare + place.spaced + i);
    }
    return sum;
  };
  for_each(
      [&](Place place) { place.InSpare().Write(squares, place.Read(data) * place.Read(data)); });
  Ints is_in_range = ~Ints{};
  for_each([&](Place place) {
    const Floats base = window(squares, place) * gain + floor;
    is_in_range &= (base < kLargestBase) | ~FirstLanes(place.count);
    const Floats power =
        kIsUsual ? 1 / Roots(base * Roots(base)) : Exp(LogOfNormal(base, Ints{}, Floats{}) * -beta);
    place.Write(to, place.Read(grad ? grad : data) * power);
    if (grad) place.InSpare().Write(terms, place.Read(grad) * power * (place.Read(data) / base));
  });
  if (grad) {
    for_each([&](Place place) {
      place.Write(to, place.Read(to) - 2 * gain * beta * place.Read(data) * window(terms, place));
    });
  }
  return SumLanes(is_in_range ? Floats{} : Splat(1)) == 0;
}

}  // namespace

template <>
const LocalResponseLoops& TableFor<LocalResponseLoops, kIsa>() {
  static constexpr LocalResponseLoops kLoops{[](const LocalResponse& layer, int64_t pixels,
                                                const float* data, const float* grad,
                                                float* squares, float* terms, float* to) {
    return (layer.beta == 0.75 ? Respond<true> : Respond<false>)(layer, pixels, data, grad, squares,
                                                                 terms, to);
  }};
  return kLoops;
}

}  // namespace mxlite::native

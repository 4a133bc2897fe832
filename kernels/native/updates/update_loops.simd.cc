// Applies an optimizer's rule to a run of weights, in one pass.
#include "native/updates/update_loops.h"

#include <type_traits>

#include "native/updates/update_rules.h"

namespace mxlite::native {
namespace {

// Each step reads all of its values before it writes any, so it may run in place.
template <class T, class Real, template <class> class Rule, class... State>
MXLITE_INLINE void Step(const Rule<Real>& rule, T* const* to, int64_t index, Real grad, Real weight,
                        State... states) {
  rule.Apply(grad, weight, states...);
  (*to++)[index] = weight;
  (((*to++)[index] = states), ...);
}

// As wide as `T`, so that a loop over both vectorises well.
template <class T>
using Mask = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Set if the square of a gradient other than zero comes near either end of the range of `T`.
template <class T>
MXLITE_INLINE Mask<T> IsExtreme(T grad) {
  constexpr T kMost = sizeof(T) == 4 ? 0x1p56 : 0x1p500;
  const T size = Magnitude(grad);
  return (size > kMost) | ((size < 1 / kMost) & (size > 0)) ? -1 : 0;
}

template <class T>
MXLITE_INLINE bool HasExtreme(const T* grads, int64_t begin, int64_t end) {
  Mask<T> found = 0;
  for (int64_t index = begin; index < end; ++index) found |= IsExtreme(grads[index]);
  return found;
}

// Over arrays of `T`, with arithmetic in `Real`. If it `kLooksAhead`, it returns HasExtreme of the
// next block. A pass of its own would wait for memory, and add a third to Adam's time (Zen 5).
template <class T, bool kLooksAhead, class Real, template <class> class Rule, int... kState>
MXLITE_INLINE bool Sweep(const Rule<Real> rule, const void* const* from, void* const* to,
                         int64_t begin, int64_t end, std::integer_sequence<int, kState...>) {
  const T* const sources[] = {static_cast<const T*>(from[0]), static_cast<const T*>(from[1]),
                              static_cast<const T*>(from[2 + kState])...};
  T* const targets[] = {static_cast<T*>(to[0]), static_cast<T*>(to[1 + kState])...};
  Mask<T> found = 0;
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (int64_t index = begin; index < end; ++index) {
    if constexpr (kLooksAhead) found |= IsExtreme(sources[1][index + kUpdateBlock]);
    Step(rule, targets, index, Real{sources[1][index]}, Real{sources[0][index]},
         Real{sources[2 + kState][index]}...);
  }
  return found;
}

// A block with an extreme gradient is computed in a wider type.
template <class T, template <class> class Rule>
void Update(const Scalar* arguments, const void* const* from, void* const* to, int64_t begin,
            int64_t end) {
  constexpr std::make_integer_sequence<int, Rule<T>::kStates> kStates;
  const Rule<T> rule(arguments);
  if constexpr (Rule<T>::kSquares) {
    using Wider = std::conditional_t<sizeof(T) == 4, double, long double>;
    const T* grads = static_cast<const T*>(from[1]);
    while (begin < end) {
      const int64_t size = end - begin < kUpdateBlock ? end - begin : kUpdateBlock;
      bool is_extreme = HasExtreme(grads, begin, begin + size);
      for (; !is_extreme && end - begin >= 2 * kUpdateBlock; begin += kUpdateBlock) {
        is_extreme = Sweep<T, true>(rule, from, to, begin, begin + kUpdateBlock, kStates);
      }
      if (is_extreme) [[unlikely]] {
        Sweep<T, false>(Rule<Wider>(arguments), from, to, begin, begin + size, kStates);
      } else {
        Sweep<T, false>(rule, from, to, begin, begin + size, kStates);
      }
      begin += size;
    }
  } else {
    Sweep<T, false>(rule, from, to, begin, end, kStates);
  }
}

template <class T>
UpdateLoop FindFor(const char* name) {
  constexpr struct {
    const char* name;
    UpdateLoop loop;
  } kLoops[] = {
      {"sgd_update", Update<T, Sgd>},
      {"sgd_mom_update", Update<T, Momentum>},
      {"nag_mom_update", Update<T, Nesterov>},
      {"adam_update", Update<T, Adam>},
      {"_adamax_update", Update<T, Adamax>},
      {"_nadam_update", Update<T, Nadam>},
      {"_adadelta_update", Update<T, AdaDelta>},
      {"rmsprop_update", Update<T, RmsProp>},
      {"rmspropalex_update", Update<T, CenteredRmsProp>},
      {"_sparse_adagrad_update", Update<T, AdaGrad>},
      {"ftrl_update", Update<T, Ftrl>},
  };
  for (const auto& entry : kLoops) {
    if (std::strcmp(entry.name, name) == 0) return entry.loop;
  }
  return nullptr;
}

UpdateLoop Find(const char* name, DType dtype) {
  if (dtype == DType::kFloat32) return FindFor<float>(name);
  return dtype == DType::kFloat64 ? FindFor<double>(name) : nullptr;
}

}  // namespace

template <>
const UpdateLoops& TableFor<UpdateLoops, kIsa>() {
  static constexpr UpdateLoops kLoops{Find};
  return kLoops;
}

}  // namespace mxlite::native

// A route: all that one call runs. It is a kernel with the conversions around it.
#pragma once

#include <vector>

#include "mxlite/kernel.h"
#include "mxlite/layout.h"
#include "mxlite/packed_weights.h"

namespace mxlite {

class Route;

// Runs a kernel, or fetches packed weights. It names arrays by their slots in the route.
struct Step {
  Ref<Kernel> kernel;
  // Without a kernel: makes the one output from the call's inputs, when no cached copy is current.
  Ref<Route> packing;
  int64_t packing_kind = 0;  // Equal for packings that give equal bytes.
  std::vector<int> reads;
  std::vector<int> writes;
  // Set if the kernel can do without the packing. It then gets a null input where that would not
  // pay.
  Ref<PackingHistory> history = nullptr;
};

// Immutable, and holds no array data.
class Route : public RefCounted {
 public:
  // What happens if a destination overlaps an input.
  enum class Alias : uint8_t { kHarmless, kHarmlessIfIdentical, kHarmful };

  struct Slot {
    Spec spec;
    // The memory that the array touches, in bytes from its first element.
    int64_t begin = 0;
    int64_t end = 0;
    Alias alias = Alias::kHarmless;  // For inputs.
    bool is_only_packed = false;     // An input that no kernel reads, once it has been packed.
    bool is_encoded = spec.is_encoded();
  };

  // `specs` lists the inputs, then the outputs, then temporaries.
  Route(const std::vector<Spec>& specs, int input_count, int output_count, std::vector<Step> steps);
  virtual ~Route() = default;

  const Spec& output(int index) const { return slots[input_count + index].spec; }

  std::vector<Slot> slots;
  int input_count;
  int output_count;
  std::vector<Step> steps;
  // What a run adds to the counters.
  int reorders = 0;
  int fallbacks = 0;
};

}  // namespace mxlite

// Works out, once, what the executor needs to know about a route's memory.
#include "mxlite/route.h"

namespace mxlite {
namespace {

Route::Slot Measure(const Spec& spec) {
  if (spec.strides.empty()) return {spec, 0, spec.bytes()};
  Route::Slot slot{spec, 0, SizeOf(spec.dtype)};
  for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
    const int64_t reach = (spec.shape[axis] - 1) * spec.strides[axis] * SizeOf(spec.dtype);
    (reach < 0 ? slot.begin : slot.end) += reach;
  }
  return slot;
}

}  // namespace

Route::Route(const std::vector<Spec>& specs, int input_count, int output_count,
             std::vector<Step> all_steps)
    : input_count(input_count), output_count(output_count), steps(std::move(all_steps)) {
  for (const Spec& spec : specs) slots.push_back(Measure(spec));

  const auto is_output = [&](int slot) {
    return slot >= input_count && slot < input_count + output_count;
  };
  bool written = false;
  for (const Step& step : steps) {
    const bool writes_output = std::ranges::any_of(step.writes, is_output);
    const bool in_place = !written && step.kernel && step.kernel->runs_in_place;
    written |= writes_output;
    if (!written) continue;
    for (int read : step.reads) {
      Slot& slot = slots.at(read);
      const auto matches = [&](int write) { return slot.spec == slots.at(write).spec; };
      const bool same = in_place && std::ranges::all_of(step.writes, matches);
      slot.alias = same ? Alias::kHarmlessIfIdentical : Alias::kHarmful;
    }
  }
  for (const Step& step : steps) {
    for (int read : step.reads)
      slots.at(read).is_only_packed = slots.at(read).alias == Alias::kHarmless;
  }
  for (const Step& step : steps) {
    for (int read : step.reads) slots[read].is_only_packed &= !step.kernel;
  }
}

}  // namespace mxlite

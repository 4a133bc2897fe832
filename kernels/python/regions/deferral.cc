// Decides which calls wait, and which of those run next.
#include "python/regions/deferral.h"

#include "python/arrays/ndarray.h"
#include "python/regions/region.h"

namespace mxlite::python {
namespace {

// When a thread has the first number of calls queued, the oldest run until it has the second. So a
// region is gathered with the calls after it in sight. Kernels also run many in a row, which pays,
// since each drives the interpreter out of the caches.
constexpr size_t kMostQueued = 96, kLookahead = 48;
constexpr size_t kMostQueuedInAll = 512, kMostLeftOver = 256;
// How much more memory waiting calls may hold than running each at once would, and in multiples of
// their largest result. It is measured whenever they may have gained `kBytesBetweenChecks`.
constexpr int64_t kSpareBytes = 32 << 20, kSpareResults = 3, kBytesBetweenChecks = 8 << 20;
// A small call waits only for the sake of a large one, at most this far before it.
constexpr int kMostSmallCalls = 10;
constexpr size_t kMostInputs = 16;

int64_t unchecked_bytes = 0;

// Runs one region that `target` needs, or plans one, or waits for another thread's.
std::exception_ptr Advance(Recipe& target, const Demand& demand, bool may_detour = true) {
  Recipe* seed = &target;
  while (seed->is_waiting()) {
    Recipe* oldest = nullptr;
    for (const Array& input : seed->inputs) {
      Recipe* source = Recipe::Of(input);
      if (source && !source->OnlyMoves() && (!oldest || source->age < oldest->age)) oldest = source;
    }
    if (oldest && oldest->failure) {
      const std::exception_ptr failure = oldest->failure;
      const auto held =
          std::tuple(Ref(seed), Ref(seed == demand.last ? nullptr : &seed->result()), seed->inputs);
      seed->Finish(failure);
      return failure;
    }
    if (oldest) {
      seed = oldest;
      continue;
    }
    if (seed->IsSparePart()) {
      const Ref<Backing> held = &seed->result();
      seed->LeaveOver(0, -1);
      return nullptr;
    }
    Region region(*seed, demand);
    if (region.obstacle()) return Advance(*region.obstacle(), demand, may_detour);
    if (region.detour() && may_detour) return Advance(*region.detour(), demand, false);
    if (!region.FindRoute()) return nullptr;
    if (!region.WritesTooSoon()) return region.Run();
    Demand without_write = demand;
    without_write.may_write = false;
    return Advance(*seed, without_write, may_detour);
  }
  seed->AwaitRunner();
  return nullptr;
}

// As Advance, for loops that may go on for long.
std::exception_ptr Step(Recipe& target, const Demand& demand) {
  const std::exception_ptr failure = Advance(target, demand);
  if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  return failure;
}

// The oldest queued call that `qualifies`. A move is passed over while its readers may yet absorb
// it.
Recipe* Oldest(const auto& qualifies, bool spares_held_moves = false) {
  const auto found = std::ranges::find_if(Recipe::Queue(), [&](const Recipe* recipe) {
    const bool is_spared = recipe->is_move() && !recipe->is_wanted &&
                           (recipe->queued_readers || (spares_held_moves && recipe->is_held()));
    return !is_spared && qualifies(recipe);
  });
  return found == Recipe::Queue().end() ? nullptr : *found;
}

// This thread's earlier calls go first, so that waiting for the last result is waiting for all.
// Their failures are for whoever reads them.
void StepTowards(Recipe& target, const Demand& demand) {
  const auto is_earlier = [&, ours = std::this_thread::get_id()](const Recipe* other) {
    return other->age < target.age && other->is_waiting() && other->owner == ours;
  };
  Recipe* earlier = Oldest(is_earlier, true);
  Step(earlier ? *earlier : target, demand);
}

// The memory that only recipes hold, less that of the results which the program thinks it has.
bool HoldsTooMuch() {
  int64_t excess = -kSpareBytes, largest = 0;
  for (const Recipe* recipe : Recipe::All()) {
    if (recipe->is_queued()) largest = std::max(largest, recipe->spec().bytes());
    if (recipe->is_held()) excess -= recipe->spec().bytes();
    for (const Array& input : recipe->inputs) {
      const Backing& backing = *input.backing;
      if (backing.buffer && backing.references() == backing.pending_readers)
        excess += backing.buffer->bytes() / backing.pending_readers;
    }
  }
  return excess > kSpareResults * largest;
}

Recipe* OldestLeftOver() {
  Recipe* oldest = nullptr;
  for (Recipe* recipe : Recipe::All()) {
    if (!recipe->is_queued() && recipe->is_held() && (!oldest || recipe->age < oldest->age))
      oldest = recipe;
  }
  return oldest;
}

// Runs the oldest calls until they no longer hold too much. True if it ran some.
bool ShedMemory() {
  unchecked_bytes = 0;
  bool has_run = false;
  for (; HoldsTooMuch(); has_run = true) {
    Recipe *oldest = Oldest(std::mem_fn(&Recipe::is_waiting)), *left_over = OldestLeftOver();
    if (left_over && (!oldest || left_over->age < oldest->age)) oldest = left_over;
    if (!oldest) break;
    oldest->Revive();
    Step(*oldest, {"waiting calls held too much memory"});
  }
  return has_run;
}

// Keeps waiting work within its bounds. True if it ran some.
bool MakeWay(bool begins_anew) {
  const std::vector<Recipe*>& queue = Recipe::Queue();
  const auto can_run = [](const Recipe* recipe) { return recipe->is_waiting(); };
  const auto is_ours = [ours = std::this_thread::get_id()](const Recipe* recipe) {
    return recipe->owner == ours;
  };
  const auto can_we_run = [&](const Recipe* recipe) { return can_run(recipe) && is_ours(recipe); };
  const auto ours = [&] { return static_cast<size_t>(std::ranges::count_if(queue, is_ours)); };
  bool has_run = false;
  const auto run = [&](Recipe* recipe, const char* cause) {
    if (!recipe) return false;
    recipe->Revive();
    Step(*recipe, {cause});
    return has_run = true;
  };

  const auto is_dropped = [&](const Recipe* recipe) {
    return recipe->result().references() == 1 && can_we_run(recipe);
  };
  while (begins_anew && run(Oldest(is_dropped), "its result was dropped")) continue;
  constexpr const char* kTooMany = "too many calls were waiting";
  if (queue.size() >= kMostQueued && ours() >= kMostQueued) {
    while (ours() > kLookahead && run(Oldest(can_we_run), kTooMany)) continue;
  }
  while (queue.size() > kMostQueuedInAll && run(Oldest(can_run), kTooMany)) continue;
  while (Recipe::All().size() > queue.size() + kMostLeftOver && run(OldestLeftOver(), kTooMany))
    continue;
  return (unchecked_bytes >= kBytesBetweenChecks && ShedMemory()) || has_run;
}

// How many small calls in a row would end in this one, if it waited. Negative if it cannot.
int SmallCallsIfWaiting(const Invocation& invocation, const DescribedRoute& route) {
  if (route.role == Role::kImmediate || invocation.inputs.size() > kMostInputs) return -1;
  int before = kMostSmallCalls;
  for (const Array* input : invocation.inputs) {
    const Recipe* source = Recipe::Of(*input);
    if (input->backing->is_shared() || (source && source->failure)) return -1;
    if (source && source->IsAllOf(*input)) before = std::min(before, source->small_calls);
  }
  // `y += x` can wait if `y` has no memory yet. Whatever waits for its old values keeps those.
  for (const Array* destination : invocation.destinations) {
    const Recipe* former = Recipe::Of(*destination);
    if (!former || !former->is_waiting() || !former->IsAllOf(*destination) ||
        route.output_count > 1 || destination->spec() != route.output(0)) {
      return -1;
    }
  }
  return route.is_large ? 0 : before < kMostSmallCalls ? before + 1 : -1;
}

py::object Defer(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                 int small_calls) {
  SmallVector<Array, 1> made;
  for (int part = 0; part < route.output_count; ++part) {
    made.push_back(invocation.destinations.empty() ? Array(route.output(part))
                                                   : *invocation.destinations[0]);
  }
  for (const Array* input : invocation.inputs) {
    const Backing& backing = *input->backing;
    if (backing.buffer && !backing.pending_readers) unchecked_bytes += backing.buffer->bytes();
  }
  SmallVector<Ref<Recipe>, 4> recipes;
  for (int part = 0; part < route.output_count; ++part) {
    recipes.push_back(Make<Recipe>(invocation, route, arguments, part));
    unchecked_bytes += recipes.back()->size * SizeOf(made[part].dtype);
    recipes.back()->small_calls = small_calls;
    recipes.back()->Produce(*made[part].backing);
  }
  // Only now may Python run.
  if (route.IsObserved()) [[unlikely]] {
    for (const Ref<Recipe>& recipe : recipes) recipe->origin = hooks.origin();
  }
  if (!invocation.destinations.empty()) return {};
  if (made.size() == 1) return Wrap(made[0]);
  py::list results;
  for (const Array& array : made) results.append(Wrap(array));
  return results;
}

// A call that cannot wait may still end a region. True once it has run so.
bool TryAsLast(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
               py::object& result) {
  Array fresh;
  const bool is_new = invocation.destinations.empty();
  if (is_new) fresh.Reset(route.output(0));
  Array* output = is_new ? &fresh : invocation.destinations[0];
  const auto last = Make<Recipe>(invocation, route, arguments);
  for (const Array& input : last->inputs) {
    if (Recipe* source = Recipe::Of(input)) source->Revive();
  }
  const char* cause = is_new ? "it read memory that NumPy shares" : "it wrote into an array";
  StepTowards(*last, {cause, output->backing.get(), last.get(), output});
  if (last->failure) std::rethrow_exception(last->failure);
  if (last->is_waiting()) return false;
  if (is_new) result = Wrap(fresh);
  return true;
}

}  // namespace

void ComputePending(Backing& backing, const char* cause) {
  const Ref<Backing> held = &backing;
  while (Recipe* recipe = Recipe::Of(backing)) {
    if (recipe->failure) std::rethrow_exception(recipe->failure);
    recipe->Revive();
    recipe->is_wanted = true;
    StepTowards(*recipe, {cause});
  }
}

void ComputePendingReaders(Backing& backing, const char* cause) {
  const Ref<Backing> held = &backing;
  while (backing.pending_readers) {
    // Some results exist only for their own readers' sake, and vanish when those have run.
    Recipe* reader = &Recipe::ReaderOf(backing);
    while ((!reader->is_queued() || reader->OnlyMoves()) && !reader->is_held() &&
           reader->result().pending_readers) {
      reader = &Recipe::ReaderOf(reader->result());
    }
    reader->Revive();
    StepTowards(*reader, {cause, &backing});
  }
}

Arrangement Arrange(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                    py::object& result) {
  const auto is_pending = [](const Array* array) { return bool(array->backing->pending); };
  const auto pending = std::ranges::find_if(invocation.inputs, is_pending);
  const bool has_pending_input = pending != invocation.inputs.end();
  if (const int small_calls = SmallCallsIfWaiting(invocation, route); small_calls >= 0) {
    if (MakeWay(!has_pending_input)) return Arrangement::kLookAgain;
    result = Defer(invocation, route, arguments, small_calls);
    return Arrangement::kServed;
  }
  for (const Array* destination : invocation.destinations) {
    Backing& backing = *destination->backing;
    if (!backing.pending && (has_pending_input || !backing.pending_readers)) continue;
    BeforeWrite(backing, (invocation.signature.name + " was about to overwrite an array").c_str());
    return Arrangement::kLookAgain;
  }
  if (!has_pending_input) return Arrangement::kRunNow;
  const bool may_end_region = route.is_large && route.role != Role::kMove &&
                              route.role != Role::kReshape &&
                              invocation.inputs.size() <= kMostInputs;
  if (!may_end_region) {
    ComputePending(*(*pending)->backing, (invocation.signature.name + " read it").c_str());
  } else if (TryAsLast(invocation, route, arguments, result)) {
    return Arrangement::kServed;
  }
  return Arrangement::kLookAgain;
}

void MakeDenseLater(const Array& array) {
  if (!Recipe::Of(array) || !Recipe::Of(array)->is_waiting()) return;
  static KnownOperator reshape("Reshape");
  const py::object same_shape = py::make_tuple(-2);
  Invocation invocation(reshape.signature());
  invocation.AddInput(array);
  invocation.Set("shape", same_shape.ptr());
  const py::object dense = Dispatch(invocation);
  Recipe *former = Recipe::Of(array), *move = Recipe::Of(ArrayOf(dense.ptr()));
  if (former && former->is_waiting() && move && move->is_waiting() &&
      move->inputs[0].backing == array.backing) {
    move->MoveTo(*array.backing);
  }
}

py::object DescribeRegion(const Invocation& invocation, DescribedRoute& route,
                          const Arguments& arguments) {
  if (route.role == Role::kImmediate || invocation.inputs.size() > kMostInputs) return py::none();
  while (true) {
    const auto last = Make<Recipe>(invocation, route, arguments);
    Recipe* seed = last.get();
    while (seed == last.get() || !seed->is_leader()) {
      Recipe* newest = nullptr;
      for (const Array& input : seed->inputs) {
        Recipe* source = Recipe::Of(input);
        if (source && source->is_queued() && source->is_waiting() && !source->OnlyMoves() &&
            (!newest || source->age > newest->age)) {
          newest = source;
        }
      }
      if (!newest) break;
      seed = newest;
    }
    const Demand trial{.cause = "", .last = last.get(), .is_trial = true};
    Region region(*seed, trial);
    if (region.obstacle()) return py::none();
    if (region.FindRoute()) return region.DescriptionWithLast();
  }
}

void BindDeferral(py::module_ module) {
  module.def("compute_pending", [](const std::string& cause, bool raises) {
    const uint64_t newest = Recipe::Queue().empty() ? 0 : Recipe::Queue().back()->age;
    std::exception_ptr first_failure;
    const auto is_earlier = [&](const Recipe* recipe) { return recipe->age <= newest; };
    while (Recipe* recipe = Oldest(is_earlier)) {
      const std::exception_ptr failure = Step(*recipe, {cause.c_str()});
      if (!first_failure) first_failure = failure;
    }
    ShedMemory();
    if (first_failure && raises) std::rethrow_exception(first_failure);
  });
  module.def("forget_other_threads", Recipe::ForgetOtherThreads);
}

}  // namespace mxlite::python

// Decides which calls wait, which join a chain, and when chains end.
#include "python/regions/deferral.h"

#include "python/arrays/ndarray.h"
#include "python/refitting/planning.h"
#include "python/regions/recipe.h"

namespace mxlite::python {
namespace {

using Role = DescribedRoute::Role;

// Results that no chain has absorbed, oldest first. They are computed even if the user drops them,
// so that timings stay true. Of a thread's chains, all but the newest have ended.
std::vector<Ref<Backing>>& queue = *new std::vector<Ref<Backing>>;
// Each kernel drives the interpreter out of the caches, so ended chains run several in a row.
constexpr int kChainsInARow = 8;
constexpr size_t kMaxQueued = 64;

// The words of a chain's key, beside route ids. No call's key starts with kChainKey.
constexpr uint64_t kChainKey = 0, kComputed = 0, kRepeated = ~uint64_t{0};
constexpr size_t kMaxChainInputs = 8;

void Dequeue(const Backing& backing) {
  std::erase_if(queue, [&](const Ref<Backing>& result) { return result.get() == &backing; });
}

// Runs the queued chains that are `due`, oldest first, and returns the first failure.
template <class Due>
std::exception_ptr RunQueued(const Due& due, const char* cause) {
  std::exception_ptr failure;
  while (true) {
    const auto next = std::ranges::find_if(queue, [&](const Ref<Backing>& result) {
      return !result->pending || due(*Recipe::Of(*result));
    });
    if (next == queue.end()) return failure;
    const Ref<Backing> result = *next;
    queue.erase(next);
    if (!result->pending) continue;
    if (const auto failed = Recipe::Of(*result)->Compute(cause); !failure) failure = failed;
  }
}

bool IsOursAndEnded(const Recipe& recipe) {
  return recipe.has_ended && recipe.owner == std::this_thread::get_id();
}

// A pending result, seen whole though perhaps in another shape. Absorbing a chain twice would
// compute it twice, where a view costs nothing.
bool IsAbsorbable(const Array& array) {
  const Recipe* recipe = Recipe::Of(*array.backing);
  return recipe && recipe->is_waiting() && !recipe->has_ended &&
         (recipe->is_view() || !recipe->is_absorbed) && array.strides.empty() &&
         Product(array.shape) == Product(recipe->spec().shape);
}

// Whether another input is a pending function of this one alone, as in `y * sigmoid(y)`.
bool IsRepeated(const Array& array, const Invocation& invocation) {
  const Recipe* recipe = Recipe::Of(*array.backing);
  return recipe && recipe->is_absorbed &&
         std::ranges::any_of(invocation.inputs, [&](const Array* other) {
           if (!IsAbsorbable(*other)) return false;
           const std::vector<Array>& inputs = Recipe::Of(*other->backing)->inputs();
           return inputs.size() == 1 && inputs[0].backing == array.backing &&
                  inputs[0].spec() == array.spec() && other->shape == array.shape;
         });
}

int64_t Uses(const Invocation& invocation, const Array& array) {
  return std::ranges::count(invocation.inputs, array.backing, &Array::backing);
}

bool CanWait(const Invocation& invocation, const DescribedRoute& route) {
  const auto is_shared = [](const Array* input) { return input->backing->is_shared(); };
  if (route.role == Role::kImmediate || invocation.inputs.size() > kMaxChainInputs ||
      std::ranges::any_of(invocation.inputs, is_shared)) {
    return false;
  }
  if (invocation.destinations.empty()) return true;
  // `y += x` can extend the chain that is to make `y`, if nobody waits for the old value.
  const Array& destination = *invocation.destinations[0];
  return route.role == Role::kFollower && IsAbsorbable(destination) &&
         destination.backing->pending_readers == 0 && destination.spec() == route.output(0) &&
         Uses(invocation, destination) == 1;
}

struct Chain {
  Ref<DescribedRoute> route;  // Null if it was not in the cache, and has been made.
  uint64_t repeated = 0;
};

Chain FindChain(const Invocation& invocation, DescribedRoute& route) {
  Chain chain;
  RouteKey key;
  key.Add(kChainKey);
  key.Add(route.id);
  SmallVector<DescribedRoute*, kMaxChainInputs> parts;
  for (const Array* input : invocation.inputs) {
    const bool is_repeated = IsRepeated(*input, invocation);
    chain.repeated |= uint64_t{is_repeated} << parts.size();
    // In place, only the destination's own chain can go on.
    const bool is_eligible =
        invocation.destinations.empty() || input->backing == invocation.destinations[0]->backing;
    const bool is_part = is_eligible && !is_repeated && IsAbsorbable(*input) &&
                         (Recipe::Of(*input->backing)->is_view() || Uses(invocation, *input) == 1);
    parts.push_back(is_part ? &Described(Recipe::Of(*input->backing)->chain()) : nullptr);
    key.Add(is_repeated ? kRepeated : is_part ? parts.back()->id : kComputed);
  }
  if (std::ranges::count(parts, nullptr) == std::ssize(parts)) return {&route};
  if (const Ref<Route> found = route_cache.Find(key)) return {&Described(*found), chain.repeated};

  route_cache.Insert(key, PlanChain(route, parts, chain.repeated));
  return {};
}

bool Absorbs(const DescribedRoute& chain, size_t input) {
  return input < kMaxChainInputs && chain.absorbed >> input & 1;
}

// Ends the chains whose results a call reads without absorbing them. They are computed now unless
// the call itself `waits`. True if one was.
bool EndUnabsorbed(const Invocation& invocation, const DescribedRoute& chain, bool waits) {
  Backing* due = nullptr;
  for (size_t index = 0; index < invocation.inputs.size(); ++index) {
    Backing& backing = *invocation.inputs[index]->backing;
    Recipe* recipe = Recipe::Of(backing);
    if (!recipe || Absorbs(chain, index)) continue;
    // An intermediate must come before the chain that absorbed it, or that would compute it too.
    if (recipe->is_absorbed) {
      ComputePending(backing, (invocation.signature.name + " read it").c_str());
      return true;
    }
    if (!due && !(waits && recipe->is_waiting())) due = &backing;
  }
  for (size_t index = 0; index < invocation.inputs.size(); ++index) {
    Recipe* recipe = Recipe::Of(*invocation.inputs[index]->backing);
    if (!recipe || Absorbs(chain, index)) continue;
    recipe->End([&] {
      const bool says_why = chain.description && py::isinstance<py::str>(chain.description);
      return says_why ? chain.description.cast<std::string>()
                      : invocation.signature.name + " read it";
    });
  }
  if (due) ComputePending(*due, "");
  return due;
}

// Ends what a new chain displaces: the thread's last one, and views that were dropped unused.
void MakeWay(const Invocation& invocation, const Recipe& newest) {
  int ended = 0;
  for (const Ref<Backing>& result : queue) {
    Recipe* recipe = Recipe::Of(*result);
    if (!recipe || recipe->owner != std::this_thread::get_id() || recipe == &newest) continue;
    if (result->references() == 1 || !(newest.is_view() || recipe->is_view())) {
      recipe->End([&] { return invocation.signature.name + " began another chain"; });
    }
    ended += recipe->has_ended;
  }
  Recipe::ComputeHoarders();
  if (ended >= kChainsInARow) RunQueued(IsOursAndEnded, "");
  RunQueued([](const Recipe&) { return queue.size() > kMaxQueued; }, "too much work was waiting");
}

void Defer(const Invocation& invocation, DescribedRoute& route, const Chain& chain,
           const Arguments& arguments, Backing& result) {
  std::vector<Array> inputs;
  inputs.reserve(invocation.inputs.size());
  py::object origin = py::none();
  for (size_t index = 0; index < invocation.inputs.size(); ++index) {
    Array& input = inputs.emplace_back(*invocation.inputs[index]);
    if (!Absorbs(*chain.route, index)) continue;
    Recipe* part = Recipe::Of(*input.backing);
    part->is_absorbed = true;
    if (!part->is_view()) origin = part->origin;
    Dequeue(*input.backing);
    if (input.backing.get() == &result) {
      input.backing = new Backing;
      input.backing->layout = result.layout;
      part->MoveTo(*input.backing);
    }
  }
  const auto recipe =
      Make<Recipe>(result, &route, chain.route->absorbed ? chain.route.get() : &route,
                   chain.repeated, std::move(inputs), arguments);
  result.pending = recipe;
  queue.emplace_back(&result);
  recipe->origin = origin.is_none() && route.IsObserved() ? hooks.origin() : origin;
  MakeWay(invocation, *recipe);
}

}  // namespace

void ComputePending(Backing& backing, const char* cause) {
  const Ref<Backing> held = &backing;
  RunQueued(IsOursAndEnded, cause);  // Their failures are for whoever reads them.
  Dequeue(backing);
  if (!backing.pending) return;
  if (const auto failure = Recipe::Of(backing)->Compute(cause)) std::rethrow_exception(failure);
}

void ComputePendingReaders(Backing& backing, const char* cause) {
  if (!backing.pending_readers) return;
  // Running whole chains first keeps them fused, and frees the intermediates that nobody holds.
  RunQueued([](const Recipe& recipe) { return recipe.has_ended || !recipe.is_view(); }, cause);
  while (backing.pending_readers) {
    const Ref<Backing> reader = Recipe::ReaderOf(backing);
    Dequeue(*reader);
    Recipe::Of(*reader)->Compute(cause);
  }
}

Arrangement Arrange(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                    py::object& result) {
  const bool can_wait = CanWait(invocation, route);
  const Chain chain = can_wait ? FindChain(invocation, route) : Chain{&route};
  if (!chain.route) return Arrangement::kLookAgain;
  if (route.IsObserved() && !chain.route->description) [[unlikely]] {
    chain.route->Description();  // It may say why a chain ends, and no Python may run by then.
    return Arrangement::kLookAgain;
  }
  const bool is_new = invocation.destinations.empty();
  const bool waits = chain.route->absorbed || (can_wait && is_new && route.role != Role::kFollower);
  if (EndUnabsorbed(invocation, *chain.route, waits)) return Arrangement::kLookAgain;

  if (waits) {
    if (is_new) result = Wrap(Array(route.output(0)));
    Backing& backing = *(is_new ? ArrayOf(result.ptr()) : *invocation.destinations[0]).backing;
    Defer(invocation, route, chain, arguments, backing);
    return Arrangement::kDeferred;
  }
  for (const Array* destination : invocation.destinations) {
    Backing& backing = *destination->backing;
    if (!backing.pending && !backing.pending_readers) continue;
    BeforeWrite(backing, (invocation.signature.name + " was about to overwrite an array").c_str());
    return Arrangement::kLookAgain;
  }
  return Arrangement::kRunNow;
}

py::object DescribeChain(const Invocation& invocation, DescribedRoute& route) {
  while (CanWait(invocation, route)) {
    const Chain chain = FindChain(invocation, route);
    if (chain.route) return chain.route->absorbed ? chain.route->Description() : py::none();
  }
  return py::none();
}

void BindDeferral(py::module_ module) {
  module.def("compute_pending", [](const std::string& cause, bool raises) {
    const std::exception_ptr failure = RunQueued([](const Recipe&) { return true; }, cause.c_str());
    for (const Ref<Backing>& result : Recipe::Running()) {
      if (result->pending) Recipe::Of(*result)->Compute(cause.c_str());
    }
    if (failure && raises) std::rethrow_exception(failure);
  });
  module.def("forget_other_threads", Recipe::ForgetOtherThreads);
}

}  // namespace mxlite::python

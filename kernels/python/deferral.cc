// Decides which calls wait, which join a chain, and when chains end.
#include "python/deferral.h"

#include "python/ndarray.h"
#include "python/recipe.h"

namespace mxlite::python {
namespace {

using Role = DescribedRoute::Role;

// Results that nothing has absorbed, oldest first. They are computed even if the user drops them,
// so that timings stay true. A thread has at most one here that is not a view.
std::vector<Ref<Storage>>& open_results = *new std::vector<Ref<Storage>>;
constexpr size_t kMaxOpenResults = 64;

// The words of a chain's key, beside route ids. No call's key starts with kChainKey.
constexpr uint64_t kChainKey = 0, kComputed = 0, kRepeated = ~uint64_t{0};
constexpr size_t kMaxChainInputs = 8;

void Close(const Storage& storage) {
  std::erase_if(open_results, [&](const Ref<Storage>& open) { return open.get() == &storage; });
}

// A failure is left for whoever reads the result, since it is not the present call's.
void ComputeQuietly(Storage& storage, const char* cause) {
  try {
    BeforeRead(storage, cause);
  } catch (const std::exception&) {
    if (!storage.pending) throw;  // It came from the profile, not from the work.
  }
}

// True if there was one that `is_due`.
template <class IsDue>
bool ComputeOneOpen(const IsDue& is_due, const char* cause) {
  std::erase_if(open_results, [](const Ref<Storage>& open) { return !open->pending; });
  const auto due = std::ranges::find_if(open_results, is_due);
  if (due == open_results.end()) return false;
  ComputeQuietly(*Ref<Storage>(*due), cause);
  return true;
}

// A pending result, seen whole though perhaps in another shape. Absorbing a chain twice would
// compute it twice, where a view costs nothing.
bool IsAbsorbable(const Array& array) {
  const Recipe* recipe = Recipe::Of(*array.storage);
  return recipe && recipe->is_waiting() && (recipe->is_view() || !recipe->is_absorbed) &&
         array.strides.empty() && Product(array.shape) == Product(recipe->spec().shape);
}

// Whether another input is a pending function of this one alone, as in `y * sigmoid(y)`.
bool IsRepeated(const Array& array, const Invocation& invocation) {
  return array.storage->pending && std::ranges::any_of(invocation.inputs, [&](const Array* other) {
           if (!IsAbsorbable(*other)) return false;
           const std::vector<Array>& inputs = Recipe::Of(*other->storage)->inputs();
           return inputs.size() == 1 && inputs[0].storage == array.storage &&
                  inputs[0].spec() == array.spec() && other->shape == array.shape;
         });
}

bool CanWait(const Invocation& invocation, const DescribedRoute& route) {
  const auto is_shared = [](const Array* input) { return input->storage->is_shared(); };
  if (route.role == Role::kImmediate || invocation.inputs.size() > kMaxChainInputs ||
      std::ranges::any_of(invocation.inputs, is_shared)) {
    return false;
  }
  if (invocation.destinations.empty()) return true;
  // `y += x` can extend the chain that is to make `y`, if nobody waits for the old value.
  const Array& destination = *invocation.destinations[0];
  const Storage& storage = *destination.storage;
  const auto is_destination = [&](const Array* input) { return input->storage.get() == &storage; };
  return route.role == Role::kFollower && IsAbsorbable(destination) &&
         storage.pending_readers == 0 && destination.spec() == route.output(0) &&
         std::ranges::count_if(invocation.inputs, is_destination) == 1;
}

struct Chain {
  Ref<DescribedRoute> route;  // Null if it was not in the cache, and has been made.
  uint64_t repeated = 0;
};

Chain FindChain(const Invocation& invocation, DescribedRoute& route) {
  Chain chain;
  PlanKey key;
  key.Add(kChainKey);
  key.Add(route.id);
  SmallVector<const DescribedRoute*, kMaxChainInputs> parts;
  for (const Array* input : invocation.inputs) {
    const bool is_repeated = IsRepeated(*input, invocation);
    chain.repeated |= uint64_t{is_repeated} << parts.size();
    const bool is_part = !is_repeated && IsAbsorbable(*input);
    parts.push_back(is_part ? &Recipe::Of(*input->storage)->chain() : nullptr);
    key.Add(is_repeated ? kRepeated : is_part ? parts.back()->id : kComputed);
  }
  if (std::ranges::count(parts, nullptr) == std::ssize(parts)) return {&route};
  if (const Ref<Route> found = plan_cache.Find(key)) return {&Described(*found), chain.repeated};

  std::vector<py::object> descriptions;
  for (const DescribedRoute* part : parts) {
    descriptions.push_back(part ? part->description : py::none());
  }
  const py::object made = hooks.fuse(route.description, descriptions, chain.repeated);
  plan_cache.Insert(key, made.cast<Ref<DescribedRoute>>());
  return {};
}

// True if any had to be computed.
bool ComputeUnabsorbed(const Invocation& invocation, const DescribedRoute& chain) {
  for (size_t index = 0; index < invocation.inputs.size(); ++index) {
    Storage& storage = *invocation.inputs[index]->storage;
    if (!storage.pending || (index < kMaxChainInputs && chain.absorbed >> index & 1)) continue;
    const std::string cause =
        chain.refusal.empty() ? invocation.signature.name + " read it" : chain.refusal;
    ComputePending(storage, cause.c_str());
    return true;
  }
  return false;
}

// Makes way for a call that is about to wait. True if anything had to be computed.
bool MakeWay(const Invocation& invocation, const DescribedRoute& chain) {
  const auto is_due = [&](const Ref<Storage>& open) {
    const auto is_it = [&](const Array* input) { return input->storage == open; };
    if (std::ranges::any_of(invocation.inputs, is_it)) return false;
    const Recipe& recipe = *Recipe::Of(*open);
    if (open_results.size() >= kMaxOpenResults) return true;
    if (recipe.owner != std::this_thread::get_id()) return false;
    return open->references() == 1 || (!recipe.is_view() && chain.role != Role::kView);
  };
  return ComputeOneOpen(is_due, (invocation.signature.name + " began another chain").c_str());
}

void Defer(const Invocation& invocation, DescribedRoute& route, const Chain& chain,
           const Arguments& arguments, Storage& result) {
  std::vector<Array> inputs;
  inputs.reserve(invocation.inputs.size());
  py::object caller = py::none();
  for (const Array* given : invocation.inputs) {
    Array& input = inputs.emplace_back(*given);
    Recipe* part = Recipe::Of(*input.storage);
    if (!part) continue;
    part->is_absorbed = true;
    if (!part->is_view()) caller = part->caller;
    Close(*input.storage);
    if (input.storage.get() == &result) {
      input.storage = new Storage;
      input.storage->layout = result.layout;
      part->MoveTo(*input.storage);
    }
  }
  const auto recipe =
      Make<Recipe>(result, &route, chain.route, chain.repeated, std::move(inputs), arguments);
  result.pending = recipe;
  open_results.emplace_back(&result);
  recipe->caller = caller.is_none() && route.IsObserved() ? hooks.find_caller() : caller;
}

// Returns the first failure.
std::exception_ptr ComputeAll(const char* cause) {
  std::vector<Ref<Storage>> results = Recipe::Running();
  results.insert(results.end(), open_results.begin(), open_results.end());
  std::exception_ptr failure;
  for (Ref<Storage>& result : results) {
    try {
      BeforeRead(*result, cause);
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
    result = nullptr;
  }
  std::erase_if(open_results, [](const Ref<Storage>& open) { return !open->pending; });
  return failure;
}

}  // namespace

void ComputePending(Storage& storage, const char* cause) {
  const Ref<Storage> held = &storage;
  Close(storage);
  Recipe::Of(storage)->Compute(cause);
}

void ComputePendingReaders(Storage& storage, const char* cause) {
  // Ending chains first keeps them fused, and frees the intermediates that nobody holds.
  const auto is_chain = [](const Ref<Storage>& open) { return !Recipe::Of(*open)->is_view(); };
  while (storage.pending_readers) {
    if (!ComputeOneOpen(is_chain, cause)) ComputeQuietly(*Recipe::ReaderOf(storage), cause);
  }
}

Arrangement Arrange(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
                    py::object& result) {
  const bool can_wait = CanWait(invocation, route);
  Chain chain = can_wait ? FindChain(invocation, route) : Chain{&route};
  if (!chain.route || ComputeUnabsorbed(invocation, *chain.route)) return Arrangement::kLookAgain;

  const bool is_new = invocation.destinations.empty();
  if (can_wait && (chain.route->absorbed || (is_new && route.role != Role::kFollower))) {
    if (MakeWay(invocation, *chain.route)) return Arrangement::kLookAgain;
    if (is_new) result = Wrap(Array(route.output(0)));
    Storage& storage = *(is_new ? ArrayOf(result.ptr()) : *invocation.destinations[0]).storage;
    Defer(invocation, route, chain, arguments, storage);
    return Arrangement::kDeferred;
  }
  for (const Array* destination : invocation.destinations) {
    Storage& storage = *destination->storage;
    if (!storage.pending && !storage.pending_readers) continue;
    BeforeWrite(storage, (invocation.signature.name + " was about to overwrite an array").c_str());
    return Arrangement::kLookAgain;
  }
  return Arrangement::kRunNow;
}

void BindDeferral(py::module_ module) {
  module.def("compute_pending", [](const std::string& cause, bool raises) {
    const std::exception_ptr failure = ComputeAll(cause.c_str());
    if (failure && raises) std::rethrow_exception(failure);
  });
  module.def("forget_other_threads", Recipe::ForgetOtherThreads);
}

}  // namespace mxlite::python

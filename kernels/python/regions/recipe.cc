// Running a recipe exactly once, whichever threads ask. The GIL guards all state but `Signal`'s.
#include "python/regions/recipe.h"

#include <condition_variable>
#include <map>
#include <mutex>

namespace mxlite::python {
namespace {

// Every live recipe, oldest first. Never destroyed, since arrays may outlive static objects.
std::list<Recipe*>& recipes = *new std::list<Recipe*>;
// A program may hold any number of intermediates, so no write or wait searches that list.
// These are the recipes by each backing that they read and by age, and those that are running.
auto& readers = *new std::map<std::pair<const Backing*, uint64_t>, Recipe*>;
auto& running = *new std::vector<Recipe*>;
uint64_t last_age = 0;

// Tells waiting threads that some recipe has finished.
struct Signal {
  std::mutex mutex;
  std::condition_variable finished;
  uint64_t count = 0;  // Changes under both the GIL and the mutex.
};

Signal* signal = new Signal;

}  // namespace

Recipe::Recipe(Backing& result, Ref<DescribedRoute> route, Ref<DescribedRoute> chain,
               uint64_t repeated, std::vector<Array> inputs, const Arguments& arguments)
    : result_(&result),
      route_(std::move(route)),
      chain_(std::move(chain)),
      repeated_(repeated),
      arguments_(arguments),
      age_(++last_age),
      listing_(recipes.insert(recipes.end(), this)) {
  SetInputs(std::move(inputs));
}

Recipe::~Recipe() {
  recipes.erase(listing_);
  std::erase(running, this);
  SetInputs({});
}

Ref<Backing> Recipe::ReaderOf(const Backing& backing) {
  return std::prev(readers.upper_bound({&backing, last_age}))->second->result_;
}

std::vector<Ref<Backing>> Recipe::Running() {
  std::vector<Ref<Backing>> results;
  for (const Recipe* recipe : running) results.emplace_back(recipe->result_);
  return results;
}

bool Recipe::IsHoarding() const {
  int64_t held = 0;
  for (const Array& input : inputs_) {
    const Backing& backing = *input.backing;
    const bool is_ours_alone = backing.references() == backing.pending_readers;
    if (backing.buffer && is_ours_alone) held += backing.buffer->capacity();
  }
  return held > 4 * spec().bytes();
}

void Recipe::ComputeHoarders() {
  // The newest are usually variables that are about to go out of scope.
  constexpr size_t kSpared = 8;
  // Looking only when the list has grown keeps the cost for each call constant.
  static size_t next_look = 0;
  const size_t later = recipes.size() + kSpared + recipes.size() / 8;
  next_look = std::min(next_look, later);
  if (recipes.size() < next_look) return;
  next_look = later;
  std::vector<Ref<Backing>> hoarders;
  for (const Recipe* recipe : recipes) {
    if (recipe->is_left_over_ && recipe->IsHoarding()) hoarders.emplace_back(recipe->result_);
  }
  for (size_t index = 0; index + kSpared < hoarders.size(); ++index) {
    if (Recipe* recipe = Of(*hoarders[index])) recipe->Compute("it held on to a far larger input");
  }
}

void Recipe::ForgetOtherThreads() {
  signal = new Signal;
  for (Recipe* recipe : std::exchange(running, {})) recipe->state_ = State::kWaiting;
}

void Recipe::MoveTo(Backing& result) {
  result.pending = std::move(result_->pending);
  result_ = &result;
}

void Recipe::SetInputs(std::vector<Array> inputs) {
  for (const Array& input : inputs_) {
    --input.backing->pending_readers;
    readers.erase({input.backing.get(), age_});
  }
  for (const Array& input : inputs) {
    ++input.backing->pending_readers;
    readers[{input.backing.get(), age_}] = this;
  }
  inputs_.swap(inputs);
}

// Lists the chain's inputs and arguments in the order that mxlite._runtime.fusion numbers them.
// False if part of it has been computed, which then is cheaper to go on from.
bool Recipe::GatherChain(std::vector<Array>& inputs, Arguments& arguments) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (chain_->absorbed == 0 || !(chain_->absorbed >> index & 1)) {
      inputs.push_back(inputs_[index]);
    } else if (!(repeated_ >> index & 1)) {
      Recipe* part = Of(*inputs_[index].backing);
      if (!part || !part->is_waiting() || !part->GatherChain(inputs, arguments)) return false;
      part->is_left_over_ = true;
    }
  }
  arguments.append(arguments_.begin(), arguments_.end());
  return true;
}

void Recipe::AwaitOtherThread() {
  if (runner_ == std::this_thread::get_id()) {
    throw Error(ErrorKind::kValue, "an array was used in the middle of its own computation");
  }
  if (!Py_IsInitialized()) return ForgetOtherThreads();  // At exit, they never finish.
  WithoutGil([own = signal, seen = signal->count] {
    std::unique_lock lock(own->mutex);
    own->finished.wait(lock, [&] { return own->count != seen; });
  });
}

Timing Recipe::Execute(const char* cause) {
  if (chain_ != route_ && !chain_->steps.empty()) {
    std::vector<Array> inputs;
    inputs.reserve(chain_->input_count);
    Arguments arguments;
    if (GatherChain(inputs, arguments)) {
      // From here on it is a single call, so a write to any of the chain's inputs waits for it.
      route_ = chain_;
      arguments_ = arguments;
      SetInputs(std::move(inputs));
    }
  }
  chain_ = route_;
  SmallVector<const Array*, 16> inputs;
  for (const Array& input : inputs_) {
    Recipe* part = Of(*input.backing);
    if (const auto failure = part ? part->Compute(cause) : nullptr) std::rethrow_exception(failure);
    inputs.push_back(&input);
  }
  Array result;
  result.backing = result_;
  Array* output = &result;
  return ExecuteTimed(*route_, inputs, arguments_.data(), {&output, 1});
}

std::exception_ptr Recipe::Compute(const char* cause) {
  if (!cause_.empty()) cause = cause_.c_str();
  const Ref<Recipe> self = this;
  const Ref<Backing> result = result_;
  while (state_ == State::kRunning) AwaitOtherThread();
  if (state_ == State::kWaiting) {
    running.push_back(this);
    state_ = State::kRunning;
    runner_ = std::this_thread::get_id();
    Timing timing{};
    try {
      timing = Execute(cause);
      result->pending = nullptr;
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    state_ = State::kDone;
    std::erase(running, this);
    {
      const std::lock_guard lock(signal->mutex);
      ++signal->count;
    }
    signal->finished.notify_all();
    SetInputs({});
    if (!failure_ && route_->IsObserved()) Report(*route_, timing, origin, cause);
  }
  return failure_;
}

}  // namespace mxlite::python

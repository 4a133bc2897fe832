// Keeps the graph's lists and counts.
#include "python/regions/recipe.h"

#include <condition_variable>
#include <mutex>
#include <unordered_map>

namespace mxlite::python {
namespace {

// Never destroyed, since arrays may outlive static objects. deferral.cc keeps both short.
auto& recipes = *new std::vector<Recipe*>;
auto& queue = *new std::vector<Recipe*>;
uint64_t last_age = 0;

// By a region's structure, a bit for each member that the program has read after all.
auto& revived = *new std::unordered_map<uint64_t, uint64_t>;
constexpr size_t kMostStructures = 4096;

// Reading through more moves than these costs more than storing their result. A join counts for
// several: DenseNet takes 0.9 of the time when no reader looks through two.
constexpr int kMostMoves = 7, kMovesInJoin = 4;

// Tells waiting threads that some region has finished.
struct Signal {
  std::mutex mutex;
  std::condition_variable finished;
  uint64_t count = 0;  // Changes under both the GIL and the mutex.
};

Signal* signal = new Signal;

auto PlaceInQueue(uint64_t age) { return std::ranges::lower_bound(queue, age, {}, &Recipe::age); }

}  // namespace

Recipe::Recipe(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
               int part)
    : signature(invocation.signature),
      route(&route),
      arguments(arguments),
      part(part),
      size(Product(route.output(part).shape)),
      age(++last_age) {
  inputs.reserve(invocation.inputs.size());
  for (const Array* input : invocation.inputs) inputs.emplace_back(*input);
}

Recipe::~Recipe() { Unlist(); }

const std::vector<Recipe*>& Recipe::All() { return recipes; }
const std::vector<Recipe*>& Recipe::Queue() { return queue; }

Recipe& Recipe::ReaderOf(const Backing& backing) {
  return **std::ranges::find_if(recipes, [&](const Recipe* recipe) {
    return std::ranges::any_of(recipe->inputs,
                               [&](const Array& input) { return input.backing.get() == &backing; });
  });
}

bool Recipe::OnlyMoves() const {
  return is_move() && is_waiting() && !is_wanted &&
         std::ranges::all_of(
             inputs, [](const Array& input) { return !Of(input) || Of(input)->OnlyMoves(); });
}

bool Recipe::IsSparePart() const {
  // The parts of one call have consecutive ages.
  const auto is_used_sibling = [&](const Recipe* other) {
    return other->age - other->part == age - part && other->result_->references() > 1;
  };
  return route->output_count > 1 && result_->references() == 1 &&
         std::ranges::any_of(recipes, is_used_sibling);
}

bool Recipe::Gathers() const {
  return role() == Role::kMove ||
         (role() == Role::kReshape && inputs[0].backing->layout != spec().layout);
}

int Recipe::CountMoves() const {
  if (!is_move() || is_wanted) return 0;
  int count = inputs.size() > 1 ? kMovesInJoin : 1;
  for (const Array& input : inputs) count += Of(input) ? Of(input)->CountMoves() : 0;
  return count;
}

void Recipe::Produce(Backing& result) {
  listing_ = recipes.size();
  recipes.push_back(this);
  for (const Array& input : inputs) {
    ++input.backing->pending_readers;
    Recipe* source = Of(input);
    if (!source) continue;
    source->Revive();
    // Each of its users would have to gather it again.
    source->is_wanted |= source->Gathers() && source->has_user_ && !is_move();
  }
  for (const Array& input : inputs) {
    if (Recipe* source = Of(input)) source->has_user_ |= !is_move();
  }
  is_wanted = CountMoves() > kMostMoves;
  TakeOver(result);
  Enqueue();
}

void Recipe::TakeOver(Backing& result) {
  if (Recipe* former = Of(result)) {
    const Ref<Backing> aside = new Backing;
    aside->layout = result.layout;
    for (auto reader = recipes.rbegin(); result.pending_readers; ++reader) {
      for (Array& input : (*reader)->inputs) {
        if (input.backing.get() != &result) continue;
        input.backing = aside;
        --result.pending_readers, ++aside->pending_readers;
      }
    }
    former->MoveTo(*aside);
  }
  result.pending = this;
  result.layout = spec().layout;
  result_ = &result;
}

void Recipe::MoveTo(Backing& result) {
  const Ref<Pending> self = std::move(result_->pending);
  TakeOver(result);
  if (kept_) kept_ = &result;
}

void Recipe::Enqueue() {
  kept_ = result_;
  queue.insert(queue.empty() || queue.back()->age < age ? queue.end() : PlaceInQueue(age), this);
  for (const Array& input : inputs) {
    Recipe* source = Of(input);
    if (!source) continue;
    ++source->queued_readers;
    if (!source->is_queued() && source->is_waiting()) source->Enqueue();
  }
}

void Recipe::Dequeue() {
  queue.erase(PlaceInQueue(age));
  for (const Array& input : inputs) {
    if (Recipe* source = Of(input)) --source->queued_readers;
  }
  kept_ = nullptr;
}

void Recipe::Unlist() {
  if (listing_ == SIZE_MAX) return;
  (recipes[listing_] = recipes.back())->listing_ = listing_;
  recipes.pop_back();
  listing_ = SIZE_MAX;
  for (const Array& input : inputs) --input.backing->pending_readers;
}

void Recipe::Revive() {
  if (is_queued() || !is_waiting()) return;
  if (left_as_ >= 0) {
    if (revived.size() == kMostStructures) revived.clear();
    revived[left_by_] |= uint64_t{1} << left_as_;
  }
  is_wanted = true;
  Enqueue();
}

uint64_t Recipe::RevivedIn(uint64_t structure) {
  const auto found = revived.find(structure);
  return found == revived.end() ? 0 : found->second;
}

void Recipe::Finish(std::exception_ptr with_failure) {
  state = (failure = with_failure) ? State::kFailed : State::kDone;
  if (!result_) return;
  Dequeue();
  Unlist();
  if (failure) {
    inputs.clear();
  } else {
    result_->pending = nullptr;
  }
}

void Recipe::LeaveOver(uint64_t structure, int place) {
  state = State::kWaiting;
  left_by_ = structure, left_as_ = place;
  if (queued_readers == 0) Dequeue();
}

void Recipe::AnnounceRun() {
  {
    const std::lock_guard lock(signal->mutex);
    ++signal->count;
  }
  signal->finished.notify_all();
}

void Recipe::AwaitRunner() const {
  if (runner == std::this_thread::get_id()) {
    throw Error(ErrorKind::kValue, "an array was used in the middle of its own computation");
  }
  if (!Py_IsInitialized()) return ForgetOtherThreads();  // At exit, they never finish.
  WithoutGil([own = signal, seen = signal->count] {
    std::unique_lock lock(own->mutex);
    own->finished.wait(lock, [&] { return own->count != seen; });
  });
}

void Recipe::ForgetOtherThreads() {
  signal = new Signal;
  for (Recipe* recipe : recipes) recipe->state = State::kWaiting;
}

}  // namespace mxlite::python

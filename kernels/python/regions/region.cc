// Gathers a region forwards from its seed, finds its route, and runs that.
#include "python/regions/region.h"

#include <bit>

namespace mxlite::python {
namespace {

// They bound the work of planning, and keep sets of members and of leaves within a word.
constexpr size_t kMostMembers = 40, kMostLeaves = 64;
// The `place` of a call that depends on a region and is not in it.
constexpr int kOutside = -1;

uint64_t last_mark = 0;

bool Has(uint64_t set, size_t place) { return set >> place & 1; }
uint64_t Only(size_t place) { return uint64_t{1} << place; }

bool IsSame(const Array& a, const Array& b) {
  return a.backing == b.backing && a.offset == b.offset && a.shape == b.shape &&
         a.strides == b.strides && a.dtype == b.dtype;
}

}  // namespace

Region::Region(Recipe& seed, const Demand& demand)
    : seed_(seed), demand_(demand), mark_(++last_mark) {
  if (Join(seed) && !seed.is_move() && &seed != demand.last) Grow();
}

const Region::Member* Region::Find(const Array& array) const {
  const Recipe* recipe = Recipe::Of(array);
  const bool is_member =
      recipe && recipe->membership.mark == mark_ && recipe->membership.place != kOutside;
  return is_member ? &members_[recipe->membership.place] : nullptr;
}

// Those of members that compute something.
int Region::CountReads(const Recipe& recipe) const {
  return std::ranges::count_if(recipe.inputs, [&](const Array& input) {
    const Member* source = Find(input);
    return source && source->kind != Kind::kMoves;
  });
}

// Whether some kernel might take the call, whose waiting inputs are all members.
bool Region::Admits(const Recipe& recipe) const {
  if (&recipe == &seed_ || (recipe.is_move() && !Follows(recipe))) return true;
  const Member* first = Find(recipe.inputs[0]);
  const bool follows_data = first && first->kind != Kind::kMoves;
  const bool is_after_product =
      progress_.leaders == 1 && progress_.leader->role() == Role::kProduct;
  const bool is_open = std::ranges::none_of(recipe.inputs, [&](const Array& input) {
    return Find(input) && Find(input)->kind == Kind::kClosed;
  });
  switch (recipe.role()) {
    case Role::kReshape:
      return true;
    case Role::kMove:
      return recipe.inputs.size() == 1 && first->kind >= Kind::kProduct &&
             first->recipe->size == recipe.size;
    case Role::kPointwise:
      return is_open;
    case Role::kRows:
      return is_open && (progress_.leaders == 0 || is_after_product);
    case Role::kConvolution:
      return follows_data && progress_.leaders == 0;
    case Role::kDepthwise:
      return follows_data &&
             (progress_.leaders == 0 ||
              (progress_.leaders == 1 && progress_.leader->role() == Role::kConvolution));
    case Role::kProduct:
      return follows_data && is_open && is_after_product && progress_.has_rows;
    default:
      return false;
  }
}

// Adds a call after the waiting ones that it needs. Without an `obstacle_`, it failed by itself.
bool Region::Add(Recipe& recipe) {
  for (const Array& input : recipe.inputs) {
    Recipe* source = Recipe::Of(input);
    if (!source || (Find(input) && source->IsAllOf(input))) continue;
    const bool is_foreign = source->membership.mark != mark_;
    // What is stretched to meet its reader is computed first, unless it has a value for each row.
    const bool is_in_step = source->size >= recipe.size || source->size == progress_.rows;
    const bool fits = source->OnlyMoves() || (!source->is_leader() && !source->is_move() &&
                                              !recipe.is_leader() && is_in_step);
    if (is_foreign && source->is_waiting() && source->IsAllOf(input) && fits && Add(*source))
      continue;
    if (is_foreign && demand_.is_trial) continue;
    if (!obstacle_) obstacle_ = source;
    return false;
  }
  const size_t inputs = progress_.inputs + std::ranges::count_if(recipe.inputs, [&](auto& input) {
                          return !Find(input);
                        });
  const bool is_full = members_.size() == kMostMembers || inputs > kMostLeaves;
  is_full_ |= is_full;
  if (is_full && recipe.age == seed_.age) {
    // Its moves are too many, and one of them must be stored.
    obstacle_ = members_.back().recipe;
  }
  if (is_full || !Admits(recipe)) return false;

  Kind kind = Kind::kComputed;
  if (recipe.is_move()) {
    const Kind before = Follows(recipe) ? Find(recipe.inputs[0])->kind : Kind::kMoves;
    kind = recipe.role() == Role::kMove && before != Kind::kMoves ? Kind::kClosed : before;
  } else if (recipe.is_leader()) {
    if (recipe.role() == Role::kProduct) kind = progress_.leaders ? Kind::kClosed : Kind::kProduct;
    if (progress_.leaders++ == 0) progress_.leader = &recipe;
  }
  if (recipe.role() == Role::kRows && recipe.size < Product(recipe.inputs[0].shape))
    progress_.rows = recipe.size;
  progress_.has_rows |= recipe.role() == Role::kRows;
  progress_.inputs = inputs;
  recipe.membership = {mark_, static_cast<int>(members_.size())};
  members_.push_back({&recipe, kind});
  return true;
}

// Whether no other call waits for what the last one overwrites, and none reads it out of step.
bool Region::CanOverwrite() const {
  const Array& output = *demand_.output;
  const Route::Slot& written = demand_.last->route->slots[demand_.last->route->input_count];
  int readers = 0;
  for (const auto& [recipe, kind, reads] : members_) {
    for (size_t index = 0; recipe != demand_.last && index < recipe->inputs.size(); ++index) {
      const Array& input = recipe->inputs[index];
      if (input.backing != output.backing) continue;
      const Route::Slot& read = recipe->route->slots[index];
      const bool overlaps = input.offset + read.begin < output.offset + written.end &&
                            output.offset + written.begin < input.offset + read.end;
      if (kind == Kind::kMoves || (overlaps && !IsSame(input, output))) return false;
      ++readers;
    }
  }
  return demand_.may_write && !output.backing->pending &&
         output.backing->pending_readers == readers;
}

bool Region::WritesTooSoon() const {
  if (!TakesLast()) return false;
  const auto is_doomed = [&](const Array& input) { return input.backing.get() == demand_.doomed; };
  for (size_t place = 0; place < members_.size(); ++place) {
    if (Has(route_->region.taken, place)) continue;
    if (std::ranges::any_of(members_[place].recipe->inputs, is_doomed)) return true;
  }
  return false;
}

bool Region::Join(Recipe& recipe) {
  const size_t count = members_.size();
  const Progress before = progress_;
  obstacle_ = nullptr;
  if (Add(recipe) && (&recipe != demand_.last || demand_.is_trial || CanOverwrite())) return true;
  if (!obstacle_ && &recipe == &seed_) obstacle_ = members_[0].recipe;
  for (; members_.size() > count; members_.pop_back()) members_.back().recipe->membership.mark = 0;
  progress_ = before;
  return false;
}

void Region::Grow() {
  const auto consider = [&](Recipe& recipe) {
    if (recipe.membership.mark == mark_) return;
    if (Follows(recipe) && recipe.is_waiting()) {
      const bool could_join = recipe.role() <= Role::kRows || Find(recipe.inputs[0]);
      if (Join(recipe)) return;
      // What depends on this region cannot come first.
      if (!detour_ && !is_full_ && could_join && obstacle_ && obstacle_->is_waiting() &&
          obstacle_->membership.mark != mark_) {
        detour_ = obstacle_;
      }
    }
    const bool depends = std::ranges::any_of(recipe.inputs, [&](const Array& input) {
      const Recipe* source = Recipe::Of(input);
      return source && source->membership.mark == mark_ &&
             (!Find(input) || Find(input)->kind != Kind::kMoves);
    });
    if (depends) recipe.membership = {mark_, kOutside};
  };
  const std::vector<Recipe*>& queue = Recipe::Queue();
  int unseen_reads = seed_.queued_readers;
  auto next = std::ranges::upper_bound(queue, seed_.age, {}, &Recipe::age);
  for (; next != queue.end() && unseen_reads > 0; ++next) {
    const size_t count = members_.size();
    unseen_reads -= CountReads(**next);
    consider(**next);
    // Of the calls that came in with it, other readers may lie behind.
    for (size_t place = count; place < members_.size(); ++place) {
      if (members_[place].kind == Kind::kMoves) continue;
      unseen_reads += members_[place].recipe->queued_readers - (place + 1 < members_.size());
    }
  }
  if (demand_.last) consider(*demand_.last);
}

// Numbers the leaves, which are the distinct arrays that it reads, and says what feeds each input.
void Region::Wire() {
  SmallVector<const Array*, 16> leaves;
  structure_ = seed_.membership.place;
  for (const Member& member : members_) {
    const Recipe& recipe = *member.recipe;
    outline_.routes.push_back(recipe.route.get());
    outline_.wiring.push_back(static_cast<int8_t>(recipe.part));
    for (const Array& input : recipe.inputs) {
      if (const Member* source = Find(input)) {
        const auto place = static_cast<int8_t>(source - members_.data());
        members_[place].reads += &recipe != demand_.last;
        outline_.wiring.push_back(place);
        continue;
      }
      const auto is_same = [&](const Array* leaf) { return IsSame(*leaf, input); };
      const size_t leaf = std::ranges::find_if(leaves, is_same) - leaves.begin();
      if (leaf == leaves.size()) leaves.push_back(&input);
      outline_.wiring.push_back(static_cast<int8_t>(~leaf));
    }
    structure_ = HashWith(structure_, recipe.route->lineage());
  }
  for (int8_t number : outline_.wiring) structure_ = HashWith(structure_, number);
  outline_.seed = seed_.membership.place;
}

// The members whose results must be stored, whichever of the others run with them.
uint64_t Region::Wanted() const {
  const uint64_t revived = Recipe::RevivedIn(structure_);
  const Recipe* last = members_.back().recipe == demand_.last ? nullptr : demand_.last;
  uint64_t wanted = 0, doomed = 0;
  for (size_t place = 0; place < members_.size(); ++place) {
    const auto& [recipe, kind, reads] = members_[place];
    for (const Array& input : recipe->inputs) {
      const Member* source = Find(input);
      if (source ? Has(doomed, source - members_.data()) : input.backing.get() == demand_.doomed)
        doomed |= Only(place);
    }
    if (kind == Kind::kMoves || recipe == demand_.last) continue;
    const Backing& result = recipe->result();
    const auto is_result = [&](const Array& input) { return input.backing.get() == &result; };
    if (recipe->is_wanted || result.pending_readers > reads ||
        (last && std::ranges::any_of(last->inputs, is_result))) {
      wanted |= Only(place);
    } else if (Has(revived | doomed, place)) {
      // The last call's inputs are copies, and each adds a reference.
      const auto copies = demand_.last ? std::ranges::count_if(demand_.last->inputs, is_result) : 0;
      if (result.references() > result.pending_readers + 1 + copies) wanted |= Only(place);
    }
  }
  return wanted;
}

bool Region::FindRoute() {
  if (members_.size() == 1 && seed_.route->output_count == 1) return true;
  Wire();
  outline_.wanted = Wanted();
  RouteKey key;
  outline_.AddTo(key, [](const DescribedRoute& route) { return route.id; });
  if (const Ref<Route> found = route_cache.Find(key)) {
    route_ = &Described(*found);
    return true;
  }
  route_cache.Insert(key, PlanRegion(outline_));
  return false;
}

bool Region::TakesLast() const {
  return route_ && members_.back().recipe == demand_.last &&
         Has(route_->region.taken, members_.size() - 1);
}

py::object Region::DescriptionWithLast() const {
  return TakesLast() ? route_->Description() : py::none();
}

std::string Region::Cause(uint64_t taken) const {
  if (is_full_) return "a region has at most " + std::to_string(kMostMembers) + " calls";
  const Backing& result = members_[std::bit_width(taken) - 1].recipe == demand_.last
                              ? *demand_.output->backing
                              : members_[std::bit_width(taken) - 1].recipe->result();
  if (!result.pending || !result.pending_readers) return demand_.cause;
  return Recipe::ReaderOf(result).signature.name + " read it";
}

// Each is the copy that a taken member has, as other threads may free the rest during the run.
void Region::ListLeaves(uint64_t taken, uint64_t leaves,
                        SmallVector<const Array*, 16>& list) const {
  list.resize(std::popcount(leaves));
  const int8_t* wire = outline_.wiring.begin();
  for (size_t place = 0; place < members_.size(); ++place, ++wire) {
    for (const Array& input : members_[place].recipe->inputs) {
      if (*++wire < 0 && Has(taken, place))
        list[std::popcount(leaves & (Only(~*wire) - 1))] = &input;
    }
  }
}

std::exception_ptr Region::Run() {
  const auto [taken, stored, leaves] = route_ ? route_->region : DescribedRoute::Choice{1, 1, 0};
  Recipe& first = *members_[std::countr_zero(taken)].recipe;
  const bool is_alone = !route_ || route_->steps.empty();
  const Ref<DescribedRoute> route = is_alone ? first.route : route_;
  const bool is_observed = route->IsObserved();
  std::string cause = is_observed ? Cause(taken) : "";

  // What the run frees goes only at the end, as that can run Python.
  SmallVector<std::pair<Ref<Recipe>, Ref<Backing>>, 16> held;
  SmallVector<const Array*, 16> inputs;
  SmallVector<Scalar, 16> arguments;
  SmallVector<Array, 2> results;
  SmallVector<Array*, 4> outputs;
  results.reserve(std::popcount(stored));
  const Recipe* principal = &first;
  for (uint64_t rest = taken; rest; rest &= rest - 1) {
    const int place = std::countr_zero(rest);
    Recipe& recipe = *members_[place].recipe;
    const bool is_last = &recipe == demand_.last;
    held.emplace_back(&recipe, is_last ? nullptr : &recipe.result());
    arguments.append(recipe.arguments.begin(), recipe.arguments.end());
    if (Has(stored, place) && !is_last) results.emplace_back().backing = &recipe.result();
    if (Has(stored, place)) outputs.push_back(is_last ? demand_.output : &results.back());
    if (&recipe == progress_.leader || (principal->is_move() && !recipe.is_move()))
      principal = &recipe;
    recipe.state = Recipe::State::kRunning, recipe.runner = std::this_thread::get_id();
  }
  for (size_t index = 0; is_alone && index < first.inputs.size(); ++index)
    inputs.push_back(&first.inputs[index]);
  if (!is_alone) ListLeaves(taken, leaves, inputs);

  Timing timing{};
  std::exception_ptr failure;
  try {
    if (is_observed) {
      timing = ExecuteTimed(*route, inputs, arguments.data(), outputs);
    } else {
      Execute(*route, inputs, arguments.data(), outputs);
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  for (size_t place = std::bit_width(taken); place-- > 0;) {
    if (!Has(taken, place)) continue;
    const auto& [recipe, kind, reads] = members_[place];
    if (Has(stored, place)) {
      recipe->Finish(failure);
    } else {
      recipe->LeaveOver(structure_, kind == Kind::kMoves ? -1 : static_cast<int>(place));
    }
  }
  Recipe::AnnounceRun();
  if (failure || !is_observed) return failure;
  if (route_ && is_alone) cause = route_->Description().cast<std::string>();
  Report(*route, timing, principal->origin, cause.c_str());
  return nullptr;
}

}  // namespace mxlite::python

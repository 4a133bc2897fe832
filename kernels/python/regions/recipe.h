// The graph of calls that wait to be run. The GIL guards it.
#pragma once

#include <thread>

#include "python/dispatch/attribute_key.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// A valid call, or one output of it. Its result's backing owns it, and until it has run it counts
// as a pending reader of its inputs.
//
// A recipe is queued until it has been part of a region, and a queued one runs even if the program
// drops its result, so that timings stay true. One whose result the region did not store is then
// left over: it runs only if the program reads it. All that a queued recipe needs is queued too.
class Recipe final : public Pending {
 public:
  enum class State { kWaiting, kRunning, kDone, kFailed };

  // It is no part of the graph yet.
  Recipe(const Invocation& invocation, DescribedRoute& route, const Arguments& arguments,
         int part = 0);
  ~Recipe() override;
  static void* operator new(size_t) { return FreeList<Recipe>::Take(); }
  static void operator delete(void* block) { FreeList<Recipe>::Give(block); }

  // Null unless the backing is pending.
  static Recipe* Of(const Backing& backing) { return static_cast<Recipe*>(backing.pending.get()); }
  static Recipe* Of(const Array& array) { return Of(*array.backing); }
  // Those that have not run, in no order; and the queued ones, oldest first.
  static const std::vector<Recipe*>& All();
  static const std::vector<Recipe*>& Queue();
  // One that reads `backing`, which must have a pending reader.
  static Recipe& ReaderOf(const Backing& backing);

  // Joins the graph. If `result` is pending, its readers keep the old values.
  void Produce(Backing& result);
  // Makes another backing's values instead, likewise.
  void MoveTo(Backing& result);
  // Queues one that was left over. Its result will now be stored, here and in regions like its own.
  void Revive();
  // The members that regions of this `structure` have had to revive.
  static uint64_t RevivedIn(uint64_t structure);

  // These follow a run. Whoever calls them holds the recipe, its result and its inputs.
  void Finish(std::exception_ptr with_failure = nullptr);
  void LeaveOver(uint64_t structure, int place);
  static void AnnounceRun();

  // Returns once some running region has finished.
  void AwaitRunner() const;
  // In a child process, those threads are gone.
  static void ForgetOtherThreads();

  Role role() const { return route->role; }
  bool is_move() const { return role() == Role::kMove || role() == Role::kReshape; }
  bool is_leader() const { return role() >= Role::kLayer; }
  bool is_waiting() const { return state == State::kWaiting; }
  bool is_queued() const { return bool(kept_); }
  // Whether anything but recipes refers to its result.
  bool is_held() const { return result_->references() > result_->pending_readers + is_queued(); }
  // Whether it only moves computed arrays about, so that a reader can look at those in its place.
  bool OnlyMoves() const;
  // Whether it is a part of a split that the program has dropped, having used another.
  bool IsSparePart() const;
  // Whether `array` is all of its result, though perhaps in another shape.
  bool IsAllOf(const Array& array) const {
    return array.strides.empty() && Product(array.shape) == size;
  }
  const Spec& spec() const { return route->output(part); }
  Backing& result() const { return *result_; }

  const Signature& signature;
  const Ref<DescribedRoute> route;
  SmallVector<Array, 2> inputs;
  const Arguments arguments;
  const int part;
  const int64_t size;
  const uint64_t age;
  const std::thread::id owner = std::this_thread::get_id();
  py::object origin = py::none();  // For profiles.

  State state = State::kWaiting;
  std::thread::id runner;
  std::exception_ptr failure;  // Every read raises it.
  bool is_wanted = false;      // Its result must be stored.
  int queued_readers = 0;
  int small_calls = 0;  // How many in a row end in it.

  // What the region that is being gathered knows of it, if `mark` is that region's.
  struct {
    uint64_t mark = 0;
    int place;
  } membership;

 private:
  void Enqueue();
  void Dequeue();
  void Unlist();
  // Whether reading through it costs more than reading its result.
  bool Gathers() const;
  int CountMoves() const;
  void TakeOver(Backing& result);

  Backing* result_ = nullptr;
  Ref<Backing> kept_;  // The result, while it is queued.
  size_t listing_ = SIZE_MAX;
  bool has_user_ = false;  // Whether a call other than a move has read it.
  uint64_t left_by_ = 0;
  int left_as_ = -1;
};

}  // namespace mxlite::python

// A call that waits to be run.
#pragma once

#include <list>
#include <thread>

#include "python/dispatch/attribute_key.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {

// Its result's backing owns it. Until it has run, it counts as a pending reader of its inputs.
class Recipe final : public Pending {
 public:
  // `repeated` has a bit for each absorbed input that is already part of another's chain.
  Recipe(Backing& result, Ref<DescribedRoute> route, Ref<DescribedRoute> chain, uint64_t repeated,
         std::vector<Array> inputs, const Arguments& arguments);
  ~Recipe() override;

  // Null unless the backing is pending.
  static Recipe* Of(const Backing& backing) { return static_cast<Recipe*>(backing.pending.get()); }
  // The result of the newest recipe that reads `backing`, which must have a pending reader.
  static Ref<Backing> ReaderOf(const Backing& backing);
  // The results that some thread is computing now.
  static std::vector<Ref<Backing>> Running();
  // Computes old intermediates that alone keep much larger inputs alive.
  static void ComputeHoarders();
  // In a child process, those threads are gone.
  static void ForgetOtherThreads();

  // Runs it, or waits for the thread that does. A failure is kept, and returned by every call.
  std::exception_ptr Compute(const char* cause);
  // From now on nothing can join it. `explain()` gives the cause, if anyone will read that.
  template <class Explain>
  void End(const Explain& explain) {
    if (!std::exchange(has_ended, true) && route_->IsObserved()) cause_ = explain();
  }
  // Hands the result that it will make over to another backing.
  void MoveTo(Backing& result);

  bool is_waiting() const { return state_ == State::kWaiting; }
  bool is_view() const { return chain_->role == DescribedRoute::Role::kView; }
  const DescribedRoute& chain() const { return *chain_; }
  const Spec& spec() const { return route_->output(0); }
  const std::vector<Array>& inputs() const { return inputs_; }

  const std::thread::id owner = std::this_thread::get_id();
  bool is_absorbed = false;
  bool has_ended = false;
  py::object origin = py::none();  // For profiles.

 private:
  enum class State { kWaiting, kRunning, kDone };

  bool GatherChain(std::vector<Array>& inputs, Arguments& arguments);
  bool IsHoarding() const;
  void SetInputs(std::vector<Array> inputs);
  void AwaitOtherThread();
  Timing Execute(const char* cause);

  Backing* result_;
  Ref<DescribedRoute> route_, chain_;
  uint64_t repeated_;
  std::vector<Array> inputs_;
  Arguments arguments_;
  State state_ = State::kWaiting;
  bool is_left_over_ = false;  // The chain that absorbed it has been run.
  std::thread::id runner_;
  std::exception_ptr failure_;
  std::string cause_;
  const uint64_t age_;
  std::list<Recipe*>::iterator listing_;
};

}  // namespace mxlite::python

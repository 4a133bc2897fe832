// The threads that native kernels run on.
//
// OpenMP's workers spin without yielding and meet at a barrier. So a long spin starves NumPy's
// threads, a short one sleeps between layers, and on a busy machine every kernel waits for a worker
// that has no core. These yield as they spin, and nobody waits for one that has not begun.
#include <omp.h>
#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "core/thread_room.h"
#include "mxlite/callers.h"
#include "mxlite/parallel.h"
#include "mxlite/resources.h"
#include "mxlite/spinning.h"

namespace mxlite {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than the Python between two kernels.
constexpr auto kTimeAwake = std::chrono::milliseconds(2);
// One round of spinning could meet the counts of callers as they change.
constexpr int kMostCrowdedRounds = 2;
// Long enough that a change of workers, at about 0.3 ms, is a small share of it.
constexpr auto kTimeOnOpenMp = std::chrono::milliseconds(20);

class alignas(64) Worker {
 public:
  explicit Worker(int share) : share_(share), thread_(&Worker::Serve, this) {}
  ~Worker() {
    Signal(State::kStopping);
    thread_.join();
  }

  void Offer(void (*run)(const void*, int), const void* work) {
    run_ = run;
    work_ = work;
    Signal(State::kOffered);
  }
  // True if the worker had not begun, and now never will.
  bool Withdraw() { return state_ == State::kOffered && Change(State::kOffered, State::kIdle); }
  void Await() const {
    while (!SpinBriefly([&] { return state_ != State::kRunning; })) continue;
  }

 private:
  enum class State { kIdle, kAsleep, kOffered, kRunning, kStopping };

  bool Change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  void Signal(State state) {
    if (state_.exchange(state) != State::kAsleep) return;
    // With the lock, the signal cannot fall between the worker's test and its sleep.
    std::unique_lock<std::mutex>{mutex_}.unlock();
    wake_.notify_one();
  }

  void Serve() {
    auto bedtime = Clock::now() + kTimeAwake;
    int crowded_rounds = 0;
    while (state_ != State::kStopping) {
      if (!SpinBriefly([&] { return state_ != State::kIdle; })) {
        // Even a thread that yields takes up to half of a core that another caller needs.
        crowded_rounds = caller_.HasProcessorFor(share_) ? 0 : crowded_rounds + 1;
        const bool stays_up = crowded_rounds < kMostCrowdedRounds && Clock::now() < bedtime;
        if (stays_up || !Change(State::kIdle, State::kAsleep)) continue;
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return state_ != State::kAsleep; });
      }
      if (Change(State::kOffered, State::kRunning)) {
        run_(work_, share_);
        state_ = State::kIdle;
      }
      bedtime = Clock::now() + kTimeAwake, crowded_rounds = 0;
    }
  }

  std::atomic<State> state_ = State::kIdle;
  const int share_;
  const Caller& caller_ = Caller::Ours();  // The thread that hires it.
  void (*run_)(const void*, int) = nullptr;
  const void* work_ = nullptr;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::thread thread_;
};

// Each calling thread has its own, which end with it.
thread_local std::vector<std::unique_ptr<Worker>> workers;
thread_local Clock::time_point openmp_until;

thread_local int openmp_team = 1;  // The largest that is known to fit.
thread_local bool openmp_was_refused = false;

// Held while threads start, so that one caller does not take the room that another has found.
std::mutex hiring;

void DismissWorkers() {
  workers.clear();
  omp_pause_resource_all(omp_pause_hard);
  openmp_team = 1;
}

// A child would have none of these threads. Both sides start new ones on demand.
[[maybe_unused]] const int kForkHandler = pthread_atfork(
    [] {
      DismissWorkers();
      hiring.lock();
    },
    [] { hiring.unlock(); }, [] { hiring.unlock(); });

void HireWorkers(int count) {
  const std::lock_guard lock(hiring);
  try {
    while (std::ssize(workers) < count) {
      workers.push_back(std::make_unique<Worker>(workers.size() + 1));
      openmp_team = 1;  // OpenMP ends the workers that a region does not use, and this took room.
    }
  } catch (const std::exception&) {
    // The system has no more threads to give, so the caller does their shares.
  }
}

void RunOnTeam(int count, void (*run)(const void*, int), const void* work) {
  // OMP_PROC_BIND ties the caller to one core, which threads of ours would inherit.
  const bool prefers_openmp =
      omp_get_proc_bind() != omp_proc_bind_false || Clock::now() < openmp_until;
  if (prefers_openmp && !openmp_was_refused && GatherOpenMpTeam(count)) {
#pragma omp parallel for num_threads(count)
    for (int share = 0; share < count; ++share) run(work, share);
    return;
  }
  auto& team = workers;
  if (std::ssize(team) < count - 1) HireWorkers(count - 1);
  const int helpers = std::min(count - 1, static_cast<int>(team.size()));
  for (int index = 0; index < helpers; ++index) team[index]->Offer(run, work);
  run(work, 0);
  for (int share = count - 1; share > 0; --share) {
    if (share > helpers || team[share - 1]->Withdraw()) run(work, share);
  }
  for (int index = 0; index < helpers; ++index) team[index]->Await();
}

}  // namespace

bool GatherOpenMpTeam(int count) {
  if (count <= openmp_team) [[likely]]
    return true;
  const std::lock_guard lock(hiring);
  // That is one more than the team lacks, which leaves room for what new threads allocate.
  if (!HasRoomForThreads(count)) {
    DismissWorkers();
    if ((openmp_was_refused = !HasRoomForThreads(count))) return false;
  }
#pragma omp parallel num_threads(count)
  {
#pragma omp barrier  // The compiler would drop an empty region.
  }
  openmp_team = count, openmp_was_refused = false;
  return true;
}

void ShareOpenMpWorkers() { openmp_until = Clock::now() + kTimeOnOpenMp; }

void RunShares(int count, void (*run)(const void*, int), const void* work) {
  const Caller::AtWork at_work;
  const int team = at_work.TakeProcessors(count);
  const auto deal = [=](int member) {
    for (int share = member; share < count; share += team) run(work, share);
  };
  if (team == count) {
    RunOnTeam(count, run, work);
  } else if (team == 1) {
    deal(0);
  } else {
    RunOnTeam(
        team, [](const void* body, int member) { (*static_cast<decltype(&deal)>(body))(member); },
        &deal);
  }
}

}  // namespace mxlite

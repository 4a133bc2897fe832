// Counts the callers that are at work, and the processors that they hold.
#include "mxlite/callers.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>

#include "mxlite/resources.h"

namespace mxlite {
namespace {

int processors = omp_get_num_procs();
std::atomic<int> callers_at_work = 0, processors_held = 0;

[[maybe_unused]] const int kCountsInChild = pthread_atfork(nullptr, nullptr, Caller::ForgetOthers);

}  // namespace

void LimitProcessors(int count) { processors = std::min(count, omp_get_num_procs()); }

Caller& Caller::Ours() {
  thread_local Caller ours;
  return ours;
}

void Caller::ForgetOthers() {
  callers_at_work = Ours().depth_ > 0;
  processors_held = Ours().held_.load();
}

bool Caller::HasProcessorFor(int member) const {
  const int others = processors_held - held_;
  return others <= 0 || others + member < processors;
}

void Caller::Hold(int count) {
  if (count != held_) processors_held += count - held_.exchange(count);
}

Caller::AtWork::AtWork() : caller_(Ours()) {
  if (caller_.depth_++ > 0) return;
  ++callers_at_work;
  caller_.Hold(caller_.last_team_);  // Or another could take them before this one has asked.
}

Caller::AtWork::~AtWork() {
  if (--caller_.depth_ > 0) return;
  caller_.Hold(0);
  --callers_at_work;
}

int Caller::AtWork::TakeProcessors(int wanted) const {
  const int together = callers_at_work, left = processors - (processors_held - caller_.held_);
  const int team =
      together == 1 ? wanted : std::clamp(std::max(processors / together, left), 1, wanted);
  caller_.Hold(caller_.last_team_ = team);
  return team;
}

}  // namespace mxlite

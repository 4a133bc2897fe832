// The gate is two counters, which a child can reset, and is native so that Ctrl-C cannot cut it
// short.
#include "python/fork_gate.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "python/exiting.h"

namespace mxlite::python {
namespace {

std::atomic<int> threads_inside = 0, forks_begun = 0;
// Open blocks of this thread. Its own fork counts as one, so that other fork handlers may compute.
thread_local int entries = 0;

// PyGILState_Check is always true once a subinterpreter has run.
bool HoldsGil() {
#if PY_VERSION_HEX >= 0x030D0000
  const PyThreadState* const current = PyThreadState_GetUnchecked();
#else
  const PyThreadState* const current = _PyThreadState_UncheckedGet();
#endif
  return current && current == PyGILState_GetThisThreadState();
}

void AwaitZero(const std::atomic<int>& counter) {
  const auto poll = [&] {
    while (counter > 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
  };
  if (counter == 0) return;
  HoldsGil() ? WithoutGil(poll) : poll();
}

void Admit() {
  for (++threads_inside; forks_begun > 0; ++threads_inside) {
    --threads_inside;
    AwaitZero(forks_begun);
  }
}

void Enter() {
  if (entries++ == 0) Admit();
  BeginWork();
}

void Leave() {
  EndWork();
  if (--entries == 0) --threads_inside;
}

// A thread that forks from inside steps out meanwhile, or it would wait for itself.
void BeginFork() {
  ++forks_begun;
  if (entries++ > 0) --threads_inside;
  AwaitZero(threads_inside);
}

void EndFork() {
  --forks_begun;
  if (--entries > 0) Admit();
}

void EndForkInChild() {
  forks_begun = 0;
  threads_inside = --entries > 0;
}

struct ForkGate {};

}  // namespace

HoldingOffFork::HoldingOffFork() { Enter(); }
HoldingOffFork::~HoldingOffFork() { Leave(); }

void BindForkGate(py::module_ module) {
  py::class_<ForkGate>(module, "ForkGate")
      .def("__enter__", [](const ForkGate&) { Enter(); })
      .def("__exit__", [](const ForkGate&, py::handle, py::handle, py::handle) { Leave(); });
  module.attr("holding_off_fork") = ForkGate();
  py::module_::import("os").attr("register_at_fork")(
      py::arg("before") = py::cpp_function(BeginFork),
      py::arg("after_in_parent") = py::cpp_function(EndFork),
      py::arg("after_in_child") = py::cpp_function(EndForkInChild));
}

}  // namespace mxlite::python

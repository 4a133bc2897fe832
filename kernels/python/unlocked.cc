// Runs a kernel without the GIL, and passes that between threads which are all running kernels.
//
// Python puts a thread that finds the GIL taken to sleep, and its core then idles for longer than
// the holder needs to reach its next kernel. So a thread first spins for a holder that has only
// just come out of one. This is merely a hint: the GIL itself still decides.
#include <atomic>
#include <chrono>

#include "mxlite/callers.h"
#include "mxlite/executor.h"
#include "mxlite/spinning.h"
#include "python/exiting.h"
#include "python/interpreter.h"

namespace mxlite::python {
namespace {

using Instant = std::chrono::steady_clock::time_point;

// Eight threads on two cores, with kernels of 50 microseconds, get 1.17 times the throughput that
// they have with no spinning. A longer turn gains nothing.
constexpr auto kTurnWithGil = std::chrono::microseconds(100);
// When the GIL is what limits them, threads must queue for it with those that run no kernels.
constexpr int kMostRoundsForGil = 100;

// Until then, the thread that last left a kernel is expected to begin another.
std::atomic<Instant> turn_ends;

void AwaitTurnWithGil() {
  const auto take = [] {
    Instant ends = turn_ends;
    const Instant now = Instant::clock::now();
    return ends <= now && turn_ends.compare_exchange_strong(ends, now + kTurnWithGil);
  };
  for (int round = 0; !take() && round < kMostRoundsForGil; ++round)
    SpinBriefly([] { return turn_ends.load() == Instant(); });
}

}  // namespace
}  // namespace mxlite::python

void mxlite::host::RunUnlocked(const Kernel& kernel, Inputs inputs, Outputs outputs,
                               const Context& context) {
  const python::HoldingOffExit busy;
  // It lasts until the GIL is back, so whoever begins a kernel counts all who are in mid-request.
  const Caller::AtWork at_work;
  python::WithoutGil([&] {
    python::turn_ends = python::Instant();
    kernel.Run(inputs, outputs, context);
    python::AwaitTurnWithGil();
  });
  // So NumPy's matmul loop says that it had no memory to copy an operand.
  if (PyErr_Occurred()) throw pybind11::error_already_set();
}

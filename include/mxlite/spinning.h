// Waiting for less time than it takes to sleep and be woken.
#pragma once

#include <sched.h>

namespace mxlite {

// False if `done` did not come true within about a microsecond. It has then offered its core to
// other threads.
template <class Done>
bool SpinBriefly(const Done& done) {
  constexpr int kPausesPerYield = 64;
  for (int turn = 0; turn < kPausesPerYield; ++turn) {
    if (done()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  sched_yield();
  return false;
}

}  // namespace mxlite

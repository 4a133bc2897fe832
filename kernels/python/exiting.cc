// Exit threatens a daemon thread twice. Python before 3.14 ends it, wherever it next wants the GIL,
// by unwinding its stack, and our destructors must not run without the GIL. And if it is still
// computing, exit() destroys oneDNN's generated code and OpenBLAS's buffers under it.
#include "python/exiting.h"

#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

#include "python/interpreter.h"

namespace mxlite::python {
namespace {

// Most kernels end far sooner, and nobody wants to wait for the result of one that does not.
constexpr auto kPatience = std::chrono::milliseconds(500);

std::atomic<int> busy_threads = 0;
thread_local int depth = 0;
std::thread::id exiting_thread;

// Python calls this last, so a thread that leaves its kernel now can never enter another.
void AwaitBusyThreads() {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (busy_threads > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
#ifdef __GLIBC__  // No other C library tells a handler the status.
  // The newest handler runs first, so this one can skip the libraries' destructors.
  const auto leave_at_once = [](int status, void*) {
    if (busy_threads == 0) return;
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(leave_at_once, nullptr);
#endif
}

[[noreturn]] void SleepForEver() {
  if (depth > 0) --busy_threads;
  while (true) pause();
}

// Unwinding can also meet a noexcept frame of another library before any of ours, as in NumPy's
// `unique`, and then C++ would abort.
void SleepInsteadOfAborting() {
  static const std::terminate_handler previous = std::set_terminate([] {
    if (depth > 0 && !Py_IsInitialized() && std::this_thread::get_id() != exiting_thread)
      SleepForEver();
    previous();
  });
  exiting_thread = std::this_thread::get_id();
}

}  // namespace

void BeginWork() {
  if (depth++ == 0) ++busy_threads;
}

void EndWork() {
  if (--depth == 0) --busy_threads;
}

void GuardExit() {
  py::module_::import("atexit").attr("register")(py::cpp_function(SleepInsteadOfAborting));
  Py_AtExit(AwaitBusyThreads);
  pthread_atfork(nullptr, nullptr, [] { busy_threads = depth > 0; });
}

// The unwinder asks a frame's personality routine before it runs any destructor there. setup.py
// links every frame of this module to the wrapper, so a thread that Python ends stops at the first.
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception*, _Unwind_Context*);

_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions,
                                                _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception,
                                                _Unwind_Context* frame) {
  if (actions & _UA_FORCE_UNWIND) SleepForEver();
  return __real___gxx_personality_v0(version, actions, kind, exception, frame);
}

}  // extern "C"

}  // namespace mxlite::python

// Finds out whether threads could start, by starting some that do nothing.
#include "core/thread_room.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cctype>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <vector>

namespace mxlite {
namespace {

// Zero stands for the system's default.
size_t OpenMpStackBytes() {
  for (const char* name : {"OMP_STACKSIZE", "GOMP_STACKSIZE"}) {
    const char* text = std::getenv(name);
    if (!text) continue;
    char* unit;
    const size_t number = std::strtoull(text, &unit, 10);
    while (std::isspace(static_cast<unsigned char>(*unit))) ++unit;
    const size_t power = std::string_view("bkmg").find(*unit ? *unit | 0x20 : 'k');
    if (number > 0 && power != std::string_view::npos) return number << 10 * power;
  }
  return 0;
}

// OpenMP too reads its variables as it loads.
const size_t kOpenMpStackBytes = OpenMpStackBytes();

struct Placeholder {
  std::mutex* gate;
  pthread_t handle{};
  long id = 0;

  static void* Wait(void* argument) {
    auto& self = *static_cast<Placeholder*>(argument);
    self.id = syscall(SYS_gettid);
    const std::lock_guard pass(*self.gate);
    return nullptr;
  }

  void Join() const {
    pthread_join(handle, nullptr);
    // Linux counts a thread against its limits for a moment longer, or until a debugger lets go.
    const auto latest = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
    while (syscall(SYS_tgkill, getpid(), id, 0) == 0 && std::chrono::steady_clock::now() < latest) {
      sched_yield();
    }
  }
};

}  // namespace

bool HasRoomForThreads(int count) {
  std::mutex gate;
  std::vector<Placeholder> threads(count, {&gate});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (kOpenMpStackBytes) pthread_attr_setstacksize(&attributes, kOpenMpStackBytes);
  int started = 0;
  gate.lock();
  for (Placeholder& thread : threads) {
    if (pthread_create(&thread.handle, &attributes, Placeholder::Wait, &thread) != 0) break;
    ++started;
  }
  gate.unlock();
  pthread_attr_destroy(&attributes);
  for (int index = 0; index < started; ++index) threads[index].Join();
  return started == count;
}

}  // namespace mxlite

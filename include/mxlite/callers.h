// How threads that run kernels at the same time divide the processors.
#pragma once

#include <atomic>

namespace mxlite {

// A thread that calls kernels, and the processors that it takes for itself and its workers.
class Caller {
 public:
  // While one lives, its thread counts as at work. They nest.
  class AtWork {
   public:
    AtWork();
    AtWork(const AtWork&) = delete;
    ~AtWork();

    // Takes processors for up to `wanted` threads, and says for how many. A caller that is alone
    // gets all that it wants. Among others it gets an equal part, or what they leave if that is
    // more, since larger teams would only displace each other.
    int TakeProcessors(int wanted) const;

   private:
    Caller& caller_;
  };

  // The calling thread's.
  static Caller& Ours();
  // In a child process, the other callers are gone.
  static void ForgetOthers();

  // Whether the other callers leave a processor for the `member`th thread of this one's team.
  // Any thread may ask, and the answer may be wrong for an instant.
  bool HasProcessorFor(int member) const;

 private:
  void Hold(int count);

  int depth_ = 0;
  int last_team_ = 1;
  std::atomic<int> held_ = 0;
};

}  // namespace mxlite

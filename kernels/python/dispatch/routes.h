// Routes as the binding keeps them: cached, described, and reported to profiles.
#pragma once

#include <chrono>

#include "mxlite/executor.h"
#include "mxlite/route_cache.h"
#include "python/interpreter.h"

namespace mxlite::python {

// Never destroyed: its routes hold Python objects.
inline RouteCache& route_cache = *new RouteCache;
inline int open_profiles = 0;

// In seconds, on the clock of Python's time.monotonic.
inline double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Blueprint;

// The part that a call can play in a region.
enum class Role : uint8_t {
  kImmediate,  // None: fusion is off, or cannot involve it.
  kPointwise,
  kRows,     // It needs whole rows, as a reduction or a softmax does.
  kReshape,  // It keeps the order of the elements.
  kMove,     // Any other copy that a reader could look through.
  // The leaders, which may have calls after them and moves before them.
  kLayer,
  kConvolution,  // Any calls may come before it.
  kDepthwise,    // So may a convolution.
  kProduct,      // Moves may follow it, or calls on rows and then another product.
};

// A route, with Python's account of how it was chosen.
struct DescribedRoute final : Route {
  DescribedRoute(const std::vector<Spec>& specs, int input_count, int output_count,
                 std::vector<Step> steps);
  ~DescribedRoute() override;

  // What the route of a region does with it. Each is a set of members, or of leaves.
  struct Choice {
    uint64_t taken = 0, stored = 0, leaves = 0;
  };

  // The same for all routes that one blueprint gives.
  uint64_t lineage() const;
  bool IsObserved() const { return open_profiles > 0 || is_logged; }

  // That of a refitted route is made when it is first asked for, which runs Python.
  py::object Description();

  const uint64_t id = ++last_id;
  py::object description;
  // What it was refitted from, if it was.
  Ref<Blueprint> blueprint;
  std::vector<int64_t> registers;
  // If set, it serves the call in place of the steps, by making other calls.
  py::object expansion;
  bool is_logged = false;
  bool is_recorded = false;
  Role role = Role::kImmediate;
  bool is_large = false;  // Whether it waits even if none of its inputs does.
  // For the route of a region. Without steps it takes one member, which runs by its own route, and
  // its description is the text that says why.
  Choice region;

 private:
  static inline uint64_t last_id = 0;
};

inline DescribedRoute& Described(const Route& route) {
  return static_cast<DescribedRoute&>(const_cast<Route&>(route));
}

struct Timing {
  double start, seconds;
  int repacks;
};

Timing ExecuteTimed(const Route& route, InputArrays inputs, const Scalar* arguments,
                    OutputArrays outputs);

// Python hears of a run afterwards, since any Python before it could outdate the route. Deferred
// work also gives where its call came from, and the reason that it ran.
void Report(const DescribedRoute& route, const Timing& timing, py::handle origin = Py_None,
            const char* cause = "");

void BindRoutes(py::module_ module);

}  // namespace mxlite::python

// A region: waiting calls that one kernel might run. It is gathered here by their roles alone.
// mxlite/_runtime/fusion.py then offers it to the dispatch table, which may take only a part.
#pragma once

#include "python/refitting/planning.h"
#include "python/regions/recipe.h"

namespace mxlite::python {

// Why regions are being run.
struct Demand {
  const char* cause;  // It completes "the region ended because".
  // What is about to be overwritten. A result that depends on it cannot be left over.
  const Backing* doomed = nullptr;
  // A call that cannot wait, and is no part of the graph. It may end a region, and write `output`.
  Recipe* last = nullptr;
  Array* output = nullptr;
  bool may_write = true;
  // The region will not be run, so it may read results that are still pending.
  bool is_trial = false;
};

// It borrows its members, so no Python may run between its gathering and its use.
class Region {
 public:
  // Each waiting input of `seed` must only move arrays.
  Region(Recipe& seed, const Demand& demand);

  // If not null, there is no region, as this must be computed before the seed.
  Recipe* obstacle() const { return members_.empty() ? obstacle_ : nullptr; }
  // If not null, computing this first would let another call join.
  Recipe* detour() const { return detour_; }

  // False if it had to be planned. The graph may have changed meanwhile, so it is gathered anew.
  bool FindRoute();
  // The description of its route, if that takes in the demand's last call. Otherwise None.
  py::object DescriptionWithLast() const;
  // Whether its route takes in the last call, but not every member that reads what that overwrites.
  bool WritesTooSoon() const;
  // Returns the failure, which the results keep too.
  std::exception_ptr Run();

 private:
  enum class Kind : uint8_t {
    kMoves,     // It only moves the region's inputs.
    kComputed,  // Any call may follow it.
    kProduct,   // A product's own result, perhaps reshaped. A move may follow it too.
    kClosed,    // Only moves may follow it.
  };

  struct Member {
    Recipe* recipe;
    Kind kind;
    int reads = 0;  // By other members.
  };

  // What a failed attempt to join must undo.
  struct Progress {
    Recipe* leader = nullptr;
    int leaders = 0;
    bool has_rows = false;
    int64_t rows = 0;  // How many its last reduction had.
    size_t inputs = 0;
  };

  const Member* Find(const Array& array) const;
  int CountReads(const Recipe& recipe) const;
  bool Follows(const Recipe& recipe) const { return CountReads(recipe) > 0; }
  bool Admits(const Recipe& recipe) const;
  bool Add(Recipe& recipe);
  bool Join(Recipe& recipe);
  bool CanOverwrite() const;
  bool TakesLast() const;
  void Grow();
  void Wire();
  uint64_t Wanted() const;
  void ListLeaves(uint64_t taken, uint64_t leaves, SmallVector<const Array*, 16>& list) const;
  std::string Cause(uint64_t taken) const;

  Recipe& seed_;
  const Demand& demand_;
  const uint64_t mark_;
  SmallVector<Member, 48> members_;  // Each comes after those that it reads.
  Progress progress_;
  Recipe *obstacle_ = nullptr, *detour_ = nullptr;
  bool is_full_ = false;

  RegionOutline outline_;
  uint64_t structure_ = 0;
  Ref<DescribedRoute> route_;  // Null for a call that needs no other route than its own.
};

}  // namespace mxlite::python

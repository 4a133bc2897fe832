// Arrays that the tape keeps for a backward pass.
#pragma once

#include <set>

#include "python/arrays/ndarray.h"
#include "python/regions/deferral.h"

namespace mxlite::python {

// An array, and the version of its values that a gradient needs.
class Saved {
 public:
  explicit Saved(const Array& array) : array_(array) {
    BeforeRead(*array_.backing, "it was saved for a gradient");
    version_ = array_.backing->version;
    index.emplace(array_.backing.get(), this);
    if (array_.backing->is_shared()) Detach();
  }
  Saved(const Saved&) = delete;
  ~Saved() { Unlist(); }

  // None if the values have been overwritten.
  py::object Load() const { return is_current() ? Wrap(array_) : py::none(); }

  void Detach() {
    Unlist();
    if (!is_current()) return;
    array_ = DenseCopy(array_);
    version_ = array_.backing->version;
  }

  // Detaches all that hold `backing`. Those that hold the same values in a row share one copy.
  static void DetachAll(const Backing& backing) {
    Array original, copy;
    uint64_t copied_version = 0;
    while (Saved* saved = AnyOf(backing)) {
      const Array array = saved->array_;
      if (copy.backing && saved->is_current() && saved->version_ == copied_version &&
          array.offset == original.offset && array.spec() == original.spec()) {
        saved->Unlist();
        saved->array_ = copy;
        saved->version_ = copy.backing->version;
        continue;
      }
      // The copy lets other threads run, and one of them could drop the tape.
      const py::object held = py::cast(saved, py::return_value_policy::reference);
      const uint64_t version = saved->version_;
      saved->Detach();
      if (saved->array_.backing == array.backing) continue;  // It had been overwritten.
      original = array;
      copy = saved->array_;
      copied_version = version;
    }
  }

  static Saved* AnyOf(const Backing& backing) {
    const auto found = index.lower_bound({&backing, nullptr});
    return found != index.end() && found->first == &backing ? found->second : nullptr;
  }

 private:
  bool is_current() const { return array_.backing->version == version_; }

  void Unlist() { index.erase({array_.backing.get(), this}); }

  // Ordered by both, as a loop may save one weight a million times. Never destroyed, as arrays can
  // be used until the interpreter's last moment.
  static inline auto& index = *new std::set<std::pair<const Backing*, Saved*>>;

  Array array_;
  uint64_t version_;
};

inline bool IsSoleOwner(const Array& array) {
  return array.backing->references() == 1 && !array.backing->is_shared() &&
         !array.backing->read_only && !array.is_read_only_view;
}

}  // namespace mxlite::python

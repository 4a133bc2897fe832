// Arrays saved for a backward pass, and handing a finished gradient over without a copy.
#include "python/dispatch/tape.h"

#include <set>

#include "python/arrays/scalar.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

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

Array& RequireArray(py::handle object) {
  if (IsNDArray(object.ptr())) return ArrayOf(object.ptr());
  throw Error(ErrorKind::kType, "expected an NDArray, not " + TypeName(object.ptr()));
}

bool IsSoleOwner(const Array& array) {
  return array.backing->references() == 1 && !array.backing->is_shared() &&
         !array.backing->read_only && !array.is_read_only_view;
}

// Gives `destination` the buffer of `source`, if nobody could tell that from a copy. The caller
// must not use `source` again.
bool Move(py::handle source_object, py::handle destination_object) {
  if (IsScalar(source_object.ptr())) return false;
  const Array &source = RequireArray(source_object),
              &destination = RequireArray(destination_object);
  Backing &from = *source.backing, &to = *destination.backing;
  BeforeRead(from, "it was a gradient");
  BeforeWrite(to, "a gradient was about to overwrite an array");
  const bool is_same_kind = IsPlainArray(source_object.ptr())
                                ? IsPlainArray(destination_object.ptr())
                                : py::type::of(source_object).is(py::type::of(destination_object));
  if (!IsSoleOwner(source) || from.pinned || !to.is_replaceable() || !is_same_kind ||
      source.shape != destination.shape || source.dtype != destination.dtype) {
    return false;
  }
  to.buffer = from.buffer;
  to.layout = from.layout;
  to.MarkWritten();
  return true;
}

}  // namespace

bool TouchesTape(const Invocation& invocation) {
  const auto has_origin = [](const Array* array) { return HasOrigin(ObjectOf(*array)); };
  return invocation.is_users && (std::ranges::any_of(invocation.inputs, has_origin) ||
                                 std::ranges::any_of(invocation.destinations, has_origin));
}

bool IsSaved(const Backing& backing) { return Saved::AnyOf(backing); }

void DetachSaved(const Backing& backing) { Saved::DetachAll(backing); }

void BindTape(py::module_ module) {
  py::class_<Saved>(module, "Saved")
      .def(py::init([](py::handle array) {
        return std::make_unique<Saved>(RequireArray(AsOperand(array.ptr())));
      }))
      .def("load", &Saved::Load);
  module.def("is_sole_owner", [](py::handle array) { return IsSoleOwner(RequireArray(array)); });
  module.def("is_view", [](py::handle array) { return RequireArray(array).backing->pinned; });
  module.def("move", Move);
  module.def("set_tape_hooks",
             [](py::object call, py::object write, py::object view, py::object assignment) {
               tape_hooks = {call.release(), write.release(), view.release(), assignment.release()};
             });
}

}  // namespace mxlite::python

// Arrays saved for a backward pass, and handing a finished gradient over without a copy.
#include "python/dispatch/tape.h"

#include "python/arrays/scalar.h"
#include "python/dispatch/nodes.h"
#include "python/dispatch/saved.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

Array& RequireArray(py::handle object) {
  if (IsNDArray(object.ptr())) return ArrayOf(object.ptr());
  throw Error(ErrorKind::kType, "expected an NDArray, not " + TypeName(object.ptr()));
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
  if (!IsSoleOwner(source) || from.pinned || !to.is_replaceable() || to.read_only ||
      !is_same_kind || source.shape != destination.shape || source.dtype != destination.dtype) {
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
  module.def("is_view", [](py::handle array) { return RequireArray(array).backing->pinned; });
  module.def("move", Move);
  BindRecording(module);
  BindWalk(module);
  module.def("set_tape_hooks",
             [](py::object call, py::object write, py::object view, py::object assignment) {
               tape_hooks = {call.release(), write.release(), view.release(), assignment.release()};
             });
}

}  // namespace mxlite::python

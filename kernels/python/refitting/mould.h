// A Python value that holds extents, taken apart so that it can be cast again with other numbers.
#pragma once

#include <unordered_map>

#include "python/refitting/extent.h"

namespace mxlite::python {

// Numbers the objects, such as kernels, that recorded calls made.
using MadeObjects = std::unordered_map<PyObject*, int>;

class Mould {
 public:
  struct Filling {
    const Registers& registers;
    std::span<const py::object> made = {};
    // If it is not negative, the numbers are extents that the recording under way loads from this
    // source.
    int source = -1;
  };

  // The extents in `value` must be those of `recording`.
  Mould(py::handle value, const Recording& recording, const MadeObjects& made = {}, int depth = 0);

  bool is_constant() const { return kind_ == Kind::kConstant; }
  py::object Cast(const Filling& filling) const;

 private:
  enum class Kind : uint8_t { kConstant, kNumber, kMade, kTuple, kList, kText, kCall };

  Mould(Kind kind, int place, py::object object = {})
      : kind_(kind), place_(place), object_(std::move(object)) {}
  void SplitText(const Recording& recording);

  Kind kind_ = Kind::kConstant;
  int place_ = 0;  // Of a made object; or twice the register, and 1 more for a real.
  // The constant, the tuple's type, what to call with the parts, or the format of a number in a
  // text.
  py::object object_;
  std::vector<Mould> parts_;
};

void BindMould(py::module_ module);

}  // namespace mxlite::python

// Tuples, lists and text are known here. mxlite/_runtime/refitting.py adds the other containers.
#include "python/refitting/mould.h"

#include <charconv>

namespace mxlite::python {
namespace {

// Only a function that refers to itself is deeper.
constexpr int kMaxDepth = 200;

// A class, and what gives a function and the arguments that make one of its objects again.
// That is None if they never hold an extent.
auto& containers = *new std::vector<std::pair<py::object, py::object>>;

}  // namespace

Mould::Mould(py::handle value, const Recording& recording, const MadeObjects& made, int depth)
    : object_(py::reinterpret_borrow<py::object>(value)) {
  PyObject* const object = value.ptr();
  if (PyLong_Check(object) || object == Py_None) return;
  if (const ExtentObject* extent = AsExtent(value)) {
    if (extent->recording != recording.id) Spoil();
    *this = Mould(Kind::kNumber, 2 * extent->place + extent->is_real);
    return;
  }
  if (PyUnicode_Check(object)) {
    if (!PyUnicode_IS_ASCII(object)) SplitText(recording);
    return;
  }
  if (const auto found = made.find(object); found != made.end()) {
    *this = Mould(Kind::kMade, found->second);
    return;
  }
  if (depth > kMaxDepth) Spoil();

  Kind kind = PyTuple_Check(object)       ? Kind::kTuple
              : PyList_CheckExact(object) ? Kind::kList
                                          : Kind::kConstant;
  py::object maker = py::reinterpret_borrow<py::object>(py::type::handle_of(value)),
             parts = object_;
  for (const auto& [type, take_apart] : containers) {
    if (!PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr()))) continue;
    if (take_apart.is_none()) return;
    const py::tuple taken = take_apart(value);
    kind = Kind::kCall, maker = taken[0], parts = taken[1];
    break;
  }
  if (kind == Kind::kConstant) return;
  parts_.reserve(py::len(parts));
  for (py::handle part : parts) parts_.emplace_back(part, recording, made, depth + 1);
  if (std::ranges::all_of(parts_, &Mould::is_constant)) {
    parts_ = {};
  } else {
    kind_ = kind, object_ = std::move(maker);
  }
}

void Mould::SplitText(const Recording& recording) {
  const std::string whole = object_.cast<std::string>();
  std::string_view rest = whole;
  const auto up_to = [&](std::string_view mark) {
    const std::string_view part = rest.substr(0, rest.find(mark));
    rest.remove_prefix(std::min(rest.size(), part.size() + mark.size()));
    return part;
  };
  const auto text = [](std::string_view part) { return py::str(part.data(), part.size()); };
  while (!rest.empty()) {
    parts_.push_back(Mould(Kind::kConstant, 0, text(up_to(kOpeningMark))));
    if (rest.empty()) break;
    const std::string_view digits = up_to(kFormatMark);
    size_t place = SIZE_MAX;
    std::from_chars(digits.data(), digits.data() + digits.size(), place);
    if (place / 2 >= recording.arithmetic.values.size())
      return;  // The mark is the user's own text.
    parts_.push_back(Mould(Kind::kNumber, static_cast<int>(place), text(up_to(kClosingMark))));
  }
  if (parts_.size() > 1) kind_ = Kind::kText;
}

py::object Mould::Cast(const Filling& filling) const {
  if (kind_ == Kind::kConstant) return object_;
  if (kind_ == Kind::kMade) return filling.made[place_];
  if (kind_ == Kind::kNumber) {
    const int64_t value = filling.registers[place_ / 2];
    py::object number =
        filling.source < 0
            ? PlainNumber(value, place_ % 2)
            : NewExtent(recording->arithmetic.Load(filling.source, place_ / 2, value), place_ % 2);
    return object_ ? Checked(PyObject_Format(number.ptr(), object_.ptr())) : number;
  }
  const auto size = static_cast<Py_ssize_t>(parts_.size());
  py::object items = Checked(kind_ == Kind::kList ? PyList_New(size) : PyTuple_New(size));
  for (Py_ssize_t index = 0; index < size; ++index) {
    PySequence_Fast_ITEMS(items.ptr())[index] = parts_[index].Cast(filling).release().ptr();
  }
  auto* type = reinterpret_cast<PyTypeObject*>(object_.ptr());
  if (kind_ == Kind::kTuple && type != &PyTuple_Type) {
    // From Python 3.14 a tuple keeps its hash, which tp_alloc alone would leave at zero.
    return Checked(PyTuple_Type.tp_new(type, py::make_tuple(items).ptr(), nullptr));
  }
  if (kind_ == Kind::kText) return Checked(PyUnicode_Join(py::str().ptr(), items.ptr()));
  return kind_ == Kind::kCall ? Checked(PyObject_Call(object_.ptr(), items.ptr(), nullptr)) : items;
}

void BindMould(py::module_ module) {
  module.def("add_container", [](py::type type, py::object take_apart) {
    containers.emplace_back(type, take_apart);
  });
  module.def("concrete", [](py::object value) {
    return recording ? Mould(value, *recording).Cast({recording->arithmetic.values}) : value;
  });
}

}  // namespace mxlite::python

// Calling a function of NumPy's on our arrays: it is lent views, and its results become np arrays.
#include "mxlite/stats.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/arrays/shortcuts.h"
#include "python/arrays/small.h"
#include "python/dispatch/callable.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/tape.h"
#include "python/fork_gate.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

// How an argument is lent. A delegate chooses for its first, and `out` is always written.
enum class Access {
  kRead,
  kReadUnflagged,  // As a writable view, for functions that would copy a read-only one or that mark
                   // their own.
  kWrite,
  kReadIntegerAsScalar,  // That of the later arguments.
};

struct Delegate : CallableObject {
  PyObject* target;
  Shortcut shortcut;  // Or null.
  bool computes;  // If so it is a fallback. Otherwise it makes views or new arrays, or inquires.
  bool refuses_others;  // Arrays that we cannot hold. If not, they stay NumPy's.
  Access first;
  size_t out_place;  // Where `out` comes among the positional arguments, if it may.
};

PyTypeObject* delegate_type;
// mxlite/np/_delegation.py sets these and says what each does.
py::handle policy_hook, intercept_hook;

// Deeper than any array, so only a list that holds itself gets there.
constexpr int kMaxNesting = 70;

bool IsSequence(PyObject* object) { return PyList_Check(object) || PyTuple_Check(object); }

// Returns a sequence of the same kind with `change(item)` for each item, or null if that is null
// for them all.
template <class Change>
py::object Changed(PyObject* sequence, int depth, const Change& change) {
  if (depth > kMaxNesting) throw Error(ErrorKind::kValue, "the sequences are nested too deeply");
  py::object items;
  for (Py_ssize_t index = 0; index < PySequence_Fast_GET_SIZE(sequence); ++index) {
    PyObject* item = PySequence_Fast_GET_ITEM(sequence, index);
    if (PyFloat_CheckExact(item) || PyLong_CheckExact(item)) continue;
    // A change may let another thread run, and that may change a list.
    py::object changed = change(py::reinterpret_borrow<py::object>(item));
    if (!changed) continue;
    if (!items) items = Checked(PySequence_List(sequence));
    if (PyList_SetItem(items.ptr(), index, changed.release().ptr()) < 0) {
      throw py::error_already_set();
    }
  }
  if (!items || PyList_Check(sequence)) return items;
  const py::handle kind = py::type::handle_of(sequence);
  if (!PyTuple_CheckExact(sequence) && py::hasattr(kind, "_make")) return kind.attr("_make")(items);
  return Checked(PyList_AsTuple(items.ptr()));
}

bool IsOnTape(PyObject* object, int depth = 0) {
  if (depth > kMaxNesting) return true;
  if (!IsSequence(object)) return HasOrigin(object) || IsScalarWithOrigin(object);
  PyObject** items = PySequence_Fast_ITEMS(object);
  return std::any_of(items, items + PySequence_Fast_GET_SIZE(object),
                     [&](PyObject* item) { return IsOnTape(item, depth + 1); });
}

// Whether our kernels can read it where it lies.
bool IsRegular(PyArrayObject* values) {
  const auto is_whole = [&](npy_intp stride) { return stride % PyArray_ITEMSIZE(values) == 0; };
  return PyArray_ISALIGNED(values) && PyArray_ISNOTSWAPPED(values) &&
         (PyArray_IS_C_CONTIGUOUS(values) ||
          std::all_of(PyArray_STRIDES(values), PyArray_STRIDES(values) + PyArray_NDIM(values),
                      is_whole));
}

Spec SpecOf(PyArrayObject* values) {
  Spec spec{ShapeOf(values), ToDType(reinterpret_cast<PyObject*>(PyArray_DESCR(values))), {}, {}};
  if (spec.shape.size() > kMaxRank) CheckShape(spec.shape, 1);
  if (PyArray_IS_C_CONTIGUOUS(values)) return spec;
  for (size_t axis = 0; axis < spec.shape.size(); ++axis) {
    spec.strides.push_back(PyArray_STRIDE(values, axis) / SizeOf(spec.dtype));
  }
  return spec;
}

// The views that one call is lent.
class Loans {
 public:
  explicit Loans(bool refuses_others) : refuses_others_(refuses_others) {}

  // Returns `argument` with a view for each array in it, or null if it has none.
  py::object Lend(const py::object& argument, Access access, int depth = 0) {
    if (IsSequence(argument.ptr())) {
      return Changed(argument.ptr(), depth,
                     [&](const py::object& item) { return Lend(item, access, depth + 1); });
    }
    if (IsScalar(argument.ptr())) return AsNumPyScalar(argument.ptr());
    if (!IsNDArray(argument.ptr())) return {};
    type_ = ResultType(type_, argument.ptr());
    const Array& array = ArrayOf(argument.ptr());
    if (access == Access::kWrite) CheckWritable(array);  // A ufunc's `at` ignores the view's flag.
    if (IsSmall(array)) return Lend(Wrap(Decoded(array)), access, depth);
    while (array.backing->pending || array.backing->layout) {
      BeforeRead(*array.backing, "NumPy read it");
      MakeDense(array);
    }
    // A write may swap the backing's buffer, so the view holds that itself.
    const auto holder = [&] { return Holding(array.backing->buffer.get()); };
    const bool is_flagged = access != Access::kReadUnflagged;
    py::object view = access == Access::kWrite
                          ? ExportToNumPy(array)
                          : NewView(array.spec(), array.data(), !is_flagged, holder());
    // A subclass's scalars are 0-d arrays. As an index one must give a view, and as a count survive
    // `k %= 4`.
    if (access == Access::kReadIntegerAsScalar && !Py_IS_TYPE(argument.ptr(), np_type) &&
        IsIntegerOnItsOwn(array)) {
      return Checked(PyArray_ToScalar(array.data(), AsArray(view)));
    }
    loans_.push_back({view, argument});
    return view;
  }

  // Returns `result` with our arrays and scalars for NumPy's, or null if it has none that we can
  // hold. Nobody else holds it if it has just `references`.
  py::object TakeBack(const py::object& result, Py_ssize_t references, int depth = 0) const {
    PyObject* object = result.ptr();
    if (PyArray_CheckExact(object)) {
      if (!refuses_others_ && !CanHold(PyArray_TYPE(AsArray(result)))) return {};
      return FromArray(result, Py_REFCNT(object) == references);
    }
    if (PyArray_IsScalar(object, Number) || PyArray_IsScalar(object, Bool)) {
      py::object scalar = AsScalar(result);
      return type_ == np_type ? std::move(scalar) : Retyped(AsOperand(scalar.ptr()), type_);
    }
    if (!IsSequence(object)) return {};
    const bool is_alone = Py_REFCNT(object) == references;
    return Changed(object, depth, [&](const py::object& item) {
      return TakeBack(item, is_alone ? 2 : 0, depth + 1);
    });
  }

 private:
  struct Loan {
    py::object view, array;
  };

  py::object AsNp(Array array) const {
    py::object object = NewNDArray(type_);
    ArrayOf(object.ptr()) = std::move(array);
    return object;
  }

  // A part of an earlier argument stays an array, or `shares_memory` would not see it.
  bool IsIntegerOnItsOwn(const Array& array) const {
    return array.shape.empty() && array.dtype >= DType::kInt8 && array.dtype <= DType::kUInt64 &&
           std::ranges::none_of(loans_, [&](const Loan& loan) {
             return ArrayOf(loan.array.ptr()).backing == array.backing;
           });
  }

  static bool Covers(PyArrayObject* view, const char* address) {
    const char *first = PyArray_BYTES(view), *last = first;
    for (int axis = 0; axis < PyArray_NDIM(view); ++axis) {
      const npy_intp reach = (PyArray_DIM(view, axis) - 1) * PyArray_STRIDE(view, axis);
      (reach < 0 ? first : last) += reach;
    }
    return first <= address && address < last + PyArray_ITEMSIZE(view) &&
           std::ranges::count(ShapeOf(view), 0) == 0;
  }

  py::object FromArray(const py::object& result, bool is_alone) const {
    PyArrayObject* values = AsArray(result);
    const Spec spec = SpecOf(values);
    if (!IsRegular(values)) return FromCopy(values, spec.dtype);
    if (!PyArray_CHKFLAGS(values, NPY_ARRAY_OWNDATA)) {
      for (const Loan& loan : loans_) {
        if (loan.view.is(result)) return Retyped(loan.array, type_);
      }
      if (Product(spec.shape) == 0) return FromCopy(values, spec.dtype);
      for (const Loan& loan : loans_) {
        if (!Covers(AsArray(loan.view), PyArray_BYTES(values))) continue;
        Array view = ArrayOf(loan.array.ptr());
        if (view.backing->pending || view.backing->layout ||
            view.data() != PyArray_DATA(AsArray(loan.view))) {
          return FromCopy(values, spec.dtype);  // Another thread has written it meanwhile.
        }
        view.backing->pinned = true;
        view.offset += PyArray_BYTES(values) - PyArray_BYTES(AsArray(loan.view));
        view.shape = spec.shape, view.strides = spec.strides, view.dtype = spec.dtype;
        view.is_read_only_view |=
            PyArray_ISWRITEABLE(AsArray(loan.view)) && !PyArray_ISWRITEABLE(values);
        return AsNp(std::move(view));
      }
      PyObject* base = PyArray_BASE(values);
      is_alone = is_alone && base && PyArray_CheckExact(base) && Py_REFCNT(base) == 1 &&
                 PyArray_CHKFLAGS(AsArray(base), NPY_ARRAY_OWNDATA);
    }
    Array array = Borrow(result, spec);
    array.strides = spec.strides;
    array.backing->exports = !is_alone;
    array.backing->pinned = !spec.strides.empty();
    array.backing->read_only = !PyArray_ISWRITEABLE(values);
    return AsNp(std::move(array));
  }

  py::object FromCopy(PyArrayObject* values, DType dtype) const {
    auto* native = reinterpret_cast<PyArray_Descr*>(FromDType(dtype).release().ptr());
    const int flags = NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY;
    return FromArray(Checked(PyArray_FromArray(values, native, flags)), true);
  }

  bool refuses_others_;
  SmallVector<Loan, 4> loans_;
  PyTypeObject* type_ = np_type;  // Of the results.
};

size_t CountKeywords(PyObject* keywords) { return keywords ? PyTuple_GET_SIZE(keywords) : 0; }

PyObject* Run(const Delegate& delegate, PyObject* const* args, size_t count, PyObject* keywords) {
  if (delegate.shortcut) {
    if (py::object result = delegate.shortcut({args, count}, keywords))
      return result.release().ptr();
  }
  Loans loans(delegate.refuses_others);
  SmallVector<py::object, 6> held;
  SmallVector<PyObject*, 6> lent;
  for (size_t index = 0; index < count + CountKeywords(keywords); ++index) {
    const bool is_out = index < count ? index == delegate.out_place
                                      : PyUnicode_CompareWithASCIIString(
                                            PyTuple_GET_ITEM(keywords, index - count), "out") == 0;
    const Access access = is_out       ? Access::kWrite
                          : index == 0 ? delegate.first
                                       : Access::kReadIntegerAsScalar;
    held.push_back(loans.Lend(py::reinterpret_borrow<py::object>(args[index]), access));
    lent.push_back(held.back() ? held.back().ptr() : args[index]);
  }
  std::optional<HoldingOffFork> gate;
  if (delegate.computes) gate.emplace();  // The others use no BLAS, and may wait on a file.
  py::object result = Checked(PyObject_Vectorcall(delegate.target, lent.data(), count, keywords));
  py::object ours = loans.TakeBack(result, 1);
  return (ours ? ours : result).release().ptr();
}

// What the settings make of a fallback.
struct Policy {
  uint32_t modes;
  bool is_recording, is_explaining, is_watched, is_counted;
};

Policy PolicyNow() {
  static std::optional<Policy> last;
  const uint32_t modes = Modes();
  if (!last || last->modes != modes) {
    const py::tuple answers = policy_hook(modes);
    last = {modes, answers[0].cast<bool>(), answers[1].cast<bool>(), answers[2].cast<bool>(),
            answers[3].cast<bool>()};
  }
  return *last;
}

PyObject* Call(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const auto& delegate = *reinterpret_cast<Delegate*>(self);
    const size_t count = PyVectorcall_NARGS(flags);
    const Policy policy = PolicyNow();
    const bool is_recorded =
        policy.is_recording && std::any_of(args, args + count + CountKeywords(keywords),
                                           [](PyObject* argument) { return IsOnTape(argument); });
    if (is_recorded || policy.is_explaining ||
        (delegate.computes && (policy.is_watched || open_profiles > 0))) {
      const py::object intercepted = intercept_hook(py::handle(self), is_recorded);
      return PyObject_Vectorcall(intercepted.ptr(), args, flags, keywords);
    }
    stats.fallbacks += delegate.computes && policy.is_counted;
    return Run(delegate, args, count, keywords);
  });
}

// As Call, but for the hook that has intercepted it.
PyObject* CallAnyway(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const auto& delegate = *reinterpret_cast<Delegate*>(self);
    stats.fallbacks += delegate.computes && PolicyNow().is_counted;
    return Run(delegate, args, PyVectorcall_NARGS(flags), keywords);
  });
}

py::object NewDelegate(const std::string& name, py::object target, bool computes,
                       bool refuses_others, Access first, int out_place, bool is_intercepted) {
  py::object object = NewCallable(delegate_type, is_intercepted ? Call : CallAnyway);
  auto& delegate = *reinterpret_cast<Delegate*>(object.ptr());
  delegate.target = target.release().ptr();
  delegate.shortcut = FindShortcut(name);
  delegate.computes = computes;
  delegate.refuses_others = refuses_others;
  delegate.first = first;
  delegate.out_place = static_cast<size_t>(out_place);
  return object;
}

// `array` or `asarray`, which libraries call so often that the usual forms must not enter Python.
struct Converter : CallableObject {
  PyObject *of_lists, *general;
  bool copies;
};

PyTypeObject* converter_type;

PyObject* Convert(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  const auto& converter = *reinterpret_cast<Converter*>(self);
  const bool is_alone = PyVectorcall_NARGS(flags) == 1 && !keywords;
  if (is_alone && !converter.copies && IsNpArray(args[0])) return Py_NewRef(args[0]);
  PyObject* callee = is_alone && IsSequence(args[0]) ? converter.of_lists : converter.general;
  return PyObject_Vectorcall(callee, args, flags, keywords);
}

py::object NewConverter(py::object of_lists, py::object general, bool copies) {
  py::object object = NewCallable(converter_type, Convert);
  auto& converter = *reinterpret_cast<Converter*>(object.ptr());
  converter.of_lists = of_lists.release().ptr();
  converter.general = general.release().ptr();
  converter.copies = copies;
  return object;
}

}  // namespace

void BindDelegate(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  delegate_type =
      MakeCallableType(module, "mxlite._core.np.Delegate", sizeof(Delegate), "function");
  converter_type =
      MakeCallableType(module, "mxlite._core.np.Converter", sizeof(Converter), "function");
  py::enum_<Access>(module, "Access")
      .value("READ", Access::kRead)
      .value("READ_UNFLAGGED", Access::kReadUnflagged)
      .value("WRITE", Access::kWrite);
  PrepareShortcuts();
  BindSpelling(module);
  BindErrorScope(module);
  BindHistogram(module);
  module.def("new_converter", NewConverter);
  module.def("new_delegate", NewDelegate);
  module.def("set_hooks", [](py::object policy, py::object intercept) {
    policy_hook = policy.release();
    intercept_hook = intercept.release();
  });
}

}  // namespace mxlite::python

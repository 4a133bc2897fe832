// np's ufuncs and Python operators.
#include <array>

#include "python/arrays/error_state.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/arrays/scalar_arithmetic.h"
#include "python/arrays/selection.h"
#include "python/arrays/short_rows.h"
#include "python/dispatch/callable.h"
#include "python/dispatch/dispatcher.h"
#include "python/dispatch/modes.h"

namespace mxlite::python {
namespace {

struct Ufunc : CallableObject {
  // The operator for arrays alone, and those for an array and a number, or null.
  const Signature *arrays, *scalar_second, *scalar_first;
  PyObject* general;  // It serves every other form of call.
  bool keeps_dtype;   // If so, `out` is dispatched when it is like the operands.
  bool is_dot;        // If so, only vectors and matrices are dispatched.
};

PyTypeObject* ufunc_type;

// Whether it is a Python number that takes on `dtype`'s precision, and is within its range.
bool IsWeakScalar(PyObject* number, DType dtype) {
  if (!PyLong_CheckExact(number)) return PyFloat_CheckExact(number);
  int overflow;
  const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
  return !overflow && (!IsIntegral(dtype) || Holds(dtype, value));
}

// Kernels report no floating-point errors, so NumPy is asked for those. `result` may be None.
[[gnu::noinline]] void ReportErrors(const Ufunc& ufunc, PyObject* result, PyObject* left,
                                    PyObject* right) {
  const py::handle self = reinterpret_cast<PyObject*>(const_cast<Ufunc*>(&ufunc));
  Checked(PyObject_CallFunctionObjArgs(py::object(self.attr("_report_errors")).ptr(), result, left,
                                       right, nullptr));
}

bool IsPythonReal(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object);
}

py::object TryOnRows(const Ufunc& ufunc, PyObject* left, PyObject* right, PyObject* out) {
  if (ReportsErrors()) return {};
  const bool is_product = right && !ufunc.scalar_second;
  if (is_product) return out ? py::object() : TryRowProduct(*ufunc.arrays, left, right);
  if (out && !ufunc.keeps_dtype) return {};
  if (right && IsPythonReal(left)) {
    return TryRowFunction(*ufunc.scalar_first, np_type, right, left, out);
  }
  const Signature* signature = right && IsPythonReal(right) ? ufunc.scalar_second : ufunc.arrays;
  return TryRowFunction(*signature, np_type, left, right, out);
}

py::object TryRouted(const Ufunc& ufunc, PyObject* left, PyObject* right, PyObject* out) {
  if (IsScalar(left) || (right && IsScalar(right))) {
    return TryRouted(ufunc, AsOperand(left).ptr(), AsOperand(right).ptr(), out);
  }
  const bool is_array_first = IsPlainArray(left);
  if (!is_array_first && !(right && IsPlainArray(right))) return {};
  const Array& array = ArrayOf(is_array_first ? left : right);
  PyObject* other = is_array_first ? right : left;
  const bool has_scalar = other && !IsPlainArray(other);
  const Signature* signature = !has_scalar      ? ufunc.arrays
                               : is_array_first ? ufunc.scalar_second
                                                : ufunc.scalar_first;
  if (!signature || (has_scalar && !IsWeakScalar(other, array.dtype))) return {};

  if (ufunc.is_dot && (array.shape.empty() || ArrayOf(other).shape.size() - 1 > 1)) return {};

  Invocation invocation(*signature);
  invocation.is_users = true;
  invocation.AddInput(array);
  if (has_scalar) {
    invocation.Set(size_t{1}, other);
  } else if (other) {
    invocation.AddInput(ArrayOf(other));
  }
  if (!out) {
    py::object result = Dispatch(invocation);
    if (!IsNpArray(result.ptr())) result = Retyped(std::move(result), np_type);
    if (ReportsErrors()) [[unlikely]]
      ReportErrors(ufunc, result.ptr(), left, right);
    return ArrayOf(result.ptr()).shape.empty() ? AsScalar(std::move(result)) : std::move(result);
  }
  if (!ufunc.keeps_dtype || !IsPlainArray(out) || ArrayOf(out).shape != array.shape) return {};
  for (const Array* input : invocation.inputs) {
    if (input->dtype != ArrayOf(out).dtype) return {};
  }
  if (ReportsErrors()) [[unlikely]]
    ReportErrors(ufunc, Py_None, left, right);
  invocation.destinations.push_back(&ArrayOf(out));
  Dispatch(invocation);
  return py::reinterpret_borrow<py::object>(out);
}

// `right` and `out` may be null. So is the result, if this is not a call for the core.
py::object TryApply(const Ufunc& ufunc, PyObject* left, PyObject* right, PyObject* out) {
  py::object result = TryOnRows(ufunc, left, right, out);
  return result ? std::move(result) : TryRouted(ufunc, left, right, out);
}

PyObject* Call(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const auto& ufunc = *reinterpret_cast<Ufunc*>(self);
    const size_t arity = ufunc.arrays->input_count, count = PyVectorcall_NARGS(flags);
    const bool has_out =
        keywords ? count == arity && PyTuple_GET_SIZE(keywords) == 1 &&
                       PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "out") == 0
                 : count == arity + 1;
    if (has_out || (count == arity && !keywords)) {
      PyObject* out = has_out && args[arity] != Py_None ? args[arity] : nullptr;
      if (py::object result = TryApply(ufunc, args[0], arity == 2 ? args[1] : nullptr, out)) {
        return result.release().ptr();
      }
    }
    return PyObject_Vectorcall(ufunc.general, args, flags, keywords);
  });
}

py::object NewUfunc(py::handle arrays, py::handle scalar_second, py::handle scalar_first,
                    py::object general, bool keeps_dtype, bool is_dot) {
  py::object object = NewCallable(ufunc_type, Call);
  auto& ufunc = *reinterpret_cast<Ufunc*>(object.ptr());
  ufunc.arrays = &SignatureOf(arrays);
  ufunc.scalar_second = scalar_second.is_none() ? nullptr : &SignatureOf(scalar_second);
  ufunc.scalar_first = scalar_first.is_none() ? nullptr : &SignatureOf(scalar_first);
  ufunc.general = general.release().ptr();
  ufunc.keeps_dtype = keeps_dtype;
  ufunc.is_dot = is_dot;
  return object;
}

struct Symbol {
  const char* ufunc;
  binaryfunc of_objects = nullptr;  // Python's own operator.
  int slot = 0, in_place_slot = 0;
};

template <int kComparison>
PyObject* Compared(PyObject* left, PyObject* right) {
  return PyObject_RichCompare(left, right, kComparison);
}
PyObject* Raised(PyObject* base, PyObject* exponent) {
  return PyNumber_Power(base, exponent, Py_None);
}
template <unaryfunc kFunction>
PyObject* OfOne(PyObject* operand, PyObject*) {
  return kFunction(operand);
}

// The comparisons come first, in the order of Py_LT to Py_GE.
constexpr Symbol kSymbols[] = {
    {"less", Compared<Py_LT>},
    {"less_equal", Compared<Py_LE>},
    {"equal", Compared<Py_EQ>},
    {"not_equal", Compared<Py_NE>},
    {"greater", Compared<Py_GT>},
    {"greater_equal", Compared<Py_GE>},
    {"power", Raised, Py_nb_power, Py_nb_inplace_power},
    {"add", PyNumber_Add, Py_nb_add, Py_nb_inplace_add},
    {"subtract", PyNumber_Subtract, Py_nb_subtract, Py_nb_inplace_subtract},
    {"multiply", PyNumber_Multiply, Py_nb_multiply, Py_nb_inplace_multiply},
    {"divide", PyNumber_TrueDivide, Py_nb_true_divide, Py_nb_inplace_true_divide},
    {"floor_divide", PyNumber_FloorDivide, Py_nb_floor_divide, Py_nb_inplace_floor_divide},
    {"remainder", PyNumber_Remainder, Py_nb_remainder, Py_nb_inplace_remainder},
    {"matmul", PyNumber_MatrixMultiply, Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply},
    {"bitwise_and", PyNumber_And, Py_nb_and, Py_nb_inplace_and},
    {"bitwise_or", PyNumber_Or, Py_nb_or, Py_nb_inplace_or},
    {"bitwise_xor", PyNumber_Xor, Py_nb_xor, Py_nb_inplace_xor},
    {"left_shift", PyNumber_Lshift, Py_nb_lshift, Py_nb_inplace_lshift},
    {"right_shift", PyNumber_Rshift, Py_nb_rshift, Py_nb_inplace_rshift},
    {"negative", OfOne<PyNumber_Negative>, Py_nb_negative},
    {"positive", OfOne<PyNumber_Positive>, Py_nb_positive},
    {"absolute", OfOne<PyNumber_Absolute>, Py_nb_absolute},
    {"invert", OfOne<PyNumber_Invert>, Py_nb_invert},
    {"square"},
};
constexpr size_t kSquare = std::size(kSymbols) - 1;
std::array<const Ufunc*, std::size(kSymbols)> symbol_ufuncs;

// mxlite/np/_ufuncs.py sets it. It serves an operator whose other operand is foreign.
py::handle foreign_hook;

bool IsList(PyObject* object) {
  return PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object);
}

// Whether it means no more than the numbers in it, unlike a Series or a masked array.
bool IsOperand(PyObject* object) {
  if (IsScalar(object) || IsNDArray(object) || IsList(object)) return true;
  if (PyArray_CheckExact(object)) return true;
  return PyArray_IsPythonNumber(object) || PyArray_IsScalar(object, Number) ||
         PyArray_IsScalar(object, Bool);
}

// Serves an operator as NumPy's scalars do, if one operand is our scalar and the result need not be
// recorded or be our array. Otherwise returns null.
py::object TryAsValues(const Symbol& symbol, PyObject* left, PyObject* right) {
  if (!IsScalar(left) && !(right && IsScalar(right))) return {};
  PyObject* other = right && IsScalar(left) ? right : left;
  if (IsPlainArray(other)) return {};
  if (py::object result = symbol.slot ? TryScalarArithmetic(symbol.slot, left, right)
                                      : TryScalarComparison(&symbol - kSymbols, left, right)) {
    return result;
  }
  if (!IsScalar(other) && !IsPythonReal(other)) {
    if (IsNDArray(other)) return {};
    const PySequenceMethods* sequence = Py_TYPE(other)->tp_as_sequence;
    if (symbol.slot == Py_nb_multiply && sequence && sequence->sq_repeat &&
        !PyNumber_Check(other)) {
      return py::reinterpret_borrow<py::object>(Py_NotImplemented);  // Python then repeats it.
    }
    if (IsList(other)) return {};
  }
  const auto is_more_than_value = [](PyObject* operand) {
    return operand && IsScalar(operand) &&
           (ScalarOf(operand).device || (ScalarOf(operand).origin && IsRecording()));
  };
  if ((is_more_than_value(left) || is_more_than_value(right)) && IsOperand(other)) return {};
  const py::object second = right ? AsNumPyScalar(right) : py::object();
  py::object result = Checked(symbol.of_objects(AsNumPyScalar(left).ptr(), second.ptr()));
  return AsScalar(std::move(result));
}

[[gnu::noinline]] PyObject* Apply(size_t symbol, PyObject* left, PyObject* right, PyObject* out) {
  return Guarded([&] {
    const Ufunc& ufunc = *symbol_ufuncs[symbol];
    py::object result = TryAsValues(kSymbols[symbol], left, right);
    if (!result) result = TryApply(ufunc, left, right, out);
    if (result) return result.release().ptr();
    if (right && !(IsOperand(left) && IsOperand(right))) {
      return foreign_hook(kSymbols[symbol].ufunc, py::handle(left), py::handle(right),
                          out != nullptr)
          .release()
          .ptr();
    }
    return PyObject_CallFunctionObjArgs(ufunc.general, left, right, out, nullptr);
  });
}

// NumPy's operator has this shortcut too. Its ufunc takes twice as long.
bool IsSquaring(PyObject* base, PyObject* exponent) {
  int overflow;
  return IsNpArray(base) && ArrayOf(base).dtype != DType::kBool && PyLong_CheckExact(exponent) &&
         PyLong_AsLongAndOverflow(exponent, &overflow) == 2;
}

template <size_t kSymbol, bool kInPlace>
void* SlotFunction() {
  const auto erased = [](auto* function) { return reinterpret_cast<void*>(function); };
  if constexpr (kSymbols[kSymbol].slot == Py_nb_power) {
    return erased(+[](PyObject* left, PyObject* right, PyObject* modulus) {
      if (modulus != Py_None) return Py_NewRef(Py_NotImplemented);
      if (!kInPlace && IsSquaring(left, right)) return Apply(kSquare, left, nullptr, nullptr);
      return Apply(kSymbol, left, right, kInPlace ? left : nullptr);
    });
  } else if constexpr (kSymbols[kSymbol].in_place_slot != 0) {
    return erased(+[](PyObject* left, PyObject* right) {
      return Apply(kSymbol, left, right, kInPlace ? left : nullptr);
    });
  } else {
    return erased(+[](PyObject* self) { return Apply(kSymbol, self, nullptr, nullptr); });
  }
}

PyObject* Compare(PyObject* self, PyObject* other, int comparison) {
  return Apply(comparison, self, other, nullptr);
}

void AddOperatorSlots(Slots& slots, bool has_in_place) {
  const auto put = [&](int slot, void* function) {
    if (slot) slots.push_back({slot, function});
  };
  [&]<size_t... kSymbol>(std::index_sequence<kSymbol...>) {
    (put(kSymbols[kSymbol].slot, SlotFunction<kSymbol, false>()), ...);
    (put(has_in_place ? kSymbols[kSymbol].in_place_slot : 0, SlotFunction<kSymbol, true>()), ...);
  }(std::make_index_sequence<std::size(kSymbols)>());
  put(Py_tp_richcompare, reinterpret_cast<void*>(Compare));
}

}  // namespace

void AddUfuncSlots(Slots& slots) { AddOperatorSlots(slots, true); }
void AddScalarOperatorSlots(Slots& slots) { AddOperatorSlots(slots, false); }

void BindUfunc(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  ufunc_type = MakeCallableType(module, "mxlite._core.np.Ufunc", sizeof(Ufunc), "ufunc");
  module.def("new_ufunc", NewUfunc);
  BindScalar(module);
  BindErrorState(module);
  BindShortRows(module);
  BindSelection(module);
  module.def("bind_operators", [](py::dict ufuncs, py::object with_foreign) {
    foreign_hook = with_foreign.release();
    for (size_t symbol = 0; symbol < std::size(kSymbols); ++symbol) {
      py::object ufunc = ufuncs[kSymbols[symbol].ufunc];
      if (!Py_IS_TYPE(ufunc.ptr(), ufunc_type)) throw Error(ErrorKind::kType, "expected ufuncs");
      symbol_ufuncs[symbol] = reinterpret_cast<const Ufunc*>(ufunc.release().ptr());
    }
  });
}

}  // namespace mxlite::python

// np's ufuncs and Python operators.
#include <array>

#include "python/callable.h"
#include "python/dispatcher.h"
#include "python/ndarray.h"
#include "python/np.h"
#include "python/numpy_api.h"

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
  if (overflow) return false;
  if (dtype < DType::kInt8 || dtype > DType::kUInt64) return true;
  const int64_t high = value >> (8 * SizeOf(dtype) - 1);
  return dtype < DType::kUInt8 ? high == 0 || high == -1 : high == 0 || high == 1;
}

// `right` and `out` may be null. So is the result, if this is not a call for the dispatcher.
py::object TryApply(const Ufunc& ufunc, PyObject* left, PyObject* right, PyObject* out) {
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
    return IsNpArray(result.ptr()) ? std::move(result) : Retyped(std::move(result), np_type);
  }
  if (!ufunc.keeps_dtype || !IsPlainArray(out) || ArrayOf(out).shape != array.shape) return {};
  for (const Array* input : invocation.inputs) {
    if (input->dtype != ArrayOf(out).dtype) return {};
  }
  invocation.destinations.push_back(&ArrayOf(out));
  Dispatch(invocation);
  return py::reinterpret_borrow<py::object>(out);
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
  int slot = 0, in_place_slot = 0;
};

// The comparisons come first, in the order of Py_LT to Py_GE.
constexpr Symbol kSymbols[] = {
    {"less"},
    {"less_equal"},
    {"equal"},
    {"not_equal"},
    {"greater"},
    {"greater_equal"},
    {"power", Py_nb_power, Py_nb_inplace_power},
    {"add", Py_nb_add, Py_nb_inplace_add},
    {"subtract", Py_nb_subtract, Py_nb_inplace_subtract},
    {"multiply", Py_nb_multiply, Py_nb_inplace_multiply},
    {"divide", Py_nb_true_divide, Py_nb_inplace_true_divide},
    {"floor_divide", Py_nb_floor_divide, Py_nb_inplace_floor_divide},
    {"remainder", Py_nb_remainder, Py_nb_inplace_remainder},
    {"matmul", Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply},
    {"bitwise_and", Py_nb_and, Py_nb_inplace_and},
    {"bitwise_or", Py_nb_or, Py_nb_inplace_or},
    {"bitwise_xor", Py_nb_xor, Py_nb_inplace_xor},
    {"left_shift", Py_nb_lshift, Py_nb_inplace_lshift},
    {"right_shift", Py_nb_rshift, Py_nb_inplace_rshift},
    {"negative", Py_nb_negative},
    {"positive", Py_nb_positive},
    {"absolute", Py_nb_absolute},
    {"invert", Py_nb_invert},
    {"square"},
};
constexpr size_t kSquare = std::size(kSymbols) - 1;
std::array<const Ufunc*, std::size(kSymbols)> symbol_ufuncs;

// Any other kind of operand, such as Dask's array or SciPy's matrix, gets its own turn. So does a
// masked array, which would lose its mask.
bool IsOperand(PyObject* object) {
  if (PyArray_Check(object)) return PyArray_CheckExact(object) || !py::hasattr(object, "mask");
  return IsNDArray(object) || PyArray_IsAnyScalar(object) || PyList_Check(object) ||
         PyTuple_Check(object) || PyRange_Check(object);
}

[[gnu::noinline]] PyObject* Apply(size_t symbol, PyObject* left, PyObject* right, PyObject* out) {
  return Guarded([&] {
    const Ufunc& ufunc = *symbol_ufuncs[symbol];
    if (py::object result = TryApply(ufunc, left, right, out)) return result.release().ptr();
    if (right && !(IsOperand(left) && IsOperand(right))) return Py_NewRef(Py_NotImplemented);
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

}  // namespace

void AddUfuncSlots(Slots& slots) {
  const auto put = [&](int slot, void* function) {
    if (slot) slots.push_back({slot, function});
  };
  [&]<size_t... kSymbol>(std::index_sequence<kSymbol...>) {
    (put(kSymbols[kSymbol].slot, SlotFunction<kSymbol, false>()), ...);
    (put(kSymbols[kSymbol].in_place_slot, SlotFunction<kSymbol, true>()), ...);
  }(std::make_index_sequence<std::size(kSymbols)>());
  put(Py_tp_richcompare, reinterpret_cast<void*>(Compare));
}

void BindUfunc(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  ufunc_type = MakeCallableType(module, "mxlite._core.np.Ufunc", sizeof(Ufunc), "ufunc");
  module.def("new_ufunc", NewUfunc);
  module.def("bind_operators", [](py::dict ufuncs) {
    for (size_t symbol = 0; symbol < std::size(kSymbols); ++symbol) {
      py::object ufunc = ufuncs[kSymbols[symbol].ufunc];
      if (!Py_IS_TYPE(ufunc.ptr(), ufunc_type)) throw Error(ErrorKind::kType, "expected ufuncs");
      symbol_ufuncs[symbol] = reinterpret_cast<const Ufunc*>(ufunc.release().ptr());
    }
  });
}

}  // namespace mxlite::python

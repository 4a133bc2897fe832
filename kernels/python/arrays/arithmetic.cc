// NDArray's Python operators, each a direct call of the dispatcher.
#include "python/arrays/ndarray.h"
#include "python/arrays/numpy.h"
#include "python/arrays/scalar.h"
#include "python/arrays/short_rows.h"
#include "python/dispatch/dispatcher.h"

namespace mxlite::python {
namespace {

// The operators behind one symbol.
struct Symbol {
  const char* text;
  KnownOperator arrays, scalar_second, scalar_first;
};

Symbol add{"+", "broadcast_add", "_plus_scalar", "_plus_scalar"};
Symbol subtract{"-", "broadcast_sub", "_minus_scalar", "_rminus_scalar"};
Symbol multiply{"*", "broadcast_mul", "_mul_scalar", "_mul_scalar"};
Symbol divide{"/", "broadcast_div", "_div_scalar", "_rdiv_scalar"};
Symbol modulo{"%", "broadcast_mod", "_mod_scalar", "_rmod_scalar"};
Symbol power{"**", "broadcast_power", "_power_scalar", "_rpower_scalar"};
Symbol matmul{"@", "_matmul", nullptr, nullptr};
// In the order of Py_LT to Py_GE. Python swaps the operands so that the array comes first.
Symbol comparisons[] = {
    {"<", "broadcast_lesser", "_lesser_scalar", nullptr},
    {"<=", "broadcast_lesser_equal", "_lesser_equal_scalar", nullptr},
    {"==", "broadcast_equal", "_equal_scalar", nullptr},
    {"!=", "broadcast_not_equal", "_not_equal_scalar", nullptr},
    {">", "broadcast_greater", "_greater_scalar", nullptr},
    {">=", "broadcast_greater_equal", "_greater_equal_scalar", nullptr},
};
KnownOperator negative("negative"), absolute("abs");

// Another library's number or array gets its turn, and `x == None` is False. A NumPy array or a
// list does not: its answer would be a NumPy array, a repeated list, or a silent False.
[[gnu::noinline]] PyObject* Decline(const Symbol& symbol, PyObject* other) {
  const bool is_equality = &symbol == &comparisons[Py_EQ] || &symbol == &comparisons[Py_NE];
  const bool is_data = IsNumPyArray(other) || PyList_Check(other) || PyTuple_Check(other);
  const bool is_foreign = PyType_HasFeature(Py_TYPE(other), Py_TPFLAGS_HEAPTYPE);
  if (!is_data && (is_equality || is_foreign)) return Py_NewRef(Py_NotImplemented);
  throw Error(ErrorKind::kType, std::string("NDArray ") + symbol.text +
                                    ": the other operand is of type " + TypeName(other) +
                                    ", expected an NDArray" +
                                    (symbol.scalar_second ? " or a real number" : "") +
                                    (is_data ? "; convert it with nd.array" : ""));
}

PyObject* Apply(Symbol& symbol, PyObject* left, PyObject* right, bool in_place) {
  return Guarded([&]() -> PyObject* {
    const bool array_first = IsNDArray(left);
    PyObject* other = array_first ? right : left;
    if (IsScalar(other)) [[unlikely]] {
      // As beside an np array, NumPy's rules apply.
      if (!array_first || (!in_place && IsPlainArray(left))) return Py_NewRef(Py_NotImplemented);
      return Apply(symbol, left, AsOperand(right).ptr(), in_place);
    }
    const bool both_arrays = IsNDArray(other);
    KnownOperator& known = both_arrays   ? symbol.arrays
                           : array_first ? symbol.scalar_second
                                         : symbol.scalar_first;
    if (!both_arrays && !(known && IsRealNumber(other))) return Decline(symbol, other);

    // Beside an nd array, NumPy's scalars count as Python's numbers do, and not as arrays.
    if (&symbol != &matmul &&
        (both_arrays || PyFloat_CheckExact(other) || PyLong_CheckExact(other))) {
      py::object result =
          TryRowFunction(known.signature(), ndarray_type, array_first ? left : right, other,
                         in_place ? left : nullptr);
      if (result) return result.release().ptr();
    }
    Invocation invocation(known.signature());
    invocation.is_users = true;
    invocation.AddInput(ArrayOf(array_first ? left : right));
    if (both_arrays) {
      invocation.AddInput(ArrayOf(right));
    } else {
      invocation.Set(size_t{1}, other);
    }
    if (in_place) invocation.destinations.push_back(&ArrayOf(left));
    py::object result = Dispatch(invocation);
    return in_place ? Py_NewRef(left) : result.release().ptr();
  });
}

template <Symbol& kSymbol, bool kInPlace>
PyObject* Binary(PyObject* left, PyObject* right) {
  return Apply(kSymbol, left, right, kInPlace);
}

// As in MXNet, `**=` makes a new array.
PyObject* Power(PyObject* left, PyObject* right, PyObject* modulus) {
  return modulus == Py_None ? Apply(power, left, right, false) : Py_NewRef(Py_NotImplemented);
}

PyObject* Compare(PyObject* self, PyObject* other, int comparison) {
  return Apply(comparisons[comparison], self, other, false);
}

template <KnownOperator& kOperator>
PyObject* Unary(PyObject* self) {
  return Guarded([&] {
    Invocation invocation(kOperator.signature());
    invocation.is_users = true;
    invocation.AddInput(ArrayOf(self));
    return Dispatch(invocation).release().ptr();
  });
}

}  // namespace

void AddArithmeticSlots(Slots& slots) {
  const auto put = [&](int slot, auto* function) {
    slots.push_back({slot, reinterpret_cast<void*>(function)});
  };
  put(Py_nb_add, &Binary<add, false>);
  put(Py_nb_subtract, &Binary<subtract, false>);
  put(Py_nb_multiply, &Binary<multiply, false>);
  put(Py_nb_true_divide, &Binary<divide, false>);
  put(Py_nb_remainder, &Binary<modulo, false>);
  put(Py_nb_matrix_multiply, &Binary<matmul, false>);
  put(Py_nb_inplace_add, &Binary<add, true>);
  put(Py_nb_inplace_subtract, &Binary<subtract, true>);
  put(Py_nb_inplace_multiply, &Binary<multiply, true>);
  put(Py_nb_inplace_true_divide, &Binary<divide, true>);
  put(Py_nb_inplace_remainder, &Binary<modulo, true>);
  put(Py_nb_power, &Power);
  put(Py_nb_negative, &Unary<negative>);
  put(Py_nb_absolute, &Unary<absolute>);
  put(Py_tp_richcompare, &Compare);
}

}  // namespace mxlite::python

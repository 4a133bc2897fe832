// The callable behind each nd function: binds a vectorcall's arguments and dispatches them.
#include "python/arrays/ndarray.h"
#include "python/arrays/scalar.h"
#include "python/dispatch/attribute_key.h"
#include "python/dispatch/callable.h"

namespace mxlite::python {
namespace {

struct FunctionObject : CallableObject {
  // Null until the function is defined. Never freed, so that its address can stand for the
  // operator in route keys.
  const Signature* signature;
};

PyTypeObject* function_type;
PyObject *out_keyword, *name_keyword;

const Signature*& SignatureIn(PyObject* function) {
  return reinterpret_cast<FunctionObject*>(function)->signature;
}

// Python finds the operator of a function that has only a name so far, and defines the function.
[[gnu::noinline]] void LoadDefinition(PyObject* function) {
  hooks.find_function(Checked(PyObject_GenericGetAttr(function, py::str("__name__").ptr())));
  if (!SignatureIn(function)) throw std::logic_error("a function was left without a definition");
}

const Signature& Defined(PyObject* function) {
  if (!SignatureIn(function)) [[unlikely]]
    LoadDefinition(function);
  return *SignatureIn(function);
}

[[noreturn]] void Refuse(const Signature& signature, const std::string& why) {
  throw Error(ErrorKind::kType, signature.name + ": " + why);
}

std::string ParameterName(const Signature& signature, size_t parameter) {
  return py::str(signature.parameters[parameter]);
}

[[noreturn]] void RefuseNonArray(const Signature& signature, const std::string& name,
                                 PyObject* value) {
  Refuse(signature, name + " is of type " + TypeName(value) + ", expected an NDArray");
}

// Keywords are interned unless a program made them, so comparing addresses nearly always settles
// it.
[[gnu::noinline]] py::object Intern(PyObject* keyword) {
  PyObject* interned = Checked(PyUnicode_FromObject(keyword)).release().ptr();
  PyUnicode_InternInPlace(&interned);
  return py::reinterpret_steal<py::object>(interned);
}

bool BindKeyword(Invocation& invocation, PyObject* keyword, PyObject* value, PyObject*& out) {
  const Signature& signature = invocation.signature;
  for (size_t index = 0; index < signature.parameters.size(); ++index) {
    if (signature.parameters[index].ptr() != keyword) continue;
    if (invocation.Has(index))
      Refuse(signature, ParameterName(signature, index) + " is given twice");
    invocation.Set(index, value);
    return true;
  }
  if (keyword == out_keyword) out = value;
  if (keyword == name_keyword) invocation.label = value;
  return keyword == out_keyword || keyword == name_keyword;
}

[[noreturn]] void RefuseKeyword(const Invocation& invocation, PyObject* keyword, PyObject* value) {
  py::dict attributes;
  attributes[keyword] = value;
  hooks.parse(invocation.signature.definition, attributes, py::handle(invocation.label));
  throw std::logic_error("an unknown keyword was accepted");
}

// Keeps alive the arrays that stand for np's scalars in one call.
using StandIns = std::vector<py::object>;

// False if `value` is neither an array nor one of np's scalars.
bool BindInput(Invocation& invocation, PyObject* value, StandIns& stand_ins) {
  if (!IsNDArray(value)) [[unlikely]] {
    if (!IsScalar(value)) return false;
    value = stand_ins.emplace_back(AsOperand(value)).ptr();
  }
  invocation.inputs.push_back(&ArrayOf(value));
  return true;
}

void BindNamedInputs(Invocation& invocation, StandIns& stand_ins) {
  const Signature& signature = invocation.signature;
  for (size_t index = 0; index < signature.input_count; ++index) {
    PyObject* value = invocation.Has(index) ? invocation.values[index] : Py_None;
    if (BindInput(invocation, value, stand_ins)) continue;
    if (value != Py_None) {
      RefuseNonArray(signature, ParameterName(signature, index), value);
    } else if (signature.optional_inputs >> index & 1) {
      invocation.given &= ~(uint64_t{1} << index);
    } else {
      Refuse(signature, "the input " + ParameterName(signature, index) + " is required");
    }
  }
}

// Returns what keeps a list's arrays alive, whatever another thread does to the list.
py::object BindDestinations(Invocation& invocation, PyObject* out) {
  if (IsNDArray(out)) {
    invocation.destinations.push_back(&ArrayOf(out));
    return {};
  }
  if (!(PyList_Check(out) || PyTuple_Check(out)) || PySequence_Fast_GET_SIZE(out) == 0) {
    RefuseNonArray(invocation.signature, "out", out);
  }
  py::object held = Checked(PySequence_Tuple(out));
  for (py::handle item : held) {
    if (!IsNDArray(item.ptr())) RefuseNonArray(invocation.signature, "an item of out", item.ptr());
    invocation.destinations.push_back(&ArrayOf(item.ptr()));
  }
  return held;
}

// Calls `then(invocation, out)`, where `out` may be None.
template <class Then>
py::object WithBoundCall(const Signature& signature, PyObject* const* args, size_t count,
                         PyObject* keywords, const Then& then) {
  Invocation invocation(signature);
  invocation.is_users = true;
  StandIns stand_ins;
  if (signature.is_variadic) {
    if (count == 0) Refuse(signature, "it needs at least one input");
    for (size_t index = 0; index < count; ++index) {
      if (!BindInput(invocation, args[index], stand_ins)) {
        RefuseNonArray(signature, "input " + std::to_string(index), args[index]);
      }
    }
  } else if (count > signature.parameters.size()) {
    Refuse(signature, "it takes at most " + std::to_string(signature.parameters.size()) +
                          " positional arguments, not " + std::to_string(count));
  } else {
    for (size_t index = 0; index < count; ++index) invocation.Set(index, args[index]);
  }
  PyObject* out = Py_None;
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); ++index) {
    PyObject *keyword = PyTuple_GET_ITEM(keywords, index), *value = args[count + index];
    if (!BindKeyword(invocation, keyword, value, out) &&
        !BindKeyword(invocation, Intern(keyword).ptr(), value, out)) {
      RefuseKeyword(invocation, keyword, value);
    }
  }
  BindNamedInputs(invocation, stand_ins);
  const py::object held = out == Py_None ? py::object() : BindDestinations(invocation, out);
  return then(invocation, out);
}

py::object DispatchTo(const Invocation& invocation, PyObject* out) {
  py::object result = Dispatch(invocation);
  return result ? std::move(result) : py::reinterpret_borrow<py::object>(out);
}

PyObject* Call(PyObject* self, PyObject* const* args, size_t flags, PyObject* keywords) {
  return Guarded([&] {
    const Signature& signature = Defined(self);
    const auto then = [](Invocation& call, PyObject* out) { return DispatchTo(call, out); };
    return WithBoundCall(signature, args, PyVectorcall_NARGS(flags), keywords, then)
        .release()
        .ptr();
  });
}

template <class Then>
py::object WithBoundCall(py::handle function, const py::tuple& args, const py::dict& kwargs,
                         const Then& then) {
  std::vector<PyObject*> values;
  for (py::handle value : args) values.push_back(value.ptr());
  for (const auto& [keyword, value] : kwargs) values.push_back(value.ptr());
  const py::tuple keywords(kwargs);
  return WithBoundCall(SignatureOf(function), values.data(), args.size(), keywords.ptr(), then);
}

// A signature is slow to make, so the definition is asked for it only when someone looks.
PyObject* GetSignature(PyObject* self, void*) {
  return Guarded(
      [&] { return PyObject_CallMethod(Defined(self).definition.ptr(), "signature", nullptr); });
}

// Most attributes, such as the docstring, come with the definition.
PyObject* GetAttribute(PyObject* self, PyObject* name) {
  return Guarded([&] {
    Defined(self);
    return PyObject_GenericGetAttr(self, name);
  });
}

py::object NewFunction(py::str name) {
  py::object function = NewCallable(function_type, Call);
  SignatureIn(function.ptr()) = nullptr;
  function.attr("__name__") = name;
  return function;
}

void RequireFunction(py::handle function) {
  if (Py_TYPE(function.ptr()) != function_type) [[unlikely]]
    throw Error(ErrorKind::kType, std::string(py::repr(function)) + " is not an operator");
}

// `inputs` pairs each name with whether it is optional. `attributes` pairs each name with None, or
// for a run-time argument with its default.
void DefineFunction(py::handle function, py::object definition,
                    std::vector<std::pair<py::str, bool>> inputs, bool is_variadic,
                    std::vector<std::pair<py::str, py::object>> attributes) {
  RequireFunction(function);
  auto signature = std::make_unique<Signature>();
  signature->name = py::str(definition.attr("name"));
  if (inputs.size() + attributes.size() > Signature::kMaxParameters) {
    Refuse(*signature, "an operator has at most " + std::to_string(Signature::kMaxParameters) +
                           " inputs and attributes");
  }
  signature->definition = definition;
  signature->input_count = inputs.size();
  signature->is_variadic = is_variadic;
  for (const auto& [name, is_optional] : inputs) {
    signature->optional_inputs |= uint64_t{is_optional} << signature->parameters.size();
    signature->parameters.push_back(Intern(name.ptr()));
  }
  const py::object thresholds = py::getattr(definition, "argument_thresholds", py::dict());
  for (const auto& [name, fallback] : attributes) {
    signature->extents |= uint64_t{definition.attr("extent_attributes").contains(name)}
                          << signature->parameters.size();
    if (!fallback.is_none()) {
      signature->arguments |= uint64_t{1} << signature->parameters.size();
      signature->argument_defaults.push_back(ToScalar(fallback));
      signature->argument_thresholds.push_back(
          thresholds.attr("get")(name, py::tuple()).cast<std::vector<double>>());
    }
    signature->parameters.push_back(Intern(name.ptr()));
  }
  // Another thread may have been quicker.
  if (!SignatureIn(function.ptr())) SignatureIn(function.ptr()) = signature.release();
}

}  // namespace

const Signature& SignatureOf(py::handle function) {
  RequireFunction(function);
  return Defined(function.ptr());
}

const Signature& KnownOperator::Find() {
  signature_ = &SignatureOf(hooks.find_function(name_));
  return *signature_;
}

void BindFunction(py::module_ module) {
  out_keyword = PyUnicode_InternFromString("out");
  name_keyword = PyUnicode_InternFromString("name");
  function_type =
      MakeCallableType(module, "mxlite._core.Function", sizeof(FunctionObject), "operator",
                       {"__signature__", GetSignature, nullptr, nullptr, nullptr});
  function_type->tp_getattro = GetAttribute;
  BindEnum<Request>(module, "Request",
                    {{"WRITE", Request::kWrite}, {"ADD", Request::kAdd}, {"NULL", Request::kNull}});
  module.def("new_function", NewFunction);
  module.def("define_function", DefineFunction);
  module.def("invoke", [](py::handle function, py::tuple args, py::dict kwargs, Request request) {
    return WithBoundCall(function, args, kwargs, [&](Invocation& invocation, PyObject* out) {
      invocation.request = request;
      return DispatchTo(invocation, out);
    });
  });
  module.def("describe", [](py::handle function, py::tuple args, py::dict kwargs) {
    return WithBoundCall(function, args, kwargs,
                         [](Invocation& invocation, PyObject*) { return Describe(invocation); });
  });
}

}  // namespace mxlite::python

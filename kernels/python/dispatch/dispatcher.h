// The C++ half of the dispatcher: from a call to its cached route, and on to the executor.
#pragma once

#include "mxlite/executor.h"
#include "mxlite/route_cache.h"
#include "python/interpreter.h"

namespace mxlite::python {

enum class Request : uint8_t { kWrite, kAdd, kNull };

// What the dispatcher knows of an operator: enough to bind a call and make its key.
struct Signature {
  static constexpr size_t kMaxParameters = 48;

  std::string name;
  py::object definition;
  // Interned names: the inputs, and then the attributes.
  std::vector<py::object> parameters;
  size_t input_count = 0;
  bool is_variadic = false;  // If so, it has no named input.
  // A bit for each parameter.
  uint64_t optional_inputs = 0;
  uint64_t arguments = 0;
  // The attributes that may change with the shapes, and so are no part of a class.
  uint64_t extents = 0;
  std::vector<Scalar> argument_defaults;
  std::vector<std::vector<double>>
      argument_thresholds;  // For each argument, as `Operator` has them.
};

// One call, with its parameters bound. It borrows everything.
struct Invocation {
  explicit Invocation(const Signature& signature) : signature(signature) {}

  // Parameters are numbered as in the signature.
  bool Has(size_t parameter) const { return given >> parameter & 1; }
  void Set(size_t parameter, PyObject* value) {
    given |= uint64_t{1} << parameter;
    values[parameter] = value;
  }
  void Set(const char* name, PyObject* value);
  // For a call without absent inputs.
  void AddInput(const Array& array) {
    given |= uint64_t{1} << inputs.size();
    inputs.push_back(&array);
  }

  const Signature& signature;
  SmallVector<const Array*, 8> inputs;  // Without the absent ones.
  SmallVector<Array*, 2> destinations;
  Request request = Request::kWrite;
  bool is_users = false;      // If so, each of its arrays is the one inside an NDArray object.
  PyObject* label = Py_None;  // The user's `name=`, for messages.
  uint64_t given = 0;
  PyObject* values[Signature::kMaxParameters];  // Valid where `given` says.
};

// Runs the call. Returns the new array or list of them, or null if the call has destinations.
// They are np arrays if an input is.
py::object Dispatch(const Invocation& invocation);

// Returns the description of the route that Dispatch would take; for each of its packings, whether
// the result is cached; for each input, whether it is shared; and the description of the region
// that it would join, or None. It runs and counts nothing.
py::tuple Describe(const Invocation& invocation);

// Throws unless `function` is an operator's.
const Signature& SignatureOf(py::handle function);

// An operator that C code calls, looked up on first use.
class KnownOperator {
 public:
  constexpr KnownOperator(const char* name) : name_(name) {}
  const Signature& signature() { return signature_ ? *signature_ : Find(); }
  explicit operator bool() const { return name_ != nullptr; }

 private:
  const Signature& Find();

  const char* name_;
  const Signature* signature_ = nullptr;
};

void BindFunction(py::module_ module);

}  // namespace mxlite::python

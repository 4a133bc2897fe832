// Copies and views to and from NumPy, and kernels that call Python on such views.
#include "python/arrays/numpy.h"

#include "mxlite/parallel.h"
#include "python/arrays/ndarray.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/small.h"
#include "python/dispatch/tape.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

// In the order of DType.
constexpr int kTypeNumbers[] = {NPY_BOOL,    NPY_INT8,    NPY_INT16,     NPY_INT32,     NPY_INT64,
                                NPY_UINT8,   NPY_UINT16,  NPY_UINT32,    NPY_UINT64,    NPY_FLOAT16,
                                NPY_FLOAT32, NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

// About 20 microseconds of copying.
constexpr int64_t kBytesPerThread = 256 << 10;

void CopyBytes(void* to, const void* from, int64_t bytes) {
  const auto copy = [&](int64_t begin, int64_t end, int) {
    std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin,
                end - begin);
  };
  if (bytes < 2 * kBytesPerThread) return copy(0, bytes, 0);
  const int threads = ThreadsFor(bytes, kBytesPerThread, ThreadCount());
  WithoutGil([&] { ParallelRanges(bytes, threads, copy); });
}

PyArrayObject* RequireArray(py::handle object) {
  if (PyArray_Check(object.ptr())) return AsArray(object);
  throw Error(ErrorKind::kType, "expected a NumPy array, not " + TypeName(object.ptr()));
}

// With null `data`, NumPy allocates. An opaque spec gives its physical shape.
py::object NewArray(const Spec& spec, const void* data, int flags) {
  const Dims& shape = spec.layout ? spec.layout->physical_shape() : spec.shape;
  const SmallVector<npy_intp, 8> extents(shape.begin(), shape.end());
  SmallVector<npy_intp, 8> strides;
  for (int64_t stride : spec.strides) strides.push_back(stride * SizeOf(spec.dtype));
  return Checked(PyArray_New(&PyArray_Type, static_cast<int>(shape.size()), extents.data(),
                             kTypeNumbers[static_cast<int>(spec.dtype)],
                             strides.empty() ? nullptr : strides.data(), const_cast<void*>(data), 0,
                             flags, nullptr));
}

// A traceback can keep a lent view long after the call, so the view keeps the buffer.
py::object Lend(const Spec& spec, const void* data, bool writable, Buffer* buffer) {
  if (spec.is_encoded())
    return Lend({Dims(1, buffer->bytes()), DType::kUInt8, nullptr, {}}, data, writable, buffer);
  return NewView(spec, data, writable, Holding(buffer));
}

py::object Share(py::handle object) {
  PyArrayObject* values = RequireArray(object);
  if (!PyArray_ISCARRAY_RO(values)) {
    throw Error(ErrorKind::kValue,
                "only a C-contiguous, aligned array in native byte order can be shared");
  }
  const DType dtype = ToDType(reinterpret_cast<PyObject*>(PyArray_DESCR(values)));
  const Spec spec{ShapeOf(values), dtype, nullptr, {}};
  CheckSpec(spec);
  const Array array = Borrow(object, spec);
  array.backing->read_only = !PyArray_ISWRITEABLE(values);
  return Wrap(array);
}

py::object CopyOf(py::handle object, DType dtype) {
  PyArrayObject* values = RequireArray(object);
  const Spec spec{ShapeOf(values), dtype, nullptr, {}};
  CheckSpec(spec);
  const Array array = ArrayOn(Buffer::AllocateLasting(spec.bytes()), spec);
  if (PyArray_ISCARRAY_RO(values) &&
      PyArray_TYPE(values) == kTypeNumbers[static_cast<int>(dtype)]) {
    CopyBytes(array.data(), PyArray_DATA(values), spec.bytes());
  } else {
    const py::object view = NewArray(spec, array.data(), NPY_ARRAY_WRITEABLE);
    if (PyArray_CopyInto(AsArray(view), values) < 0) throw py::error_already_set();
  }
  array.backing->buffer->MarkFilled();
  return Wrap(array);
}

// What Python calls to get the bytes of an encoded output.
struct Room {
  py::object Take(int64_t bytes) {
    buffer = Buffer::AllocateEncoded(bytes);
    return Lend({Dims(1, bytes), DType::kUInt8, nullptr, {}}, buffer->data(), true, buffer.get());
  }

  Ref<Buffer> buffer;
};

// Returns the array whose bytes `encode(room)` makes.
py::object Encode(const Spec& spec, const py::function& encode) {
  const py::object room = py::cast(Room());
  encode(room);
  const Ref<Buffer> buffer = room.cast<Room&>().buffer;
  if (!buffer || !spec.is_encoded()) throw Error(ErrorKind::kValue, "nothing was encoded");
  return Wrap(ArrayOn(buffer, spec));
}

py::object EncodedBytes(py::handle object) {
  if (!IsNDArray(object.ptr()) || !ArrayOf(object.ptr()).spec().is_encoded()) {
    throw Error(ErrorKind::kType, "expected an encoded NDArray");
  }
  const Array& array = ArrayOf(object.ptr());
  return Lend(array.spec(), array.data(), false, array.backing->buffer.get());
}

// Calls `function(arguments, inputs, outputs)`, each a tuple. Input views are read-only. An encoded
// input is its bytes, and an encoded output a Room.
class PythonKernel final : public Kernel {
 public:
  PythonKernel(py::object function, std::vector<Spec> inputs, std::vector<Spec> outputs,
               size_t argument_count)
      : function_(std::move(function)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        argument_count_(argument_count) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    py::tuple sources(inputs.size()), destinations(outputs.size());
    auto buffer = context.buffers.begin();
    for (size_t index = 0; index < inputs.size(); ++index) {
      sources[index] = Lend(inputs_[index], inputs[index], false, *buffer++);
    }
    for (size_t index = 0; index < outputs.size(); ++index) {
      destinations[index] = outputs_[index].is_encoded()
                                ? py::cast(Room())
                                : Lend(outputs_[index], outputs[index], true, *buffer);
      ++buffer;
    }
    function_(FromScalars({context.arguments, argument_count_}), sources, destinations);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (outputs_[index].is_encoded())
        *context.results[index] = destinations[index].cast<Room&>().buffer;
    }
  }

 private:
  py::object function_;
  std::vector<Spec> inputs_;
  std::vector<Spec> outputs_;
  size_t argument_count_;
};

}  // namespace

DType ToDType(py::handle dtype) {
  if (PyArray_DescrCheck(dtype.ptr())) {
    int number = reinterpret_cast<PyArray_Descr*>(dtype.ptr())->type_num;
    number = number == NPY_LONGLONG ? NPY_INT64 : number == NPY_ULONGLONG ? NPY_UINT64 : number;
    const auto* found = std::ranges::find(kTypeNumbers, number);
    if (found != std::end(kTypeNumbers)) return static_cast<DType>(found - kTypeNumbers);
  }
  throw Error(ErrorKind::kType, "arrays cannot hold " + std::string(py::repr(dtype)));
}

py::object FromDType(DType dtype) {
  return Checked(
      reinterpret_cast<PyObject*>(PyArray_DescrFromType(kTypeNumbers[static_cast<int>(dtype)])));
}

py::object ScalarType(DType dtype) {
  return Checked(PyArray_TypeObjectFromType(kTypeNumbers[static_cast<int>(dtype)]));
}

bool IsNumPyArray(PyObject* object) { return PyArray_Check(object); }

bool IsNumPyInteger(PyObject* object) { return PyArray_IsScalar(object, Integer); }

bool IsRealNumber(PyObject* object) {
  return PyLong_Check(object) || PyFloat_Check(object) || IsNumPyInteger(object) ||
         PyArray_IsScalar(object, Floating) || PyArray_IsScalar(object, Bool);
}

void PackScalar(PyObject* number, DType dtype, void* element) {
  const py::object descriptor = FromDType(dtype);
  if (PyArray_Pack(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()), element, number) < 0) {
    throw py::error_already_set();
  }
}

py::object Holding(Buffer* buffer) {
  py::object holder = NewNDArray();
  Array& array = ArrayOf(holder.ptr());
  array.shape.push_back(0);
  array.backing = new Backing;
  array.backing->buffer = Ref<Buffer>(buffer);
  return holder;
}

py::object NewView(const Spec& spec, const void* data, bool writable, py::object owner) {
  py::object view = NewArray(spec, data, writable ? NPY_ARRAY_WRITEABLE : 0);
  if (PyArray_SetBaseObject(AsArray(view), owner.release().ptr()) < 0) {
    throw py::error_already_set();
  }
  return view;
}

Array Borrow(py::handle values, const Spec& spec) {
  const auto release = [](void* owner) { Py_DECREF(static_cast<PyObject*>(owner)); };
  Array array = ArrayOn(
      Buffer::Borrow(PyArray_DATA(AsArray(values)), spec.bytes(), values.inc_ref().ptr(), release),
      spec);
  array.backing->exports = 1;
  return array;
}

py::object CopyToNumPy(const Array& array) {
  BeforeRead(*array.backing, "it was read");
  const Spec spec{array.shape, array.dtype, nullptr, {}};
  py::object copy = NewArray(spec, nullptr, 0);
  if (array.backing->layout || !array.strides.empty()) {
    Array destination = Borrow(copy, spec);
    host::Copy(array, destination);
    return copy;
  }
  const Ref<Buffer> held = array.backing->buffer;
  CopyBytes(PyArray_DATA(AsArray(copy)), array.data(), spec.bytes());
  return copy;
}

py::object ExportToNumPy(const Array& array) {
  if (IsSmall(array)) return ExportToNumPy(Decoded(array));
  do {
    DetachSaved(*array.backing);
    BeforeWrite(*array.backing, "NumPy was given a view");
    MakeDense(array);
  } while (array.backing->pending || array.backing->pending_readers);
  const auto end_export = [](void* held) {
    const std::unique_ptr<Ref<Backing>> backing(static_cast<Ref<Backing>*>(held));
    --(*backing)->exports;
    (*backing)->MarkWritten();
  };
  py::capsule owner(new Ref<Backing>(array.backing), +end_export);
  ++array.backing->exports;
  return NewView(array.spec(), array.data(), IsWritable(array), std::move(owner));
}

void BindNumPy(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  py::class_<Room>(module, "Room").def("__call__", &Room::Take);
  module.def("encode", Encode);
  module.def("encoded_bytes", EncodedBytes);
  module.def("share", Share);
  module.def("copy_of", CopyOf);
  module.def("python_kernel", [](py::object function, std::vector<Spec> inputs,
                                 std::vector<Spec> outputs, size_t argument_count) {
    return Ref<Kernel>(Make<PythonKernel>(function, inputs, outputs, argument_count));
  });
}

}  // namespace mxlite::python

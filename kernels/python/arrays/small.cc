// Making small arrays, decoding them, and passing their bytes on.
#include "python/arrays/small.h"

#include "mxlite/kernel.h"
#include "python/arrays/numpy.h"

namespace mxlite::python {
namespace {

// Its output is the very buffer of its input.
class SharingKernel final : public Kernel {
 public:
  void Run(Inputs, Outputs, const Context& context) const override {
    *context.results[0] = Ref<Buffer>(context.buffers[0]);
  }
};

py::object BorrowEncoded(const Spec& spec, const py::buffer& bytes) {
  const py::buffer_info held = bytes.request();
  if (!spec.is_encoded() || !IsNumPyArray(bytes.ptr()) || held.ndim != 1 || held.itemsize != 1 ||
      (held.size > 1 && held.strides[0] != 1)) {
    throw Error(ErrorKind::kValue, "expected an encoded layout and a contiguous vector of bytes");
  }
  const auto release = [](void* owner) { Py_DECREF(static_cast<PyObject*>(owner)); };
  return Wrap(ArrayOn(Buffer::Borrow(held.ptr, held.size, bytes.inc_ref().ptr(), release), spec));
}

py::object Frozen(py::object array) {
  if (IsNDArray(array.ptr())) ArrayOf(array.ptr()).backing->read_only = true;
  return array;
}

}  // namespace

Array Decoded(const Array& array) {
  Array dense = DenseCopy(array);
  dense.backing->read_only = true;
  return dense;
}

void BindSmall(py::module_ module) {
  module.def("borrow_encoded", BorrowEncoded);
  module.def("frozen", Frozen);
  module.def("sharing_kernel", [] { return Ref<Kernel>(Make<SharingKernel>()); });
}

}  // namespace mxlite::python

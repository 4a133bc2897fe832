// The kernel that runs an inner loop of one of NumPy's ufuncs, and the reverse: a loop of
// ours on a NumPy array.
#include <array>
#include <complex>

#include "mxlite/error.h"
#include "mxlite/parallel.h"
#include "native/pointwise/instructions.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"
#include "python/bindings/passes.h"
#include "python/fork_gate.h"

// It needs the header of arrays first.
#define NO_IMPORT_UFUNC
#include <numpy/ufuncobject.h>

namespace mxlite::python {
namespace {

void WriteScalar(const Scalar& scalar, DType dtype, void* element) {
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) {
    new (element) std::complex<float>(scalar.As<float>());
  } else if (dtype == DType::kFloat64 || dtype == DType::kComplex128) {
    new (element) std::complex<double>(scalar.real);
  } else if (dtype == DType::kBool) {
    new (element) bool(scalar.real != 0);
  } else {
    static_assert(std::endian::native == std::endian::little);
    new (element) int64_t(scalar.integer);
  }
}

// mxlite/_backends/reference/inner_loop.py describes the fields.
class InnerLoopKernel final : public Kernel {
 public:
  explicit InnerLoopKernel(py::handle nest)
      : shape_(ToDims(nest.attr("shape"))),
        core_shape_(ToDims(nest.attr("core_shape"))),
        scalar_place_(nest.attr("scalar_place").cast<int>()),
        scalar_dtype_(ToDType(nest.attr("scalar_dtype"))),
        threads_(nest.attr("threads").cast<int>()) {
    const py::object held = nest.attr("ufunc");
    const auto& ufunc = *reinterpret_cast<const PyUFuncObject*>(held.ptr());
    const int index = nest.attr("loop").cast<int>();
    loop_ = ufunc.functions[index];
    data_ = ufunc.data ? ufunc.data[index] : nullptr;
    for (py::handle strides : nest.attr("strides")) {
      steps_.push_back(strides_.emplace_back(ToDims(strides)).back());
    }
    for (int64_t step : ToDims(nest.attr("core_strides"))) steps_.push_back(step);
    runs_in_place = core_shape_.empty();
    releases_gil = nest.attr("releases_gil").cast<bool>();
  }

  bool has_loop() const { return loop_; }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    alignas(16) std::byte scalar[16];
    if (scalar_place_ >= 0) WriteScalar(context.arguments[0], scalar_dtype_, scalar);
    std::array<const void*, kMaxOperands> origins;
    const int last = static_cast<int>(strides_.size()) - 1;
    for (int place = 0, next = 0; place <= last; ++place) {
      origins[place] = place == last            ? outputs[0]
                       : place == scalar_place_ ? scalar
                                                : inputs[next++];
    }
    std::optional<HoldingOffFork> gate;
    if (releases_gil) gate.emplace();
    ParallelRanges(Product(shape_), threads_,
                   [&](int64_t begin, int64_t end, int) { Walk(origins, begin, end); });
  }

 private:
  static constexpr size_t kMaxOperands = 3;

  // Covers the elements from `begin` to `end`, a piece of the last axis at a time.
  void Walk(const std::array<const void*, kMaxOperands>& origins, int64_t begin,
            int64_t end) const {
    const size_t rank = shape_.size(), operands = strides_.size();
    Dims index(rank, 0);
    for (int64_t axis = rank - 1, rest = begin; rest > 0; rest /= shape_[axis--]) {
      index[axis] = rest % shape_[axis];
    }
    npy_intp extents[4];
    std::ranges::copy(core_shape_, extents + 1);
    for (; begin < end; begin += extents[0]) {
      char* pointers[kMaxOperands];
      for (size_t place = 0; place < operands; ++place) {
        pointers[place] = static_cast<char*>(const_cast<void*>(origins[place]));
        for (size_t axis = 0; axis < rank; ++axis) {
          pointers[place] += index[axis] * strides_[place][axis];
        }
      }
      extents[0] = std::min(end - begin, shape_.back() - index.back());
      loop_(pointers, extents, steps_.data(), data_);
      index.back() = 0;
      for (size_t axis = rank - 1; axis-- > 0 && ++index[axis] == shape_[axis];) index[axis] = 0;
    }
  }

  Dims shape_, core_shape_;
  int scalar_place_;
  DType scalar_dtype_;
  int threads_;
  PyUFuncGenericFunction loop_;
  void* data_;
  std::vector<Dims> strides_;
  std::vector<npy_intp> steps_;
};

void MapInPlace(const std::string& name, py::buffer values) {
  const py::buffer_info row = values.request(true);
  const auto loop =
      native::ActiveTable<native::FunctionLoops>().find(name.c_str(), DType::kFloat64);
  if (!loop || row.format != "d" || !PyBuffer_IsContiguous(row.view(), 'C')) {
    throw Error(ErrorKind::kType, "expected contiguous float64 values and a loop for " + name);
  }
  if (row.size) loop(row.ptr, {&row.ptr, 1, 0}, row.size);
}

}  // namespace

native::Instruction InnerLoopInstruction(py::handle ufunc, int index, DType dtype, DType operands) {
  const auto& loops = *reinterpret_cast<const PyUFuncObject*>(ufunc.ptr());
  return native::StridedInstruction(loops.functions[index],
                                    loops.data ? loops.data[index] : nullptr, dtype, operands);
}

void BindInnerLoop(py::module_ module) {
  module.def("map_in_place", MapInPlace);
  module.def("inner_loop", [](py::handle nest) {
    const auto kernel = Make<InnerLoopKernel>(nest);
    return kernel->has_loop() ? py::cast(Ref<Kernel>(kernel)) : py::none();
  });
}

}  // namespace mxlite::python

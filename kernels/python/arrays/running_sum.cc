// Running sums of float32 that are carried in float64, without the wide copies that NumPy makes.
#include <cmath>

#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"

namespace mxlite::python {
namespace {

// Sums down `rows` rows of `width`. False if a sum is not a finite float32.
bool SumDownRows(const float* from, float* to, int64_t rows, int64_t width, double* totals) {
  bool is_finite = true;
  const auto add = [&](double& total) {
    total += *from++;
    is_finite &= std::isfinite(*to++ = static_cast<float>(total));
  };
  constexpr double kNothing = -0.0;  // It keeps the sign of a leading zero.
  if (width == 1) {
    for (double total = kNothing; rows > 0; --rows) add(total);
  } else {
    std::fill_n(totals, width, kNothing);
    for (; rows > 0; --rows) std::for_each(totals, totals + width, add);
  }
  return is_finite;
}

// As `cumsum`. It gives NotImplemented where NumPy may have an error to report.
py::object RunningSum(py::handle object, std::optional<int> axis) {
  const auto declined = py::reinterpret_borrow<py::object>(Py_NotImplemented);
  PyArrayObject* values = AsArray(object);
  if (!PyArray_CheckExact(object.ptr()) || PyArray_TYPE(values) != NPY_FLOAT32 ||
      !PyArray_ISCARRAY_RO(values) || PyArray_SIZE(values) == 0) {
    return declined;
  }
  const int64_t size = PyArray_SIZE(values);
  const Dims shape = axis ? ShapeOf(values) : Dims(1, size);
  const int rank = static_cast<int>(shape.size());
  const int place = axis.value_or(0) + (axis.value_or(0) < 0 ? rank : 0);
  if (place < 0 || place >= rank) return declined;
  const int64_t rows = shape[place], width = ContiguousStrides(shape)[place];
  py::object result = Checked(PyArray_SimpleNew(rank, shape.data(), NPY_FLOAT32));
  const auto* from = static_cast<const float*>(PyArray_DATA(values));
  auto* to = static_cast<float*>(PyArray_DATA(AsArray(result)));
  std::vector<double> totals(width);
  bool is_finite = true;
  WithoutGil([&] {
    for (int64_t start = 0; start < size && is_finite; start += rows * width) {
      is_finite = SumDownRows(from + start, to + start, rows, width, totals.data());
    }
  });
  return is_finite ? result : declined;
}

}  // namespace

void BindRunningSum(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("running_sum", RunningSum, py::arg("a"), py::arg("axis") = py::none());
}

}  // namespace mxlite::python

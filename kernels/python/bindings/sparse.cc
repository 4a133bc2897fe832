// Binds the kernels of kernels/native/sparse.
#include "native/sparse/kernels.h"
#include "python/bindings/families.h"

namespace mxlite::python {
namespace {

using namespace native;

Stype StypeOf(const Spec& spec) {
  if (!spec.is_encoded()) return Stype::kDefault;
  return spec.layout->name() == "csr" ? Stype::kCsr : Stype::kRowSparse;
}

SparseShape MatrixOf(const Spec& spec) {
  const int64_t rows = spec.shape[0];
  return {StypeOf(spec), spec.dtype, rows, Product(spec.shape) / rows};
}

}  // namespace

void BindSparse(py::module_ module) {
  module.def("release_gil", [](Kernel& kernel) { kernel.releases_gil = true; });
  module.def("product", [](Spec matrix, Spec other, Spec result, int64_t width, bool matrix_flips,
                           bool other_flips, bool result_flips, int threads) {
    return MakeSparseProduct({MatrixOf(matrix), matrix_flips, width, StypeOf(other), other_flips,
                              StypeOf(result), result_flips},
                             threads);
  });
  module.def("lookup", [](Spec table, Spec indices, bool is_backward, int threads) {
    const auto make = is_backward ? MakeSparseLookupGradient : MakeSparseLookup;
    return make(MatrixOf(table), Product(indices.shape), indices.dtype, threads);
  });
  module.def("update",
             [](std::string name, Spec grad, py::tuple arrays, bool is_lazy, int threads) {
               std::vector<Stype> stypes;
               for (py::handle array : arrays) stypes.push_back(StypeOf(ToSpec(array)));
               return MakeSparseUpdate(name, MatrixOf(grad), stypes, is_lazy, threads);
             });
  module.def("convert", [](Spec source, Spec target, int threads) {
    return MakeSparseConversion(MatrixOf(source), StypeOf(target), threads);
  });
  module.def("map", [](std::string function, Spec data, int arguments, Dims strides, int threads) {
    return MakeSparseMap(function, MatrixOf(data), arguments, strides, threads);
  });
  module.def("merge", [](std::string function, Spec data, int threads) {
    return MakeSparseMerge(function, MatrixOf(data), threads);
  });
  module.def("sum", [](Spec data, Spec result, int kept_axis, int power, bool takes_root,
                       int64_t divisor, int threads) {
    return MakeSparseSum({MatrixOf(data), StypeOf(result), kept_axis, power, takes_root, divisor},
                         threads);
  });
}

}  // namespace mxlite::python

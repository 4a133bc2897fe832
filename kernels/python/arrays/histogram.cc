// Counting values in evenly spaced bins, in one pass where NumPy makes a dozen.
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"

namespace mxlite::python {
namespace {

// Calls `add(bin, index)` for each value within the edges. The last bin includes its upper edge.
template <class Value>
void FindBins(std::span<const Value> values, std::span<const double> edges, const auto add) {
  const int64_t last = std::ssize(edges) - 2;
  const double low = edges.front(), high = edges.back(), scale = (last + 1) / (high - low);
  for (size_t index = 0; index < values.size(); ++index) {
    const double value = values[index];
    if (!(value >= low && value <= high)) continue;
    const double guess = (value - low) * scale;
    int64_t bin = guess >= 0 && guess < last ? static_cast<int64_t>(guess) : last;
    // Rounding may have moved it.
    while (value < edges[bin]) --bin;
    while (bin < last && value >= edges[bin + 1]) ++bin;
    add(bin, index);
  }
}

bool IsBehavedVector(py::handle object, int type) {
  return PyArray_CheckExact(object.ptr()) && PyArray_TYPE(AsArray(object)) == type &&
         PyArray_ISCARRAY_RO(AsArray(object)) && PyArray_NDIM(AsArray(object)) == 1;
}

template <class Element>
std::span<Element> SpanOf(py::handle vector) {
  return {static_cast<Element*>(PyArray_DATA(AsArray(vector))),
          static_cast<size_t>(PyArray_SIZE(AsArray(vector)))};
}

// Returns the count in each bin, or the sum of the weights. None for arrays of any other kind.
py::object TotalsInBins(py::handle values, py::handle edges, py::handle weights) {
  const bool is_narrow = IsBehavedVector(values, NPY_FLOAT32), counts = weights.is_none();
  if (!(is_narrow || IsBehavedVector(values, NPY_FLOAT64)) ||
      !IsBehavedVector(edges, NPY_FLOAT64) ||
      !(counts || (IsBehavedVector(weights, NPY_FLOAT64) &&
                   PyArray_SAMESHAPE(AsArray(weights), AsArray(values))))) {
    return py::none();
  }
  const npy_intp bins = PyArray_SIZE(AsArray(edges)) - 1;
  if (bins < 1) return py::none();
  py::object totals = Checked(PyArray_ZEROS(1, &bins, counts ? NPY_INT64 : NPY_FLOAT64, 0));
  const auto find = [&](const auto add) {
    const auto bounds = SpanOf<const double>(edges);
    const auto run = [&](auto all) { WithoutGil([&] { FindBins(all, bounds, add); }); };
    is_narrow ? run(SpanOf<const float>(values)) : run(SpanOf<const double>(values));
  };
  if (counts) {
    find([to = SpanOf<int64_t>(totals)](int64_t bin, size_t) { ++to[bin]; });
  } else {
    find([to = SpanOf<double>(totals), from = SpanOf<const double>(weights)](
             int64_t bin, size_t index) { to[bin] += from[index]; });
  }
  return totals;
}

}  // namespace

void BindHistogram(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("totals_in_bins", TotalsInBins);
}

}  // namespace mxlite::python

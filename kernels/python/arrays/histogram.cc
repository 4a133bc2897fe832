// Counting values in evenly spaced bins, in one pass where NumPy makes a dozen.
#include "mxlite/parallel.h"
#include "python/arrays/np.h"
#include "python/arrays/numpy_api.h"

namespace mxlite::python {
namespace {

// Values for a thread: about 30 microseconds.
constexpr int64_t kBinningGrain = 1 << 14;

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

// Each thread after the first has totals of its own.
template <class Value, class Total>
void AddToBins(std::span<const Value> values, std::span<const double> edges,
               std::span<Total> totals, const auto weight) {
  const int64_t size = std::ssize(values), bins = std::ssize(totals);
  const int threads = ThreadsFor(size, kBinningGrain + 8 * bins, ThreadCount());
  const int64_t room = bins + 16;  // So that threads share no cache line.
  std::vector<Total> others((threads - 1) * room);
  WithoutGil([&] {
    ParallelRanges(size, threads, [&](int64_t begin, int64_t end, int thread) {
      Total* own = thread ? &others[(thread - 1) * room] : totals.data();
      FindBins(values.subspan(begin, end - begin), edges,
               [=](int64_t bin, size_t index) { own[bin] += weight(begin + index); });
    });
  });
  for (int other = 0; other < threads - 1; ++other) {
    for (int64_t bin = 0; bin < bins; ++bin) totals[bin] += others[other * room + bin];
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
  const auto add = [&](auto to, const auto weight) {
    const auto bounds = SpanOf<const double>(edges);
    is_narrow ? AddToBins(SpanOf<const float>(values), bounds, to, weight)
              : AddToBins(SpanOf<const double>(values), bounds, to, weight);
  };
  if (counts) {
    add(SpanOf<int64_t>(totals), [](size_t) { return 1; });
  } else {
    add(SpanOf<double>(totals),
        [from = SpanOf<const double>(weights)](size_t at) { return from[at]; });
  }
  return totals;
}

}  // namespace

void BindHistogram(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("totals_in_bins", TotalsInBins);
}

}  // namespace mxlite::python

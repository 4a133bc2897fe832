// Hands rows to the inner loops. mxlite/_backends/short_rows.py says which calls may go this way.
#include "python/arrays/short_rows.h"

#include "mxlite/stats.h"
#include "native/rows.h"
#include "python/arrays/numpy_api.h"
#include "python/arrays/scalar.h"
#include "python/dispatch/modes.h"
#include "python/dispatch/routes.h"

namespace mxlite::python {
namespace {

// Two such rows fit the L1 cache, and no route would give one a second thread.
constexpr int64_t kShortRowBytes = 16384;
// A product needs no copy of its rows. OpenBLAS shares out those of over 10,000 terms.
constexpr int64_t kShortProductTerms = 8192;

py::handle row_loop_hook;

// What serves an operator on the short rows of one dtype. It is kept among the routes, and so is
// dropped when the table changes.
struct RowRoute final : Route {
  RowRoute() : Route({}, 0, 0, {}) {}

  bool serves = false;
  bool is_swapped = false;  // The loop takes the number before the array.
  native::RowLoop function = nullptr;
  native::PlaneLoop copy = nullptr;
};

[[gnu::noinline]] Ref<Route> DecideRowRoute(const Signature& signature, DType dtype,
                                            uint32_t modes) {
  const auto route = Make<RowRoute>();
  const py::object loop = row_loop_hook(signature.definition, FromDType(dtype), modes);
  if (loop.is_none()) return route;
  const py::object function = loop.attr("function");
  if (!function.is_none()) {
    route->function = native::ActiveTable<native::FunctionLoops>().find(
        function.cast<std::string>().c_str(), dtype);
  }
  route->copy = native::ActiveTable<native::CopyLoops>().find_plane(SizeOf(dtype));
  route->serves = route->copy && (route->function || function.is_none());
  route->is_swapped = loop.attr("is_swapped").cast<bool>();
  route->fallbacks = loop.attr("is_fallback").cast<bool>();
  return route;
}

// Counts a call that it finds a route for. The first of a kind gets none, as deciding runs Python,
// which may change the arrays.
const RowRoute* TakeRowRoute(const Signature& signature, DType dtype) {
  if (open_profiles > 0) return nullptr;
  const uint32_t modes = Modes();
  RouteKey key;  // Shorter than that of any call.
  key.Add(reinterpret_cast<uint64_t>(&signature));
  key.Add(modes | static_cast<uint64_t>(dtype) << 32);
  const auto* route = static_cast<const RowRoute*>(route_cache.Find(key).get());
  if (!route) [[unlikely]] {
    route_cache.Insert(key, DecideRowRoute(signature, dtype, modes));
  }
  if (!route || !route->serves) return nullptr;
  ++stats.plan_hits;
  stats.fallbacks += route->fallbacks;
  return route;
}

struct ShortRow {
  // False if the array is no row, or its values are not at hand.
  bool Read(const Array& array) {
    const Backing& backing = *array.backing;
    if (backing.pending || backing.layout || array.strides.size() > 1) return false;
    data = array.data();
    step = array.shape.empty() ? 0 : array.strides.empty() ? 1 : array.strides[0];
    return true;
  }
  bool ReadDestination(const Array& array) {
    return !array.backing->pending_readers && Read(array);
  }

  bool Overlaps(const ShortRow& other, int64_t count, int64_t item_size) const {
    const int64_t reach = (count - 1) * step * item_size;
    const int64_t other_reach = (count - 1) * other.step * item_size;
    return data + std::min<int64_t>(reach, 0) <
               other.data + std::max<int64_t>(other_reach, 0) + item_size &&
           other.data + std::min<int64_t>(other_reach, 0) <
               data + std::max<int64_t>(reach, 0) + item_size;
  }

  std::byte* data = nullptr;
  int64_t step = 0;  // In elements.
};

struct RowTile {
  ShortRow row() { return {bytes, 1}; }

  alignas(64) std::byte bytes[kShortRowBytes];
};

void CopyShortRow(const RowRoute& route, ShortRow to, ShortRow from, int64_t count) {
  if (count > 0) route.copy(to.data, from.data, {1, count, 0, to.step, 0, from.step});
}

// The operands of one pointwise call.
struct RowOperands {
  // The first operand settles the dtype.
  bool Add(PyObject* operand, PyTypeObject* type) {
    ShortRow& row = rows[size++];
    std::optional<DType> found;
    if (Py_IS_TYPE(operand, type)) {
      const Array& array = ArrayOf(operand);
      if (DeviceOf(operand) || !row.Read(array)) return false;
      if (!array.shape.empty()) {
        if (shape && *shape != array.shape) return false;
        shape = &array.shape;
      }
      found = array.dtype;
    } else if (size == 2 && (PyFloat_CheckExact(operand) || PyLong_CheckExact(operand))) {
      row.data = number;
      return TryPackElement(operand, dtype, number);
    } else {
      if (IsScalar(operand) && ScalarOf(operand).device) return false;
      found = DTypeOfScalar(operand);
      row.data = ValueOfScalar(operand);
    }
    if (size == 2) return found == dtype;
    dtype = found.value_or(DType::kBool);
    return dtype == DType::kFloat32 || dtype == DType::kFloat64;
  }

  ShortRow rows[2];
  uint32_t size = 0;
  DType dtype;
  const Dims* shape = nullptr;  // Null if no operand has axes.
  alignas(8) std::byte number[8];
};

// As if the inputs had been copied first.
void RunRowFunction(const RowRoute& route, RowOperands& operands, ShortRow out, int64_t count) {
  if (route.is_swapped) std::swap(operands.rows[0], operands.rows[1]);
  RowTile tiles[2];
  const void* inputs[2];
  uint32_t uniform = 0;
  const bool is_direct = out.step == 1 || count == 1;
  for (uint32_t index = 0; index < operands.size; ++index) {
    ShortRow row = operands.rows[index];
    if (count > 1) {
      const bool is_in_place = row.data == out.data && row.step == 1;
      const bool is_overwritten =
          is_direct && !is_in_place && row.Overlaps(out, count, SizeOf(operands.dtype));
      uniform |= (row.step == 0) << index;
      if (is_overwritten || (row.step != 0 && row.step != 1)) {
        CopyShortRow(route, tiles[index].row(), row, row.step == 0 ? 1 : count);
        row = tiles[index].row();
      }
    }
    inputs[index] = row.data;
  }
  route.function(is_direct ? out.data : tiles[0].bytes, {inputs, operands.size, uniform}, count);
  if (!is_direct) CopyShortRow(route, out, tiles[0].row(), count);
}

bool TryRowWrite(const Signature& signature, ShortRow from, Array& destination) {
  const int64_t count = Product(destination.shape), item_size = SizeOf(destination.dtype);
  ShortRow to;
  if (count == 0 || count * item_size > kShortRowBytes || !to.ReadDestination(destination))
    return false;
  const RowRoute* route = TakeRowRoute(signature, destination.dtype);
  if (!route) return false;
  RowTile tile;
  if (from.Overlaps(to, count, item_size)) {
    CopyShortRow(*route, tile.row(), from, count);
    from = tile.row();
  }
  CopyShortRow(*route, to, from, count);
  destination.backing->MarkWritten();
  return true;
}

}  // namespace

py::object TryRowFunction(const Signature& signature, PyTypeObject* type, PyObject* first,
                          PyObject* second, PyObject* out) {
  RowOperands operands;
  if (!operands.Add(first, type) || (second && !operands.Add(second, type))) return {};
  const DType dtype = operands.dtype;
  const int64_t count = operands.shape ? Product(*operands.shape) : 1;
  if (count == 0 || count * SizeOf(dtype) > kShortRowBytes) return {};
  if (!operands.shape && (out || type != np_type)) return {};
  ShortRow to;
  if (out && !(Py_IS_TYPE(out, type) && ArrayOf(out).dtype == dtype &&
               ArrayOf(out).shape == *operands.shape && IsWritable(ArrayOf(out)) &&
               to.ReadDestination(ArrayOf(out)))) {
    return {};
  }
  const RowRoute* route = TakeRowRoute(signature, dtype);
  if (!route) return {};
  if (!operands.shape) {
    alignas(8) std::byte value[8];
    RunRowFunction(*route, operands, {value, 1}, 1);
    return NewScalar(dtype, value);
  }
  py::object result = out ? py::reinterpret_borrow<py::object>(out) : NewNDArray(type);
  Array& array = ArrayOf(result.ptr());
  if (out) {
    array.backing->MarkWritten();
  } else {
    MakeDenseIn(array, *operands.shape, dtype);
    to = {array.data(), 1};
  }
  RunRowFunction(*route, operands, to, count);
  return result;
}

py::object TryRowProduct(const Signature& signature, PyObject* left, PyObject* right) {
  const auto read = [](PyObject* operand, ShortRow& row) {
    return Py_IS_TYPE(operand, np_type) && ArrayOf(operand).shape.size() == 1 &&
           ArrayOf(operand).dtype == DType::kFloat64 && !DeviceOf(operand) &&
           row.Read(ArrayOf(operand));
  };
  ShortRow a, b;
  if (!read(left, a) || !read(right, b)) return {};
  const int64_t count = ArrayOf(left).shape[0];
  if (count != ArrayOf(right).shape[0] || count > kShortProductTerms ||
      !TakeRowRoute(signature, DType::kFloat64)) {
    return {};
  }
  // What the inner loop of NumPy's matmul calls for two vectors.
  static PyArray_DotFunc* const dot =
      PyDataType_GetArrFuncs(PyArray_DescrFromType(NPY_DOUBLE))->dotfunc;
  double sum = 0;
  dot(a.data, a.step * SizeOf(DType::kFloat64), b.data, b.step * SizeOf(DType::kFloat64), &sum,
      count, nullptr);
  return NewScalar(DType::kFloat64, &sum);
}

bool TryRowCopy(const Array& source, Array& destination) {
  static KnownOperator copy("_copyto");
  const Signature& signature = copy.signature();
  ShortRow from;
  return source.dtype == destination.dtype &&
         (source.shape == destination.shape || source.shape.empty()) && from.Read(source) &&
         TryRowWrite(signature, from, destination);
}

bool TryRowFill(const Signature& signature, const void* element, Array& destination) {
  return TryRowWrite(signature, {static_cast<std::byte*>(const_cast<void*>(element)), 0},
                     destination);
}

void BindShortRows(py::module_ module) {
  if (PyArray_ImportNumPyAPI() < 0) throw py::error_already_set();
  module.def("set_row_loop_hook", [](py::object hook) { row_loop_hook = hook.release(); });
}

}  // namespace mxlite::python

// Gathers and scatters the parts that one array selects. Another thread may write a shared key
// meanwhile, so no loop trusts what an earlier one saw of it.
#include "python/arrays/selection.h"

#include "mxlite/stats.h"
#include "python/arrays/scalar.h"
#include "python/arrays/views.h"
#include "python/dispatch/tape.h"

namespace mxlite::python {
namespace {

py::handle is_unwatched_hook;

// Beyond it NumPy's route costs nothing extra. It releases the GIL, skips runs of a mask, and gives
// long rows to a kernel with threads.
constexpr int64_t kMostSelectionBytes = 1 << 15;

// No kernel of the table serves these calls, so they are reported as fallbacks, by NumPy's route.
bool IsSelectionUnwatched() {
  static std::optional<uint32_t> last_modes;
  static bool last_answer;
  const uint32_t modes = Modes();
  if (modes != last_modes) {
    last_answer = is_unwatched_hook(modes).cast<bool>();
    last_modes = modes;
  }
  return last_answer && open_profiles == 0;
}

bool IsContiguousAtHand(const Array& array) {
  return !array.backing->pending && !array.backing->layout && array.strides.empty();
}

// Calls `then` with a size that the compiler knows, if it is that of an element.
template <class Then>
auto WithPartSize(int64_t bytes, const Then& then) {
  if (bytes == 8) return then(std::integral_constant<int64_t, 8>());
  if (bytes == 4) return then(std::integral_constant<int64_t, 4>());
  return then(bytes);
}

// An array as a list of equal parts, and those that a key selects.
class Selection {
 public:
  bool Read(PyObject* self, PyObject* key) {
    if (!Py_IS_TYPE(self, np_type) || !Py_IS_TYPE(key, np_type) || !IsSelectionUnwatched()) {
      return false;
    }
    const Array &array = ArrayOf(self), &index = ArrayOf(key);
    if (!IsContiguousAtHand(array) || !IsContiguousAtHand(index) || index.shape.empty()) {
      return false;
    }
    key_ = &index;
    const size_t axes = is_mask() ? index.shape.size() : 1;
    if (axes > array.shape.size() || DeviceOf(self)) return false;
    if (is_mask() ? !std::equal(index.shape.begin(), index.shape.end(), array.shape.begin())
                  : !IsIntegral(index.dtype) || SizeOf(index.dtype) < 4) {
      return false;
    }
    part_shape_.append(array.shape.begin() + axes, array.shape.end());
    parts_ = is_mask() ? Product(index.shape) : array.shape[0];
    part_bytes_ = Product(part_shape_) * SizeOf(array.dtype);
    data_ = array.data();
    const int64_t visited = is_mask() ? parts_ : Product(index.shape);
    return visited <= kMostSelectionBytes / std::max<int64_t>(part_bytes_, 1);
  }

  bool is_mask() const { return key_->dtype == DType::kBool; }
  bool has_elements_for_parts() const { return part_shape_.empty(); }

  Dims Shape() const {
    Dims shape = is_mask() ? Dims{CountMask()} : key_->shape;
    shape.append(part_shape_.begin(), part_shape_.end());
    return shape;
  }

  // False if a position is out of range.
  bool Gather(const Array& result) const {
    return WithPartSize(part_bytes_, [&](auto bytes) {
      if (is_mask()) return Compress(result.data(), result.shape[0], bytes), true;
      if (key_->dtype == DType::kInt32) return Take<int32_t>(result.data(), bytes);
      if (key_->dtype == DType::kUInt32) return Take<uint32_t>(result.data(), bytes);
      return Take<int64_t>(result.data(), bytes);  // NumPy too wraps a uint64.
    });
  }

  // Of a mask. What is not selected is not written, as another thread may be writing it.
  void Fill(const std::byte* part) const {
    WithPartSize(part_bytes_, [part, mask = mask(), data = data_, parts = parts_](auto bytes) {
      std::byte unused[sizeof(ScalarObject::value)];
      for (int64_t index = 0; index < parts; ++index) {
        std::byte* const targets[] = {unused, data + index * bytes};  // No branch to mispredict.
        std::memcpy(targets[mask[index] != 0], part, bytes);
      }
    });
  }

 private:
  const uint8_t* mask() const { return reinterpret_cast<const uint8_t*>(key_->data()); }

  // Counts eight at a time. NumPy takes any byte but 0 for true.
  int64_t CountMask() const {
    constexpr uint64_t kOnes = 0x0101010101010101, kLowBits = 0x7f * kOnes;
    const uint8_t* bytes = mask();
    int64_t count = 0, index = 0;
    for (uint64_t word; index + 8 <= parts_; index += 8) {
      std::memcpy(&word, bytes + index, 8);
      count += (((((word & kLowBits) + kLowBits) | word) >> 7 & kOnes) * kOnes) >> 56;
    }
    for (; index < parts_; ++index) count += bytes[index] != 0;
    return count;
  }

  template <class Size>
  void Compress(std::byte* out, int64_t count, Size bytes) const {
    const uint8_t* keeps = mask();
    const std::byte* data = data_;
    // An element is copied even if the next one replaces it, which spares a branch.
    constexpr bool kIsElement = !std::is_integral_v<Size>;
    for (int64_t index = 0, kept = 0, parts = parts_; index < parts && kept < count; ++index) {
      if (kIsElement || keeps[index]) std::memcpy(out + kept * bytes, data + index * bytes, bytes);
      kept += keeps[index] != 0;
    }
  }

  template <class Position, class Size>
  bool Take(std::byte* out, Size bytes) const {
    const auto* positions = reinterpret_cast<const Position*>(key_->data());
    const std::byte* data = data_;
    const int64_t count = Product(key_->shape), parts = parts_;
    for (int64_t index = 0; index < count; ++index) {
      int64_t position = positions[index];
      if (position < 0) position += parts;
      if (position < 0 || position >= parts) return false;
      std::memcpy(out + index * bytes, data + position * bytes, bytes);
    }
    return true;
  }

  const Array* key_;
  std::byte* data_;
  Dims part_shape_;
  int64_t parts_, part_bytes_;
};

}  // namespace

py::object TryGetSelection(PyObject* self, PyObject* key) {
  Selection selection;
  if (!selection.Read(self, key)) return {};
  const Dims shape = selection.Shape();
  CheckShape(shape, SizeOf(ArrayOf(self).dtype));
  py::object result = NewNDArray(np_type);
  MakeDenseIn(ArrayOf(result.ptr()), shape, ArrayOf(self).dtype);
  if (!selection.Gather(ArrayOf(result.ptr()))) return {};
  ++stats.fallbacks;
  return result;
}

bool TrySetSelection(PyObject* self, PyObject* key, PyObject* value) {
  const Array& array = ArrayOf(self);
  alignas(8) std::byte element[sizeof(ScalarObject::value)];
  Selection selection;
  if (!TryPackElement(value, array.dtype, element) || !selection.Read(self, key) ||
      !selection.is_mask() || !selection.has_elements_for_parts() ||
      array.backing->pending_readers || IsSaved(*array.backing)) {
    return false;
  }
  const Array& mask = ArrayOf(key);
  const int64_t size = Product(array.shape);
  if (mask.data() < array.data() + size * SizeOf(array.dtype) &&
      array.data() < mask.data() + size) {
    return false;
  }
  selection.Fill(element);
  array.backing->MarkWritten();
  ++stats.fallbacks;
  return true;
}

void BindSelection(py::module_ module) {
  module.def("set_unwatched_hook", [](py::object hook) { is_unwatched_hook = hook.release(); });
}

}  // namespace mxlite::python

// Gathers and scatters the parts that one array selects. Another thread may write a shared key
// meanwhile, so each of its elements is read only once.
#include "python/arrays/selection.h"

#include <bit>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "mxlite/rounding.h"
#include "mxlite/stats.h"
#include "python/arrays/scalar.h"
#include "python/arrays/views.h"
#include "python/dispatch/tape.h"
#include "python/regions/deferral.h"

namespace mxlite::python {
namespace {

py::handle is_unwatched_hook;

// Beyond it NumPy's route costs positions nothing extra, and gives long rows to a kernel with
// threads.
constexpr int64_t kMostTakenBytes = 1 << 15;
// About 20 microseconds of copying what a mask selects.
constexpr int64_t kBytesToReleaseGil = 1 << 18;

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
  if (bytes == 16) return then(std::integral_constant<int64_t, 16>());
  if (bytes == 8) return then(std::integral_constant<int64_t, 8>());
  if (bytes == 4) return then(std::integral_constant<int64_t, 4>());
  return then(bytes);
}

bool MemoriesOverlap(const Array& a, const Array& b) {
  return a.data() < b.data() + Product(b.shape) * SizeOf(b.dtype) &&
         b.data() < a.data() + Product(a.shape) * SizeOf(a.dtype);
}

// A mask, with a bit for each element. NumPy takes any byte but 0 for true.
class MaskBits {
 public:
  void Read(const uint8_t* bytes, int64_t size) {
    words_.resize(DivideUp(size, kWordBits));
    int64_t count = 0;
    for (uint64_t& word : words_) {
      word = size >= kWordBits ? WholeWord(bytes) : PartWord(bytes, size);
      if (word) count += std::popcount(word);
      bytes += kWordBits, size -= kWordBits;
    }
    count_ = count;
  }

  int64_t count() const { return count_; }

  // Calls `visit(index, earlier, length)` for runs of set bits, after `earlier` others.
  void ForEachRun(const auto visit) const {
    int64_t first = 0, earlier = 0;
    for (uint64_t word : words_) {
      if (HasFewLongRuns(word)) {
        while (word) {
          const int start = std::countr_zero(word), length = std::countr_one(word >> start);
          visit(first + start, earlier, length);
          earlier += length;
          word &= word + (uint64_t{1} << start);
        }
      } else {
        for (; word; word &= word - 1) visit(first + std::countr_zero(word), earlier++, 1);
      }
      first += kWordBits;
    }
  }

 private:
  static constexpr int64_t kWordBits = 64;

  static bool HasFewLongRuns(uint64_t word) {
    uint64_t starts = word & ~(word << 1);
    if (starts == word) return false;
    for (int run = 0; run < 3; ++run) starts &= starts - 1;
    return starts == 0;
  }

  static uint64_t PartWord(const uint8_t* bytes, int64_t size) {
    uint64_t word = 0;
    for (int64_t bit = 0; bit < size; ++bit) word |= uint64_t{bytes[bit] != 0} << bit;
    return word;
  }

  static uint64_t WholeWord(const uint8_t* bytes) {
#if defined(__SSE2__)
    uint64_t zeros = 0;
    for (int bit = 0; bit < kWordBits; bit += 16) {
      const __m128i some = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + bit));
      zeros |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(some, __m128i{}))) << bit;
    }
    return ~zeros;
#else
    return PartWord(bytes, kWordBits);
#endif
  }

  SmallVector<uint64_t, 32> words_;
  int64_t count_ = 0;
};

// An array as a list of equal parts, and those that a key selects.
class Selection {
 public:
  // Whether a call may be served here, once its arrays have their values.
  static bool MayServe(PyObject* self, PyObject* key) {
    return Py_IS_TYPE(self, np_type) && Py_IS_TYPE(key, np_type) && !DeviceOf(self) &&
           IsSelectionUnwatched();
  }

  bool Read(const Array& array, const Array& index) {
    if (!IsContiguousAtHand(array) || !IsContiguousAtHand(index) || index.shape.empty()) {
      return false;
    }
    key_ = &index;
    const size_t axes = is_mask() ? index.shape.size() : 1;
    if (axes > array.shape.size()) return false;
    if (is_mask() ? !std::equal(index.shape.begin(), index.shape.end(), array.shape.begin())
                  : !IsIntegral(index.dtype) || SizeOf(index.dtype) < 4) {
      return false;
    }
    part_shape_.append(array.shape.begin() + axes, array.shape.end());
    parts_ = is_mask() ? Product(index.shape) : array.shape[0];
    part_bytes_ = Product(part_shape_) * SizeOf(array.dtype);
    buffer_ = array.backing->buffer, data_ = array.data();
    if (!is_mask())
      return Product(index.shape) <= kMostTakenBytes / std::max<int64_t>(part_bytes_, 1);
    mask_.Read(reinterpret_cast<const uint8_t*>(index.data()), parts_);
    return true;
  }

  bool is_mask() const { return key_->dtype == DType::kBool; }
  bool has_elements_for_parts() const { return part_shape_.empty(); }

  Dims Shape() const {
    Dims shape = is_mask() ? Dims{mask_.count()} : key_->shape;
    shape.append(part_shape_.begin(), part_shape_.end());
    return shape;
  }

  // False if a position is out of range.
  bool Gather(std::byte* out) const {
    if (is_mask()) {
      ForEachRun([out](std::byte* parts, int64_t earlier, int64_t length, auto bytes) {
        std::memcpy(out + earlier * bytes, parts, length * bytes);
      });
      return true;
    }
    return WithPartSize(part_bytes_, [&](auto bytes) {
      if (key_->dtype == DType::kInt32) return Take<int32_t>(out, bytes);
      if (key_->dtype == DType::kUInt32) return Take<uint32_t>(out, bytes);
      return Take<int64_t>(out, bytes);  // NumPy too wraps a uint64.
    });
  }

  // Both are for a mask. What is not selected is not written, as another thread may be writing it.
  void Fill(const std::byte* part) const {
    ForEachRun([part](std::byte* parts, int64_t, int64_t length, auto bytes) {
      for (int64_t at = 0; at < length; ++at) std::memcpy(parts + at * bytes, part, bytes);
    });
  }
  void Scatter(const Array& values) const {
    const Ref<Buffer> held = values.backing->buffer;
    ForEachRun(
        [from = values.data()](std::byte* parts, int64_t earlier, int64_t length, auto bytes) {
          std::memcpy(parts, from + earlier * bytes, length * bytes);
        });
  }

 private:
  // Other threads may run meanwhile.
  void ForEachRun(const auto visit) const {
    const auto run = [&] {
      WithPartSize(part_bytes_, [&](auto bytes) {
        mask_.ForEachRun(
            [visit, bytes, data = data_](int64_t index, int64_t earlier, int64_t length) {
              visit(data + index * bytes, earlier, length, bytes);
            });
      });
    };
    if (mask_.count() * part_bytes_ >= kBytesToReleaseGil) {
      WithoutGil(run);
    } else if (part_bytes_ > 0) {
      run();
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
  MaskBits mask_;
  Ref<Buffer> buffer_;
  std::byte* data_;
  Dims part_shape_;
  int64_t parts_, part_bytes_;
};

}  // namespace

py::object TryGetSelection(PyObject* self, PyObject* key) {
  if (!Selection::MayServe(self, key)) return {};
  BeforeRead(*ArrayOf(key).backing, "it was an index");
  BeforeRead(*ArrayOf(self).backing, "an array indexed it");
  py::object result = NewNDArray(np_type);
  Selection selection;
  if (!selection.Read(ArrayOf(self), ArrayOf(key))) return {};
  const Dims shape = selection.Shape();
  CheckShape(shape, SizeOf(ArrayOf(self).dtype));
  MakeDenseIn(ArrayOf(result.ptr()), shape, ArrayOf(self).dtype);
  if (!selection.Gather(ArrayOf(result.ptr()).data())) return {};
  ++stats.fallbacks;
  return result;
}

bool TrySetSelection(PyObject* self, PyObject* key, PyObject* value) {
  if (!Selection::MayServe(self, key) || ArrayOf(key).dtype != DType::kBool) return false;
  const Array& array = ArrayOf(self);
  const Array* values = Py_IS_TYPE(value, np_type) ? &ArrayOf(value) : nullptr;
  alignas(8) std::byte element[sizeof(ScalarObject::value)];
  if (values ? values->dtype != array.dtype : !TryPackElement(value, array.dtype, element)) {
    return false;
  }
  BeforeRead(*ArrayOf(key).backing, "it was an index");
  if (values) BeforeRead(*values->backing, "it was assigned through a mask");
  BeforeWrite(*array.backing, "an array was about to be overwritten through a mask");
  Selection selection;
  if (!selection.Read(array, ArrayOf(key)) || IsSaved(*array.backing) ||
      MemoriesOverlap(array, ArrayOf(key))) {
    return false;
  }
  if (values ? !IsContiguousAtHand(*values) || values->shape != selection.Shape() ||
                   MemoriesOverlap(array, *values)
             : !selection.has_elements_for_parts()) {
    return false;
  }
  values ? selection.Scatter(*values) : selection.Fill(element);
  array.backing->MarkWritten();
  ++stats.fallbacks;
  return true;
}

void BindSelection(py::module_ module) {
  module.def("set_unwatched_hook", [](py::object hook) { is_unwatched_hook = hook.release(); });
}

}  // namespace mxlite::python

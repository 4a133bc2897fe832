// Reads the ordinary arrays of a parameter file straight into their buffers.
// mxlite/nd/_serialization.py describes the format, reads all other arrays, and names any damage.
#include "python/arrays/parameter_file.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "python/arrays/ndarray.h"

namespace mxlite::python {
namespace {

constexpr uint32_t kVersion1 = 0xF993FAC8, kVersion2 = 0xF993FAC9, kVersion3 = 0xF993FACA;
// By MXNet's number for each.
constexpr DType kStoredDTypes[] = {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kUInt8,
                                   DType::kInt32,   DType::kInt8,    DType::kInt64};
constexpr uint32_t kMostAxes = 8;
// One call reads less than 2 GiB.
constexpr int64_t kMostBytes = 1 << 30;
// A shorter read takes less time than getting the GIL back from a busy thread.
constexpr int64_t kBytesWithoutGil = 256 << 10;

// The longest header: tag, storage type, rank, extents, two words for the device, dtype.
using Words = uint32_t[3 + 2 * kMostAxes + 3];

struct Header {
  Spec spec;
  int64_t bytes;
};

// Gives nothing unless the array is dense, has elements, and fits in `room` bytes with its header.
std::optional<Header> ParseHeader(const Words& words, int64_t room) {
  const uint32_t* word = words;
  const bool has_storage_type = *word == kVersion2 || *word == kVersion3;
  const bool has_tag = has_storage_type || *word == kVersion1;
  word += has_tag;
  if (has_storage_type && *word++ != 0) return {};
  const uint32_t rank = *word++;
  if (rank == 0 || rank > kMostAxes) return {};
  Dims shape;
  int64_t elements = 1;
  for (uint32_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = *word++;
    if ((has_tag && *word++ != 0) || extent == 0 || extent > kMostBytes / elements) return {};
    elements *= extent;
    shape.push_back(extent);
  }
  word += 2;
  if (*word >= std::size(kStoredDTypes)) return {};
  const Spec spec{shape, kStoredDTypes[*word++], nullptr, {}};
  const int64_t bytes = (word - words) * sizeof(*word);
  if (spec.bytes() > std::min(room - bytes, kMostBytes)) return {};
  return Header{spec, bytes};
}

// Reads forward through a file. Each system call also fetches what follows into a window.
class Stream {
 public:
  Stream(int descriptor, int64_t offset) : descriptor_(descriptor), offset_(offset) {}

  // Copies the next bytes without passing them, and returns how many there were.
  int64_t Peek(void* to, int64_t bytes) {
    if (end_ - begin_ < bytes) Fetch(nullptr, 0);
    bytes = std::min(bytes, end_ - begin_);
    std::memcpy(to, window_ + begin_, bytes);
    return bytes;
  }

  // For bytes that are in the window.
  void Skip(int64_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

  bool Read(std::byte* to, int64_t bytes) {
    const int64_t ready = std::min(bytes, end_ - begin_);
    std::memcpy(to, window_ + begin_, ready);
    Skip(ready);
    return ready == bytes || Fetch(to + ready, bytes - ready);
  }

 private:
  bool Fetch(std::byte* to, int64_t bytes) {
    const iovec targets[] = {{to, static_cast<size_t>(bytes)}, {window_, sizeof(window_)}};
    int64_t fetched;
    const auto read = [&] { fetched = preadv(descriptor_, targets, 2, offset_); };
    bytes < kBytesWithoutGil ? read() : WithoutGil(read);
    offset_ += bytes;
    begin_ = 0;
    end_ = std::max<int64_t>(fetched - bytes, 0);
    return fetched >= bytes;
  }

  int descriptor_;
  int64_t offset_;
  int64_t begin_ = 0, end_ = 0;  // The part of the window that is still ahead.
  // Holds the small arrays between two weights. With a call for each of 187 arrays in 3.6 MB,
  // loading took 0.76 ms on one thread; with this, 0.52.
  std::byte window_[16 << 10];
};

// Appends arrays until there are `count` or one is not ordinary. Returns the offset after them.
int64_t ReadArrays(int descriptor, int64_t offset, int64_t file_size, size_t count,
                   py::list arrays) {
  Stream stream(descriptor, offset);
  while (arrays.size() < count) {
    Words words{};
    const int64_t known = stream.Peek(words, sizeof(words));
    const std::optional<Header> header = ParseHeader(words, file_size - offset);
    if (!header || header->bytes > known) break;
    stream.Skip(header->bytes);
    const int64_t bytes = header->spec.bytes();
    const Array array = ArrayOn(Buffer::AllocateLasting(bytes), header->spec);
    if (!stream.Read(array.data(), bytes)) break;
    array.backing->buffer->MarkFilled();
    arrays.append(Wrap(array));
    offset += header->bytes + bytes;
    if (PyErr_CheckSignals() < 0) throw py::error_already_set();
  }
  return offset;
}

}  // namespace

void BindParameterFile(py::module_ module) { module.def("read_arrays", ReadArrays); }

}  // namespace mxlite::python

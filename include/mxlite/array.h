// Backings, which hold values, and the arrays that look into them.
#pragma once

#include <memory>

#include "mxlite/buffer.h"
#include "mxlite/free_list.h"
#include "mxlite/layout.h"
#include "mxlite/packed_weights.h"

namespace mxlite {

// Work that will give a backing its values, and has not run yet.
class Pending : public RefCounted {
 public:
  virtual ~Pending() = default;
};

// The values that an array shares with its views. The buffer and layout change together and only
// by replacement, so a kernel that holds the old buffer is not disturbed.
class Backing final : public RefCounted {
 public:
  static void* operator new(size_t) { return FreeList<Backing>::Take(); }
  static void operator delete(void* block) { FreeList<Backing>::Give(block); }

  // Someone else can write the values without our knowledge, so nothing is derived from them.
  bool is_shared() const { return exports > 0; }
  // Whether a result in another layout may take the buffer's place.
  bool is_replaceable() const { return !pinned && !is_shared(); }

  // Every write ends here, which outdates all that was derived from the old values.
  void MarkWritten() {
    version = ++last_version;
    packed.reset();
  }

  Ref<Buffer> buffer;  // Null until the first write.
  Ref<Layout> layout;  // Null if dense. Otherwise each array on it has exactly the layout's shape.
  uint64_t version = ++last_version;  // From one counter, since addresses are reused.
  int exports = 0;                    // How many foreign holders the buffer has.
  bool pinned = false;                // It has had views, so it stays dense.
  bool read_only = false;
  std::unique_ptr<PackedWeights> packed;
  Ref<Pending> pending;     // It must run before anyone reads or writes the values.
  int pending_readers = 0;  // They must run before the values or the layout change.

 private:
  static inline uint64_t last_version = 0;
};

struct Array {
  Array() = default;
  // With a new backing that has no buffer yet.
  explicit Array(const Spec& spec) { Reset(spec); }

  void Reset(const Spec& spec) {
    backing = new Backing;
    backing->layout = spec.layout;
    shape = spec.shape;
    dtype = spec.dtype;
  }

  Spec spec() const { return {shape, dtype, backing->layout, strides}; }
  std::byte* data() const { return backing->buffer->data() + offset; }

  Ref<Backing> backing;
  int64_t offset = 0;  // In bytes, of the first element.
  Dims shape;
  Dims strides;  // As in Spec.
  DType dtype = DType::kFloat32;
  bool is_read_only_view =
      false;  // As a diagonal is, and its views. Other arrays may write the backing.
};

// An array on `buffer`, which holds values as `spec` describes.
inline Array ArrayOn(Ref<Buffer> buffer, const Spec& spec) {
  Array array(spec);
  array.backing->buffer = std::move(buffer);
  return array;
}

}  // namespace mxlite

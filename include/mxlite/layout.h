// Opaque layouts, and the Spec that says how an array lies in memory.
#pragma once

#include <string>
#include <vector>

#include "mxlite/dtype.h"
#include "mxlite/ref.h"
#include "mxlite/shape.h"

namespace mxlite {

// One axis of the C-ordered array that an opaque buffer physically is. A logical axis may be split
// over several tiles, outermost first: nChw8c is (0, N), (1, ceil(C / 8)), (2, H), (3, W), (1, 8).
struct Tile {
  int axis;
  int64_t extent;
  bool operator==(const Tile&) const = default;
};

// Immutable and interned: while a layout lives, no other object equals it. It is described without
// reference to a backend, so any backend can convert it. Padding always holds zeros.
//
// An encoded layout has no tiles. Its buffer is bytes that only its own kernels understand, which
// the kernel that makes them allocates, and which never change afterwards.
class Layout : public RefCounted {
 public:
  // Throws unless `tiles` agree with `shape` in rank and in every dimension.
  static Ref<Layout> Intern(std::string name, const Dims& shape, std::vector<Tile> tiles);
  // `host_type` is the class of its arrays, if they have their own. They then keep the layout.
  static Ref<Layout> InternEncoded(std::string name, const Dims& shape, void* host_type);
  ~Layout();

  // Never reused, so it may stand for the layout in a key.
  uint64_t id() const { return id_; }
  const std::string& name() const { return name_; }
  const Dims& shape() const { return shape_; }
  const std::vector<Tile>& tiles() const { return tiles_; }
  // The extents of the tiles.
  const Dims& physical_shape() const { return physical_shape_; }
  bool is_padded() const { return !is_encoded_ && Product(physical_shape_) != Product(shape_); }
  bool is_encoded() const { return is_encoded_; }
  void* host_type() const { return host_type_; }

 private:
  Layout(std::string name, const Dims& shape, std::vector<Tile> tiles);

  uint64_t id_;
  std::string name_;
  Dims shape_;
  std::vector<Tile> tiles_;
  Dims physical_shape_;
  bool is_encoded_ = false;
  void* host_type_ = nullptr;
};

// Everything about an array but its values.
struct Spec {
  Dims shape;
  DType dtype = DType::kFloat32;
  Ref<Layout> layout;  // Null for dense storage.
  Dims strides;        // In elements, of either sign; empty unless dense and not contiguous.

  // Of a buffer that holds it, padding included. Not for strided specs, and 0 if encoded.
  int64_t bytes() const {
    return Product(layout ? layout->physical_shape() : shape) * SizeOf(dtype);
  }
  bool is_encoded() const { return layout && layout->is_encoded(); }
  bool operator==(const Spec&) const = default;
};

// Throws unless the shape is valid, and the layout or strides are those of that shape.
void CheckSpec(const Spec& spec);

}  // namespace mxlite

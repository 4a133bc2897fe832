// Stepping through a loop nest a block at a time, and copying a block.
#pragma once

#include <cstdlib>
#include <tuple>

#include "mxlite/rounding.h"
#include "mxlite/shape.h"
#include "native/rows.h"

namespace mxlite::native {

// Axes of extent 1 are dropped, so more would overflow the element count.
inline constexpr size_t kMaxAxes = 64;

// Copies a block, as planes along the two axes that suit its strides.
class BlockCopier {
 public:
  BlockCopier() = default;
  BlockCopier(const Dims& block, const Dims& from_strides, PlaneLoop loop, int64_t item_size)
      : loop_(loop), item_size_(item_size) {
    for (size_t axis = 0; axis < block.size(); ++axis) {
      if (block[axis] > 1) outer_.push_back(axis);
    }
    if (outer_.empty()) return;
    column_ = outer_.back();
    outer_.pop_back();
    if (outer_.empty()) return;
    // The source's own fastest axis makes a transpose. Failing that, the longest makes fewest
    // planes.
    const bool is_scattered = std::abs(from_strides[column_]) > 1;
    const auto row = std::ranges::max_element(outer_, {}, [&](size_t axis) {
      return std::tuple(is_scattered && from_strides[axis] == 1, block[axis], axis);
    });
    row_ = *row;
    std::copy(row + 1, outer_.end(), row);
    outer_.pop_back();
  }

  void operator()(const int64_t* extents, std::byte* to, const int64_t* to_strides,
                  const std::byte* from, const int64_t* from_strides) const {
    Plane plane = {1, extents[column_], 0, to_strides[column_], 0, from_strides[column_]};
    if (row_ != kMaxAxes) {
      plane.rows = extents[row_];
      plane.to_row = to_strides[row_];
      plane.from_row = from_strides[row_];
    }
    if (outer_.empty()) return loop_(to, from, plane);
    CopyPlanes({plane, extents, to_strides, from_strides}, 0, to, from);
  }

 private:
  struct Planes {
    Plane plane;
    const int64_t *extents, *to_strides, *from_strides;
  };

  void CopyPlanes(const Planes& planes, size_t depth, std::byte* to, const std::byte* from) const {
    if (depth == outer_.size()) return loop_(to, from, planes.plane);
    const size_t axis = outer_[depth];
    for (int64_t i = 0; i < planes.extents[axis]; ++i) {
      CopyPlanes(planes, depth + 1, to + i * planes.to_strides[axis] * item_size_,
                 from + i * planes.from_strides[axis] * item_size_);
    }
  }

  PlaneLoop loop_ = nullptr;
  int64_t item_size_ = 0;
  size_t row_ = kMaxAxes, column_ = 0;
  SmallVector<size_t, 4> outer_;
};

// Steps through the blocks of a pass in C order.
class Cursor {
 public:
  Cursor(const Dims& shape, const Dims& block, int64_t index) : shape_(shape), block_(block) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      const int64_t blocks = index ? DivideUp(shape[axis], block[axis]) : 1;
      start_[axis] = index ? index % blocks * block[axis] : 0;
      if (index) index /= blocks;
    }
    Measure();
  }

  void Advance() {
    for (size_t axis = shape_.size(); axis-- > 0;) {
      if ((start_[axis] += block_[axis]) < shape_[axis]) break;
      start_[axis] = 0;
    }
    Measure();
  }

  int64_t Offset(const Dims& strides) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) offset += start_[axis] * strides[axis];
    return offset;
  }

  const int64_t* extents() const { return extents_; }
  // Of the block, were it contiguous.
  const int64_t* tile_strides() const { return tile_strides_; }
  int64_t count() const { return count_; }
  // A bit for each axis whose edge cuts the block short.
  uint64_t edges() const { return edges_; }

 private:
  void Measure() {
    int64_t count = 1;
    uint64_t edges = 0;
    for (size_t axis = shape_.size(); axis-- > 0;) {
      const int64_t extent = std::min(block_[axis], shape_[axis] - start_[axis]);
      extents_[axis] = extent;
      tile_strides_[axis] = count;
      count *= extent;
      edges = edges << 1 | (extent < block_[axis]);
    }
    count_ = count;
    edges_ = edges;
  }

  const Dims &shape_, &block_;
  int64_t count_;
  uint64_t edges_;
  int64_t start_[kMaxAxes], extents_[kMaxAxes], tile_strides_[kMaxAxes];
};

}  // namespace mxlite::native

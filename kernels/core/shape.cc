// Checks and conversions of shapes.
#include "mxlite/shape.h"

#include "mxlite/error.h"

namespace mxlite {

void CheckShape(const Dims& shape, int64_t item_size) {
  if (shape.size() > kMaxRank) {
    throw Error(ErrorKind::kValue, "the shape has " + std::to_string(shape.size()) +
                                       " axes, expected at most " + std::to_string(kMaxRank));
  }
  int64_t bytes = item_size;
  for (int64_t extent : shape) {
    if (extent < 0) {
      throw Error(ErrorKind::kValue, "the shape " + ToString(shape) + " has a negative size");
    }
    // Empty axes count as 1, because the strides of the others must fit too.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes)) {
      throw Error(ErrorKind::kMemory,
                  "the shape " + ToString(shape) + " is too large: its size overflows 64 bits");
    }
  }
}

Dims ContiguousStrides(const Dims& shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) strides[axis] = stride;
  return strides;
}

bool IsContiguous(const Dims& shape, const Dims& strides) {
  bool contiguous = true;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    contiguous &= shape[axis] == 1 || strides[axis] == stride;
  }
  return contiguous || stride == 0;
}

std::string ToString(const Dims& shape) {
  std::string text = "(";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    text += (axis ? ", " : "") + std::to_string(shape[axis]);
  }
  return text + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace mxlite

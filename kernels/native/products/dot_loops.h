// Products as dot products, whose vectors run along the depth. They need no panels, and waste no
// lanes on a result with few columns.
#pragma once

#include "native/products/tiles.h"

namespace mxlite::native {

struct DotLoops {
  // The block's `panels` are plain contiguous columns, which lie `panel_depth` apart.
  void (*multiply)(const Block& block);
};

MXLITE_DECLARE_SIMD_TABLE(DotLoops);

}  // namespace mxlite::native

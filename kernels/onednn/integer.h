// Layers that round their data and weights to 8 bits, and have oneDNN multiply those.
//
// oneDNN has no scale or zero point for each row, so it makes only the plain sums. A run throws
// Distrusted if the data is not finite, or if a sum may have been rounded.
#pragma once

#include "onednn/primitives.h"

namespace mxlite::onednn {

// Whether the CPU has VNNI or AMX. Elsewhere oneDNN's sums saturate at 16 bits.
bool HasExactInt8();

// Each row of the data gets a grid of its own. The weights are (in, out), and each filter of those
// that are packed is contiguous.
Ref<Primitive> Int8MatmulLayer(const Layer& layer);
// Each sample does. The data and the result are channels-last.
Ref<Primitive> Int8Convolution(const Layer& layer, const Window& window);

}  // namespace mxlite::onednn

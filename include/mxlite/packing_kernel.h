// A kernel that packs one dense array, and may be able to undo that.
#pragma once

#include "mxlite/kernel.h"

namespace mxlite {

class PackingKernel : public Kernel {
 public:
  // Whether the packed form holds every bit of the array, which then need not be kept as well.
  virtual bool is_lossless() const = 0;
  // Only if so. It runs on the calling thread, and needs no memory.
  virtual void Unpack(const std::byte* packed, std::byte* dense) const noexcept = 0;
};

}  // namespace mxlite

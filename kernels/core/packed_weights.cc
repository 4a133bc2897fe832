// Bounds and counts the packed forms of a storage.
#include "mxlite/packed_weights.h"

#include "mxlite/stats.h"

namespace mxlite {
namespace {

// Room for every form that kernels make of one weight; Winograd's alone is four times its size.
constexpr int64_t kGrowthLimit = 12;
// Padding to a vector's width makes small weights grow further.
constexpr int64_t kAllowance = 256 << 10;

}  // namespace

PackedWeights::~PackedWeights() { stats.packed_bytes -= bytes_; }

Buffer* PackedWeights::Find(const Key& key) const {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found == entries_.end() ? nullptr : found->packed.get();
}

void PackedWeights::Insert(const Key& key, Ref<Buffer> packed, int64_t source_bytes) {
  int64_t change = packed->capacity();
  while (!entries_.empty() && bytes_ + change > kGrowthLimit * source_bytes + kAllowance) {
    change -= entries_.front().packed->capacity();
    entries_.erase(entries_.begin());
  }
  entries_.push_back({key, std::move(packed)});
  bytes_ += change;
  stats.packed_bytes += change;
}

}  // namespace mxlite

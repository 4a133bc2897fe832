// Bounds and counts the packed forms of a backing.
#include "mxlite/packed_weights.h"

#include "mxlite/stats.h"

namespace mxlite {
namespace {

// Room for every form that kernels make of one weight; Winograd's alone is four times its size.
constexpr int64_t kGrowthLimit = 12;
// Padding to a vector's width makes small weights grow further.
constexpr int64_t kAllowance = 256 << 10;
// They are searched one by one, and each slice of a backing has its own.
constexpr size_t kMostEntries = 256;

}  // namespace

PackedWeights::~PackedWeights() {
  while (!entries_.empty()) Drop(entries_.end() - 1);
}

PackedWeights::Entry* PackedWeights::Find(const Key& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found == entries_.end() ? nullptr : &*found;
}

void PackedWeights::Insert(Entry entry, int64_t source_bytes) {
  if (Entry* same = Find(entry.key)) Drop(entries_.begin() + (same - entries_.data()));
  const int64_t room = kGrowthLimit * source_bytes + kAllowance - entry.bytes();
  while (!entries_.empty() && (bytes_ > room || entries_.size() == kMostEntries))
    Drop(entries_.begin());
  bytes_ += entry.bytes();
  stats.packed_bytes += entry.bytes();
  entries_.push_back(std::move(entry));
}

void PackedWeights::Drop(std::vector<Entry>::iterator entry) {
  if (entry->unproven) entry->unproven->Fail();
  bytes_ -= entry->bytes();
  stats.packed_bytes -= entry->bytes();
  entries_.erase(entry);
}

}  // namespace mxlite

// The one cache of dispatch decisions.
#pragma once

#include <array>
#include <bit>
#include <vector>

#include "mxlite/array.h"
#include "mxlite/route.h"

namespace mxlite {

inline uint64_t HashWith(uint64_t hash, uint64_t word) {
  return (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15u;
}

// Everything that a decision depends on, as words. Each writer makes its part self-delimiting.
class RouteKey {
 public:
  void Add(uint64_t word) {
    words_.push_back(word);
    hash_ = HashWith(hash_, word);
  }

  void Add(const Array& array) {
    const Layout* layout = array.backing->layout.get();
    Add(static_cast<uint64_t>(array.dtype) | array.shape.size() << 8 | array.strides.size() << 16 |
        (layout ? layout->id() << 24 : 0));
    if (layout) return;  // A layout implies the shape.
    for (int64_t extent : array.shape) Add(extent);
    for (int64_t stride : array.strides) Add(stride);
  }

  uint64_t hash() const { return hash_; }
  bool operator==(const RouteKey&) const = default;

 private:
  uint64_t hash_ = 0;
  SmallVector<uint64_t, 48> words_;
};

// Bounded; evicts routes that have not been used lately.
// Not thread-safe: callers hold the GIL, so a hit takes no lock.
class RouteCache {
 public:
  // A oneDNN kernel holds generated code, of the order of 100 kB.
  static constexpr size_t kCapacity = 2048;

  // Null on a miss.
  Ref<Route> Find(const RouteKey& key) {
    for (Entry* entry = Bucket(key); entry; entry = entry->next) {
      if (entry->key != key) continue;
      entry->used = true;
      return entry->route;
    }
    return nullptr;
  }

  void Insert(const RouteKey& key, Ref<Route> route);
  void Clear();
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Entry* next;
    bool used;
    Ref<Route> route;
    RouteKey key;
  };

  static constexpr int kBucketBits = 13;

  Entry*& Bucket(const RouteKey& key) { return buckets_[key.hash() >> (64 - kBucketBits)]; }

  std::array<Entry*, 1 << kBucketBits> buckets_{};
  std::vector<std::unique_ptr<Entry>> entries_;
  size_t hand_ = 0;  // Where the search for an unused entry goes on.
};

}  // namespace mxlite

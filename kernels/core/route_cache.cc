// Insertion and eviction. Dropping a route can run Python, so the cache is whole by then.
#include "mxlite/route_cache.h"

namespace mxlite {

void RouteCache::Insert(const RouteKey& key, Ref<Route> route) {
  std::unique_ptr<Entry> entry(new Entry{Bucket(key), false, std::move(route), key});
  Bucket(key) = entry.get();
  if (entries_.size() < kCapacity) return entries_.push_back(std::move(entry));

  // The clock algorithm: an entry that was used since the hand last passed gets another round.
  do {
    hand_ = (hand_ + 1) % kCapacity;
  } while (std::exchange(entries_[hand_]->used, false));
  entry.swap(entries_[hand_]);
  Entry** link = &Bucket(entry->key);
  while (*link != entry.get()) link = &(*link)->next;
  *link = entry->next;
}

void RouteCache::Clear() {
  if (entries_.empty()) return;
  buckets_.fill(nullptr);
  const auto dropped = std::exchange(entries_, {});
}

}  // namespace mxlite

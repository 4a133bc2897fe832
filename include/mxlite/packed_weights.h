// The packed forms of one backing's values, kept beside it and never in place of it.
#pragma once

#include <utility>
#include <vector>

#include "mxlite/buffer.h"
#include "mxlite/shape.h"

namespace mxlite {

// How one call's optional packings have fared. A product cannot tell a weight from an intermediate
// result, so it keeps what it packs until that has twice been in vain.
class PackingHistory final : public RefCounted {
 public:
  bool is_hopeful() const { return failures_ < 2; }
  void Begin() { is_fresh_ = true; }
  // A model's weights are freed together, which counts once.
  void Fail() { failures_ += std::exchange(is_fresh_, false) && is_hopeful(); }

 private:
  int failures_ = 0;
  bool is_fresh_ = false;
};

class PackedWeights {
 public:
  // The kind of packing, then the version and offset of each source.
  using Key = Dims;

  struct Entry {
    Key key;
    Ref<Buffer> packed;            // Null if a call has only seen the values.
    Ref<PackingHistory> unproven;  // It is told if no later call uses them.

    int64_t bytes() const { return packed ? packed->capacity() : 0; }
  };

  ~PackedWeights();

  Entry* Find(const Key& key);
  // Drops the oldest forms once they outweigh a backing of `source_bytes` many times over.
  void Insert(Entry entry, int64_t source_bytes);

 private:
  void Drop(std::vector<Entry>::iterator entry);

  std::vector<Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace mxlite

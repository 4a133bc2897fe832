// The packed forms of one storage's values, kept beside it and never in place of it.
#pragma once

#include <vector>

#include "mxlite/buffer.h"
#include "mxlite/shape.h"

namespace mxlite {

class PackedWeights {
 public:
  // The kind of packing, then the version and offset of each source.
  using Key = Dims;

  ~PackedWeights();

  Buffer* Find(const Key& key) const;
  // Drops the oldest forms once they outweigh a storage of `source_bytes` many times over.
  void Insert(const Key& key, Ref<Buffer> packed, int64_t source_bytes);

 private:
  struct Entry {
    Key key;
    Ref<Buffer> packed;
  };

  std::vector<Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace mxlite

// Blocks of memory, recycled through a bounded pool.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "mxlite/ref.h"

namespace mxlite {

// Another form of a buffer's values, from which they can be written again.
class Substitute {
 public:
  virtual ~Substitute() = default;
  virtual void Restore(std::byte* data) const noexcept = 0;
};

class Buffer : public RefCounted {
 public:
  // Uninitialised and aligned to 64 bytes. Throws a kMemory Error if the machine cannot serve it.
  static Ref<Buffer> Allocate(int64_t bytes);
  // For what is kept, such as weights. It takes no larger buffer from the pool than it needs.
  static Ref<Buffer> AllocateLasting(int64_t bytes);
  // For an encoded array. It passes the pool by, so it needs no GIL.
  static Ref<Buffer> AllocateEncoded(int64_t bytes);
  // Someone else's memory. `release(owner)` is called when the last reference goes.
  static Ref<Buffer> Borrow(void* data, int64_t bytes, void* owner, void (*release)(void*));
  static void Recycle(Buffer* buffer);
  ~Buffer() { release_(owner_); }

  // It needs the GIL, unless it has been called since this reference was taken.
  std::byte* data() const {
    if (state_ != State::kKnown) [[unlikely]]
      Reveal();
    return data_;
  }
  // Zero for borrowed and encoded memory.
  int64_t capacity() const { return capacity_; }
  // Its capacity, or else exactly what was borrowed or AllocateEncoded was asked for.
  int64_t bytes() const { return capacity_ + unpooled_bytes_; }

  // A shelved buffer has given its pages back, and `data()` restores them. So that no pointer to it
  // can be in use, it is shelved only if `data()` has not been called since `MarkFilled()`.
  void MarkFilled() {
    if (capacity_ >= kLeastShelved && !was_shelved_) state_ = State::kUnseen;
  }
  bool may_be_shelved() const { return state_ == State::kUnseen; }
  // `substitute` stands for the first `bytes`.
  void Shelve(std::unique_ptr<Substitute> substitute, int64_t bytes);
  // As `data()`, for a caller that keeps a reference for as long as it uses the address.
  std::byte* Peek() const { return may_be_shelved() ? data_ : data(); }

 private:
  enum class State : uint8_t { kKnown, kUnseen, kShelved };
  // Each costs one of the process's limited mappings.
  static constexpr int64_t kLeastShelved = 128 << 10;

  void Reveal() const noexcept;

  Buffer(void* data, int64_t capacity, void* owner, void (*release)(void*))
      : data_(static_cast<std::byte*>(data)),
        capacity_(capacity),
        owner_(owner),
        release_(release) {}

  static Buffer* AllocateLarge(int64_t bytes, bool may_be_larger);
  static Buffer* AllocateFromSystem(int64_t capacity);

  mutable State state_ = State::kKnown;
  bool was_shelved_ = false;  // Once is enough, as training would undo it at every step.
  mutable std::unique_ptr<Substitute> substitute_;
  std::byte* data_;
  int64_t capacity_;
  int64_t unpooled_bytes_ = 0;
  void* owner_;
  void (*release_)(void*);
};

int64_t PhysicalMemory();

}  // namespace mxlite

// The buffer pool. Fresh pages cost more than most kernels: each faults when first touched.
#include "mxlite/buffer.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

#include "mxlite/error.h"
#include "mxlite/resources.h"
#include "mxlite/rounding.h"
#include "mxlite/stats.h"

namespace mxlite {
namespace {

constexpr int64_t kAlignment = 64;
constexpr int64_t kHugePage = 2 << 20;

// Small buffers are powers of two, with a stack for each size.
constexpr int kSmallClasses = 10;
constexpr int64_t kLargestSmall = kAlignment << (kSmallClasses - 1);
constexpr int kBuffersPerClass = 64;

// Large ones share one list, and serve any request of at least half their size.
constexpr size_t kMaxLargeBuffers = 128;
// From a huge page up to this, a buffer is followed by as much again of untouched address space. So
// it can grow for a longer input, which would otherwise fault in a whole new set of buffers. A
// Piper voice at 16 lengths then peaks at 0.76 of the memory.
#if defined(__SANITIZE_ADDRESS__)  // The room would hide an overrun.
constexpr int64_t kLargestGrowing = 0;
#else
constexpr int64_t kLargestGrowing = 32 << 20;
#endif

struct SmallStack {
  int size = 0;
  Buffer* buffers[kBuffersPerClass];
};

SmallStack small_stacks[kSmallClasses];
// Oldest first. Never destroyed, since arrays may outlive static objects.
std::vector<Buffer*>& large_buffers = *new std::vector<Buffer*>;

int64_t memory_quota = INT64_MAX;

// Idle buffers count against a container's quota, and Linux kills a process that exceeds it.
int64_t MaxPooledBytes() { return std::min<int64_t>(256 << 20, memory_quota / 8); }

int SmallClass(int64_t bytes) {
  return std::bit_width(static_cast<uint64_t>(std::max(bytes, kAlignment) - 1) / kAlignment);
}

// Eight sizes to a doubling, so that slowly growing requests find a buffer.
int64_t LargeCapacity(int64_t bytes) {
  const int64_t step = std::bit_floor(static_cast<uint64_t>(bytes)) / 8;
  return RoundUp(bytes, step);
}

Buffer* TakeLarge(std::vector<Buffer*>::iterator position) {
  Buffer* buffer = *position;
  large_buffers.erase(position);
  stats.pooled_bytes -= buffer->capacity();
  return buffer;
}

// Of equal fits the newest, which is the likeliest to be in a cache.
Buffer* TakeBestFit(int64_t capacity, int64_t most) {
  auto best = large_buffers.end();
  for (auto position = large_buffers.begin(); position != large_buffers.end(); ++position) {
    const int64_t candidate = (*position)->capacity();
    if (candidate < capacity || candidate > most) continue;
    best = position;
    most = candidate;
  }
  return best == large_buffers.end() ? nullptr : TakeLarge(best);
}

[[noreturn]] void RefuseAllocation(int64_t bytes, const std::string& why) {
  throw Error(ErrorKind::kMemory, "cannot allocate " + std::to_string(bytes) + " bytes: " + why);
}

// Aligned bytes, and what to free for them. Both are null if there is no room.
struct Block {
  void *data = nullptr, *owner = nullptr;
};

// glibc's aligned allocation splinters the heap, as a freed block cannot serve the same request
// again: a run of sparse calls left 8 MiB of holes for each million. So this aligns by itself.
Block AllocateAligned(int64_t bytes, int64_t alignment) {
#if !defined(__SANITIZE_ADDRESS__)  // Slack would hide an overrun.
  if (alignment == kAlignment) {
    auto* owner = static_cast<std::byte*>(std::malloc(bytes + kAlignment));
    return {owner + -reinterpret_cast<uintptr_t>(owner) % kAlignment, owner};
  }
#endif
  void* data;
  if (posix_memalign(&data, alignment, std::max<int64_t>(bytes, 1)) != 0) return {};
  return {data, data};
}

// Cuts lasting buffers one after another from huge pages, which they are too small to fill alone.
// Loading a network then takes one fault for each 2 MiB, and running it misses the TLB less.
class Slab {
 public:
  static bool Suits([[maybe_unused]] int64_t bytes) {
#if defined(MADV_HUGEPAGE) && !defined(__SANITIZE_ADDRESS__)
    // Each hole costs one of the process's limited mappings, so the least is that of malloc's own.
    return bytes >= (128 << 10) && bytes <= kBytes / 4;
#else
    return false;
#endif
  }

  // Each piece goes back to the system by itself, so none keeps another's memory.
  static void Release(void* owner) {
    const std::unique_ptr<Pages> pages(static_cast<Pages*>(owner));
    munmap(pages->data(), pages->size());
  }

  Block Cut(int64_t bytes) {
    const size_t size = RoundUp(bytes, sysconf(_SC_PAGESIZE));
    if (size > rest_.size() && !Renew()) return {};
    const Block block{rest_.data(), new Pages(rest_.first(size))};
    rest_ = rest_.subspan(size);
    return block;
  }

 private:
  using Pages = std::span<std::byte>;
  static constexpr int64_t kBytes = 32 * kHugePage;

  bool Renew() {
    void* start = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return false;
#if defined(MADV_HUGEPAGE)
    madvise(start, kBytes, MADV_HUGEPAGE);
#endif
    if (!rest_.empty()) munmap(rest_.data(), rest_.size());
    rest_ = {static_cast<std::byte*>(start), kBytes};
    return true;
  }

  Pages rest_;
} slab;

// Linux may promise more memory than it has, and kill the process when it is used.
void CheckFits(int64_t bytes) {
  if (bytes < 0 || bytes > PhysicalMemory()) {
    RefuseAllocation(bytes, "this process may use " + std::to_string(PhysicalMemory()));
  }
}

// The whole pages among some bytes.
void Advise(std::byte* data, int64_t bytes, int advice) {
  const int64_t page = sysconf(_SC_PAGESIZE), skipped = -reinterpret_cast<uintptr_t>(data) % page;
  madvise(data + skipped, (bytes - skipped) / page * page, advice);
}

// Tells AddressSanitizer that a buffer ends at the size asked for, and not at its capacity.
Buffer* Fenced(Buffer* buffer, [[maybe_unused]] int64_t bytes) {
#if defined(__SANITIZE_ADDRESS__)
  ASAN_POISON_MEMORY_REGION(buffer->data() + bytes, buffer->capacity() - bytes);
#endif
  return buffer;
}

}  // namespace

int64_t PhysicalMemory() {
  static const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(bytes, memory_quota);
}

void LimitMemory(int64_t bytes) { memory_quota = bytes; }

Ref<Buffer> Buffer::AllocateEncoded(int64_t bytes) {
  CheckFits(bytes);
  const auto [data, owner] = AllocateAligned(bytes, kAlignment);
  if (!data) RefuseAllocation(bytes, "out of memory");
#if defined(MADV_HUGEPAGE)
  // Reading rows at random from gigabytes in small pages takes several times as long.
  if (bytes >= 4 * kHugePage) {
    const int64_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
    madvise(static_cast<std::byte*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
            MADV_HUGEPAGE);
  }
#endif
  Buffer* buffer = new Buffer(data, 0, owner, std::free);
  buffer->unpooled_bytes_ = bytes;
  return buffer;
}

Buffer* Buffer::AllocateFromSystem(int64_t capacity) {
  ++stats.pool_misses;
  const int64_t alignment = capacity >= kHugePage ? kHugePage : kAlignment;
  const int64_t room = capacity >= kHugePage && capacity <= kLargestGrowing ? capacity : 0;
  Block block;
  while (!(block = AllocateAligned(capacity + room, alignment)).data) {
    if (large_buffers.empty()) RefuseAllocation(capacity, "out of memory");
    delete TakeLarge(large_buffers.begin());
  }
#if defined(MADV_HUGEPAGE)
  if (capacity >= kHugePage) madvise(block.data, capacity, MADV_HUGEPAGE);
#endif
  return new Buffer(block.data, capacity, block.owner, std::free);
}

Buffer* Buffer::AllocateLarge(int64_t bytes, bool may_be_larger) {
  CheckFits(bytes);
  const int64_t capacity = LargeCapacity(bytes);
  Buffer* pooled = TakeBestFit(capacity, may_be_larger ? 2 * capacity : capacity);
  if (!pooled && may_be_larger && capacity > kHugePage) {
    const auto outgrown =
        std::find_if(large_buffers.begin(), large_buffers.end(), [&](Buffer* each) {
          return each->capacity_ < capacity && each->capacity_ >= kHugePage &&
                 each->release_ == std::free &&
                 static_cast<int64_t>(malloc_usable_size(each->owner_)) >= capacity;
        });
    if (outgrown != large_buffers.end()) {
      pooled = TakeLarge(outgrown);
      pooled->capacity_ = capacity;
#if defined(MADV_HUGEPAGE)
      Advise(pooled->data_, capacity, MADV_HUGEPAGE);
#endif
    }
  }
  if (!pooled && !may_be_larger && Slab::Suits(capacity)) {
    if (const Block block = slab.Cut(capacity); block.data) {
      ++stats.pool_misses;
      return new Buffer(block.data, capacity, block.owner, Slab::Release);
    }
  }
  return Fenced(pooled ? pooled : AllocateFromSystem(capacity), bytes);
}

Ref<Buffer> Buffer::Allocate(int64_t bytes) {
  if (bytes <= kLargestSmall) [[likely]] {
    const int size_class = SmallClass(bytes);
    SmallStack& stack = small_stacks[size_class];
    if (stack.size == 0) return Fenced(AllocateFromSystem(kAlignment << size_class), bytes);
    stats.pooled_bytes -= kAlignment << size_class;
    return Fenced(stack.buffers[--stack.size], bytes);
  }
  return AllocateLarge(bytes, true);
}

Ref<Buffer> Buffer::AllocateLasting(int64_t bytes) {
  return bytes <= kLargestSmall ? Allocate(bytes) : AllocateLarge(bytes, false);
}

Ref<Buffer> Buffer::Borrow(void* data, int64_t bytes, void* owner, void (*release)(void*)) {
  Buffer* buffer = new Buffer(data, 0, owner, release);
  buffer->unpooled_bytes_ = bytes;
  return buffer;
}

void Buffer::Shelve(std::unique_ptr<Substitute> substitute, int64_t bytes) {
  substitute_ = std::move(substitute);
  state_ = State::kShelved, was_shelved_ = true;
#if defined(MADV_NOHUGEPAGE)
  Advise(data_, bytes, MADV_NOHUGEPAGE);  // Or Linux would fill the hole to make a huge page.
#endif
  Advise(data_, bytes, MADV_DONTNEED);
}

void Buffer::Reveal() const noexcept {
  if (std::exchange(state_, State::kKnown) != State::kShelved) return;
#if defined(MADV_HUGEPAGE)
  if (capacity_ >= kHugePage) Advise(data_, capacity_, MADV_HUGEPAGE);
#endif
  std::exchange(substitute_, nullptr)->Restore(data_);
}

void Buffer::Recycle(Buffer* buffer) {
  if (std::exchange(buffer->state_, State::kKnown) == State::kShelved) [[unlikely]]
    buffer->substitute_.reset();
  const int64_t capacity = buffer->capacity_;
  if (capacity == 0 || capacity > MaxPooledBytes()) return delete buffer;
#if defined(__SANITIZE_ADDRESS__)
  // The pool gets a fresh buffer in its place, so that a stale pointer leads to freed memory.
  delete buffer;
  void* fresh;
  if (posix_memalign(&fresh, kAlignment, capacity) != 0) return;
  buffer = new Buffer(fresh, capacity, fresh, std::free);
#endif
  if (capacity <= kLargestSmall) {
    SmallStack& stack = small_stacks[SmallClass(capacity)];
    if (stack.size == kBuffersPerClass) return delete buffer;
    stack.buffers[stack.size++] = buffer;
  } else {
    while (!large_buffers.empty() && (large_buffers.size() >= kMaxLargeBuffers ||
                                      stats.pooled_bytes + capacity > MaxPooledBytes())) {
      delete TakeLarge(large_buffers.begin());
    }
    large_buffers.push_back(buffer);
  }
  stats.pooled_bytes += capacity;
}

}  // namespace mxlite

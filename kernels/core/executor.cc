// The executor. Another thread may run whenever a step does, so it takes its references first.
#include "mxlite/executor.h"

#include <cstring>

#include "mxlite/error.h"
#include "mxlite/packing_kernel.h"
#include "mxlite/stats.h"

namespace mxlite {
namespace {

// In bytes. A larger copy is too dear to make in vain: its fresh pages can take 20 times as long as
// a product of few rows that reads the matrix where it lies. Once made, it halves that time.
constexpr int64_t kMostPackedOnHope = 4 << 20;

// A slot's memory during one run.
struct Memory {
  Ref<Buffer> buffer;
  std::byte* data = nullptr;
};

using Memories = SmallVector<Memory, 12>;

void Allocate(Memory& memory, const Route::Slot& slot) {
  memory.buffer = Buffer::Allocate(slot.end - slot.begin);
  memory.data = memory.buffer->data() - slot.begin;
}

// Packed weights, and where they are to be kept.
struct Packing {
  Packing(const Step& step, InputArrays inputs) : key{step.packing_kind} {
    for (int read : step.reads) {
      const Array& source = *inputs[read];
      if (source.backing->is_shared()) return;
      key.push_back(source.backing->version);
      key.push_back(source.offset);
    }
    home = inputs[step.reads[0]]->backing.get();
  }

  PackedWeights::Entry* Find() const {
    return home && home->packed ? home->packed->Find(key) : nullptr;
  }

  void Keep(Ref<Buffer> packed, Ref<PackingHistory> unproven) const {
    if (!home) return;
    if (!home->packed) home->packed = std::make_unique<PackedWeights>();
    if (unproven) unproven->Begin();
    home->packed->Insert({key, std::move(packed), std::move(unproven)}, home->buffer->capacity());
  }

  PackedWeights::Key key;
  Backing* home = nullptr;  // Null if a source is shared.
};

class PackedSubstitute final : public Substitute {
 public:
  PackedSubstitute(Ref<PackingKernel> kernel, Ref<Buffer> packed)
      : kernel_(std::move(kernel)), packed_(std::move(packed)) {}

  void Restore(std::byte* data) const noexcept override { kernel_->Unpack(packed_->data(), data); }

 private:
  Ref<PackingKernel> kernel_;
  Ref<Buffer> packed_;
};

// Frees the dense form of weights that nothing has read but their packing. That halves a network.
void ShelveSource(const Route& packing, const Array& source, const Ref<Buffer>& packed) {
  const Backing& backing = *source.backing;
  auto* kernel = dynamic_cast<PackingKernel*>(packing.steps[0].kernel.get());
  const bool is_all_packed =
      packing.steps.size() == 1 && kernel && kernel->is_lossless() && source.offset == 0;
  const bool is_ours = backing.buffer->references() == 2;  // The backing's, and this run's.
  if (is_all_packed && is_ours && !backing.is_shared() && backing.buffer->may_be_shelved())
    backing.buffer->Shelve(std::make_unique<PackedSubstitute>(kernel, packed),
                           packing.slots[0].end);
}

void RunKernel(const Route& route, const Step& step, Memories& memories, const Scalar* arguments) {
  SmallVector<const void*, 12> inputs;
  SmallVector<void*, 4> outputs;
  SmallVector<Buffer*, 16> buffers;
  for (int read : step.reads) {
    inputs.push_back(memories[read].data);
    buffers.push_back(memories[read].buffer.get());
  }
  SmallVector<Ref<Buffer>*, 4> results;
  bool encodes = false;
  for (int write : step.writes) {
    const Route::Slot& slot = route.slots[write];
    encodes |= slot.is_encoded;
    if (!memories[write].buffer && !slot.is_encoded) Allocate(memories[write], slot);
    results.push_back(&memories[write].buffer);
    outputs.push_back(memories[write].data);
    buffers.push_back(memories[write].buffer.get());
  }
  const Kernel& kernel = *step.kernel;
  const Ref<Buffer> scratch =
      kernel.scratch_bytes ? Buffer::Allocate(kernel.scratch_bytes) : nullptr;
  const Context context{arguments, scratch ? scratch->data() : nullptr, buffers, results};
  if (kernel.releases_gil) {
    host::RunUnlocked(kernel, inputs, outputs, context);
  } else {
    kernel.Run(inputs, outputs, context);
  }
  if (encodes) [[unlikely]] {
    for (int write : step.writes) {
      Memory& memory = memories[write];
      if (!memory.buffer)
        throw Error(ErrorKind::kValue, "the kernel did not make its encoded output");
      if (route.slots[write].is_encoded) memory.data = memory.buffer->data();
    }
  }
}

// True if the weights had to be packed.
[[gnu::noinline]] bool FetchPacked(const Step& step, InputArrays inputs, Memories& memories) {
  const Packing packing(step, inputs);
  Memory& packed = memories[step.writes[0]];
  PackedWeights::Entry* entry = packing.Find();
  if (entry && entry->packed) {
    entry->unproven = nullptr;
    packed = {entry->packed, entry->packed->data()};
    return false;
  }
  const Route& route = *step.packing;
  const int64_t bytes = route.slots[route.input_count].end;
  if (step.history && !entry &&
      !(packing.home && step.history->is_hopeful() && bytes <= kMostPackedOnHope)) {
    packing.Keep(nullptr, nullptr);  // Values that come a second time are worth packing.
    return false;
  }
  Memories own;
  bool is_current = true;  // Another thread may have replaced a source since this call began.
  for (int read : step.reads) {
    Memory& source = own.emplace_back(memories[read]);
    if (!source.data) source.data = source.buffer->Peek() + inputs[read]->offset;
    is_current &= memories[read].buffer == inputs[read]->backing->buffer;
  }
  const Ref<Buffer> buffer = Buffer::AllocateLasting(bytes);
  packed = own.emplace_back(buffer, buffer->data());
  own.resize(route.slots.size());
  for (const Step& inner : route.steps) RunKernel(route, inner, own, nullptr);
  ++stats.repacks;
  if (is_current) packing.Keep(packed.buffer, step.history);
  own[0] = {};
  if (packing.home && Packing(step, inputs).key == packing.key && is_current)
    ShelveSource(route, *inputs[step.reads[0]], packed.buffer);
  return true;
}

// Makes the call behave as if the inputs had been copied first.
void SplitAliases(const Route& route, int output, Memories& memories) {
  const Route::Slot& written = route.slots[output];
  const std::byte* destination = memories[output].data;
  for (int input = 0; input < route.input_count; ++input) {
    const Route::Slot& read = route.slots[input];
    if (read.alias == Route::Alias::kHarmless) continue;
    const std::byte* source = memories[input].data;
    const bool overlaps = source + read.begin < destination + written.end &&
                          destination + written.begin < source + read.end;
    if (!overlaps) continue;
    if (read.alias == Route::Alias::kHarmlessIfIdentical && source == destination) continue;
    Memory copy;
    Allocate(copy, read);
    std::memcpy(copy.data + read.begin, source + read.begin, read.end - read.begin);
    memories[input] = std::move(copy);
  }
}

// An encoded output normally has no memory yet. But if it is also an input, and nobody else holds
// its buffer, a kernel that runs in place is shown that buffer, and may change the values in it
// instead of allocating. The kernel must keep the GIL, so that no new holder sees them change.
[[gnu::noinline]] void LendEncoded(const Route& route, int output, const Backing& backing,
                                   Memories& memories) {
  const Kernel* kernel = route.steps.empty() ? nullptr : route.steps.back().kernel.get();
  if (!kernel || !kernel->runs_in_place || kernel->releases_gil) return;
  if (backing.buffer->references() != 2) return;  // The backing's, and the input's.
  for (int input = 0; input < route.input_count; ++input) {
    if (memories[input].buffer == backing.buffer &&
        route.slots[input].alias == Route::Alias::kHarmlessIfIdentical) {
      memories[output] = memories[input];
    }
  }
}

void Commit(Memory& result, const Spec& spec, Array& output) {
  Backing& backing = *output.backing;
  if (backing.buffer != result.buffer) {
    if (backing.buffer && !backing.is_replaceable()) [[unlikely]] {
      // Another thread made a view of the destination while the kernel ran.
      return host::Copy(ArrayOn(result.buffer, spec), output);
    }
    backing.buffer = std::move(result.buffer);
    backing.layout = spec.layout;
  }
  backing.MarkWritten();
  backing.buffer->MarkFilled();
}

}  // namespace

int Execute(const Route& route, InputArrays inputs, const Scalar* arguments, OutputArrays outputs) {
  Memories memories;
  for (const Array* input : inputs) {
    const bool may_be_shelved = route.slots[memories.size()].is_only_packed;
    memories.emplace_back(input->backing->buffer, may_be_shelved ? nullptr : input->data());
  }
  memories.resize(route.slots.size());
  for (int index = 0; index < route.output_count; ++index) {
    const Array& output = *outputs[index];
    const Route::Slot& slot = route.slots[route.input_count + index];
    if (!output.backing->buffer || output.backing->layout != slot.spec.layout) continue;
    if (slot.is_encoded) [[unlikely]] {
      LendEncoded(route, route.input_count + index, *output.backing, memories);
      continue;
    }
    memories[route.input_count + index] = {output.backing->buffer, output.data()};
    SplitAliases(route, route.input_count + index, memories);
  }

  int repacks = 0;
  for (const Step& step : route.steps) {
    if (step.kernel) {
      RunKernel(route, step, memories, arguments);
    } else {
      repacks += FetchPacked(step, inputs, memories);
    }
  }
  stats.reorders += route.reorders;
  stats.fallbacks += route.fallbacks;

  for (int index = 0; index < route.output_count; ++index) {
    Commit(memories[route.input_count + index], route.output(index), *outputs[index]);
  }
  return repacks;
}

bool IsPacked(const Step& step, InputArrays inputs) {
  const PackedWeights::Entry* entry = Packing(step, inputs).Find();
  return entry && entry->packed;
}

}  // namespace mxlite

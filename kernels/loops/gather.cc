// Copies the slices that indices name, after bringing every index within bounds.
#include "loops/gather.h"

#include <atomic>
#include <cmath>
#include <cstring>

#include "mxlite/error.h"
#include "mxlite/parallel.h"

namespace mxlite::loops {
namespace {

// Resolving this many indices and copying a float for each takes about 20 microseconds, and so does
// copying this many cache lines (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 13;

// As mxlite.ops.scalars.as_indices: truncates, saturates at 2^62, and makes 0 of NaN.
template <class Index>
int64_t ToInteger(Index index) {
  if constexpr (std::is_floating_point_v<Index>) {
    constexpr int64_t kHuge = int64_t{1} << 62;
    if (!(std::abs(index) < kHuge)) return index > 0 ? kHuge : index < 0 ? -kHuge : 0;
  }
  return static_cast<int64_t>(index);
}

// A `kBytes` of 0 stands for any size.
template <int kBytes>
void CopySlices(const std::byte* table, const int64_t* positions, int64_t count, int64_t bytes,
                std::byte* to) {
  if constexpr (kBytes > 0) bytes = kBytes;
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * bytes, table + positions[i] * bytes, bytes);
  }
}

auto CopyLoopFor(int64_t bytes) {
  if (bytes == 1) return CopySlices<1>;
  if (bytes == 2) return CopySlices<2>;
  if (bytes == 4) return CopySlices<4>;
  if (bytes == 8) return CopySlices<8>;
  if (bytes == 16) return CopySlices<16>;
  return CopySlices<0>;
}

template <class Index>
class GatherPlan final : public Plan {
 public:
  GatherPlan(const Gather& gather, Bounds bounds, int threads)
      : gather_(gather),
        bounds_(bounds),
        copy_(CopyLoopFor(gather.slice_bytes)),
        threads_(threads) {
    scratch_bytes = gather.count * sizeof(int64_t);
    releases_gil = gather.outer * gather.count * (1 + gather.slice_bytes / 64) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* positions = reinterpret_cast<int64_t*>(context.scratch);
    Resolve(static_cast<const Index*>(inputs[1]), positions);
    const int64_t count = gather_.count, bytes = gather_.slice_bytes;
    ParallelRanges(gather_.outer * count, threads_, [&](int64_t at, int64_t end, int) {
      const auto* table = static_cast<const std::byte*>(inputs[0]);
      table += at / count * gather_.extent * bytes;
      for (int64_t first = at % count; at < end; first = 0, table += gather_.extent * bytes) {
        const int64_t taken = std::min(count - first, end - at);
        copy_(table, positions + first, taken, bytes,
              static_cast<std::byte*>(outputs[0]) + at * bytes);
        at += taken;
      }
    });
  }

 private:
  // Each index is read once, so what another thread writes there cannot escape the check.
  void Resolve(const Index* indices, int64_t* positions) const {
    const int64_t extent = gather_.extent;
    const Bounds bounds = bounds_;
    std::atomic<bool> is_refused = false;
    const int threads = ThreadsFor(gather_.count, kLongRun / 4, threads_);
    ParallelRanges(gather_.count, threads, [&, extent, bounds](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        int64_t index = ToInteger(indices[i]);
        if (index < 0 || index >= extent) [[unlikely]] {
          if (bounds == Bounds::kClip) {
            index = index < 0 ? 0 : extent - 1;
          } else if (bounds == Bounds::kWrap || (index < 0 && index >= -extent)) {
            index = (index % extent + extent) % extent;
          } else {
            is_refused.store(true, std::memory_order_relaxed);
          }
        }
        positions[i] = index;
      }
    });
    if (is_refused) {
      const int64_t refused =
          *std::find_if(positions, positions + gather_.count,
                        [&](int64_t index) { return index < 0 || index >= extent; });
      throw Error(ErrorKind::kIndex, "index " + std::to_string(refused) +
                                         " is out of range for an axis of extent " +
                                         std::to_string(extent));
    }
  }

  Gather gather_;
  Bounds bounds_;
  decltype(&CopySlices<0>) copy_;
  int threads_;
};

}  // namespace

Ref<Plan> MakeGatherPlan(const Gather& gather, Bounds bounds, DType index_dtype, int threads) {
  if (index_dtype == DType::kFloat32) return Make<GatherPlan<float>>(gather, bounds, threads);
  if (index_dtype == DType::kFloat64) return Make<GatherPlan<double>>(gather, bounds, threads);
  if (index_dtype == DType::kInt32) return Make<GatherPlan<int32_t>>(gather, bounds, threads);
  if (index_dtype == DType::kInt64) return Make<GatherPlan<int64_t>>(gather, bounds, threads);
  throw Error(ErrorKind::kType, std::string("no gather by indices of ") + NameOf(index_dtype));
}

}  // namespace mxlite::loops

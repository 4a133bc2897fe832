// Reads or writes the places that indices name, after bringing every index within bounds.
#include "native/movement/gather.h"

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <vector>

#include "mxlite/error.h"
#include "mxlite/parallel.h"
#include "native/numbers.h"

namespace mxlite::native {
namespace {

// Resolving this many indices and copying a float for each takes about 20 microseconds, and so does
// copying this many cache lines (one thread, Zen 3).
constexpr int64_t kLongRun = 1 << 13;

// As mxlite._ops.scalars.as_indices: truncates, and saturates at 2^62.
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

// A kernel whose last input is `count` indices into an axis. Its scratch holds their positions.
class IndexedKernel : public Kernel {
 protected:
  IndexedKernel(int64_t count, int64_t extent, const Indexing& indexing)
      : threads_(indexing.threads),
        count_(count),
        axes_(indexing.axes.empty() ? Dims{extent} : indexing.axes),
        bounds_(indexing.bounds),
        dtype_(indexing.dtype) {
    scratch_bytes = (axes_.size() > 1 ? 2 : 1) * count * sizeof(int64_t);
  }

  const int64_t* Positions(Inputs inputs, const Context& context) const {
    auto* positions = reinterpret_cast<int64_t*>(context.scratch);
    WithNumberType(dtype_, [&]<class Index>(Index) {
      const auto* indices = static_cast<const Index*>(inputs.back());
      const int64_t count = count_;
      Resolve(indices, axes_[0], positions);
      for (size_t axis = 1; axis < axes_.size(); ++axis) {
        const int64_t extent = axes_[axis];
        int64_t* along = positions + count;
        Resolve(indices + axis * count, extent, along);
        for (int64_t i = 0; i < count; ++i) positions[i] = positions[i] * extent + along[i];
      }
    });
    return positions;
  }

  int threads_;

 private:
  // Each index is read once, so what another thread writes there cannot escape the check.
  template <class Index>
  void Resolve(const Index* indices, int64_t extent, int64_t* positions) const {
    RefuseNanIndex(indices, count_);
    const Bounds bounds = bounds_;
    std::atomic<bool> is_refused = false;
    const int threads = ThreadsFor(count_, kLongRun / 4, threads_);
    ParallelRanges(count_, threads, [&, extent, bounds](int64_t begin, int64_t end, int) {
      for (int64_t i = begin; i < end; ++i) {
        int64_t index = ToInteger(indices[i]);
        if ((index < 0 || index >= extent) && bounds != Bounds::kKeep) [[unlikely]] {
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
      const int64_t refused = *std::find_if(positions, positions + count_, [&](int64_t index) {
        return index < 0 || index >= extent;
      });
      throw Error(ErrorKind::kIndex, "index " + std::to_string(refused) +
                                         " is out of range for an axis of extent " +
                                         std::to_string(extent));
    }
  }

  int64_t count_;
  Dims axes_;
  Bounds bounds_;
  DType dtype_;
};

class GatherKernel final : public IndexedKernel {
 public:
  GatherKernel(const Gather& gather, const Indexing& indexing)
      : IndexedKernel(gather.count, gather.extent, indexing),
        gather_(gather),
        copy_(CopyLoopFor(gather.slice_bytes)) {
    releases_gil = gather.outer * gather.count * (1 + gather.slice_bytes / 64) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const int64_t* positions = Positions(inputs, context);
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
  Gather gather_;
  decltype(&CopySlices<0>) copy_;
};

// Each thread owns some slices of the tables, and adds to them in the order of the indices. So the
// sums do not depend on the number of threads. Slices that take many terms are summed in float64.
class GatherBackwardKernel final : public IndexedKernel {
 public:
  GatherBackwardKernel(const Gather& gather, const Indexing& indexing)
      : IndexedKernel(gather.count, gather.extent, indexing), gather_(gather) {
    const int64_t slices = gather.outer * (gather.count + gather.extent);
    releases_gil = slices * (1 + gather.slice_bytes / 64) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const int64_t* positions = Positions(inputs, context);
    const int64_t count = gather_.count, extent = gather_.extent;
    const int64_t width = gather_.slice_bytes / sizeof(float);
    auto* tables = static_cast<float*>(outputs[0]);
    const std::vector<int64_t> busy = BusyPositions(positions);
    const auto place_among_busy = [&](int64_t position) {
      return std::ranges::lower_bound(busy, position) - busy.begin();
    };
    std::vector<double> long_sums(gather_.outer * busy.size() * width);
    ParallelRanges(gather_.outer * extent, threads_, [&](int64_t begin, int64_t end, int) {
      std::fill(tables + begin * width, tables + end * width, 0.0f);
      for (int64_t table = begin / extent; table * extent < end; ++table) {
        const float* from = static_cast<const float*>(inputs[0]) + table * count * width;
        double* sums = long_sums.data() + table * busy.size() * width;
        for (int64_t i = 0; i < count; ++i, from += width) {
          const int64_t slice = table * extent + positions[i];
          if (slice < begin || slice >= end) continue;
          const int64_t place = place_among_busy(positions[i]);
          if (place < std::ssize(busy) && busy[place] == positions[i]) {
            AddRow(from, width, sums + place * width);
          } else {
            AddRow(from, width, tables + slice * width);
          }
        }
        for (int64_t place = 0; place < std::ssize(busy); ++place) {
          const int64_t slice = table * extent + busy[place];
          if (slice < begin || slice >= end) continue;
          std::copy_n(sums + place * width, width, tables + slice * width);
        }
      }
    });
  }

 private:
  // So many equal terms drift by 1e-5 in float32.
  static constexpr int64_t kLongestChain = 1024;

  template <class Total>
  static void AddRow(const float* from, int64_t width, Total* to) {
    for (int64_t column = 0; column < width; ++column) to[column] += from[column];
  }

  // Those that occur more than kLongestChain times, in rising order.
  std::vector<int64_t> BusyPositions(const int64_t* positions) const {
    std::vector<int64_t> busy;
    if (gather_.count <= kLongestChain) return busy;
    std::vector<uint16_t> uses(gather_.extent);
    for (int64_t i = 0; i < gather_.count; ++i) {
      uint16_t& seen = uses[positions[i]];
      if (seen == kLongestChain) busy.push_back(positions[i]);
      seen += seen <= kLongestChain;
    }
    std::ranges::sort(busy);
    return busy;
  }

  Gather gather_;
};

class PickKernel final : public IndexedKernel {
 public:
  PickKernel(AroundAxis shape, bool is_backward, const Indexing& indexing)
      : IndexedKernel(shape.outer * shape.inner, shape.extent, indexing),
        shape_(shape),
        is_backward_(is_backward) {
    releases_gil = shape.outer * shape.inner * (1 + is_backward * shape.extent / 16) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const int64_t* positions = Positions(inputs, context);
    const auto* from = static_cast<const float*>(inputs[0]);
    auto* to = static_cast<float*>(outputs[0]);
    const int64_t inner = shape_.inner, block = shape_.extent * inner;
    ParallelRanges(shape_.outer, threads_, [&](int64_t begin, int64_t end, int) {
      if (is_backward_) std::fill(to + begin * block, to + end * block, 0.0f);
      for (int64_t outer = begin; outer < end; ++outer) {
        for (int64_t column = 0; column < inner; ++column) {
          const int64_t line = outer * inner + column;
          const int64_t chosen = outer * block + positions[line] * inner + column;
          to[is_backward_ ? chosen : line] = from[is_backward_ ? line : chosen];
        }
      }
    });
  }

 private:
  AroundAxis shape_;
  bool is_backward_;
};

template <class T>
class OneHotKernel final : public IndexedKernel {
 public:
  OneHotKernel(int64_t count, int64_t depth, DType dtype, const Indexing& indexing)
      : IndexedKernel(count, depth, indexing), rows_(count), depth_(depth), out_dtype_(dtype) {
    releases_gil = count * (1 + depth * sizeof(T) / 64) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const T on = Fitted(context.arguments[0]), off = Fitted(context.arguments[1]);
    const int64_t* positions = Positions(inputs, context);
    auto* to = static_cast<T*>(outputs[0]);
    // Rows are filled a few at a time, and are still in the cache when they are marked.
    const int64_t depth = depth_, step = 1 + 2048 / depth;
    ParallelRanges(rows_, threads_, [=](int64_t row, int64_t end, int) {
      while (row < end) {
        const int64_t stop = std::min(row + step, end);
        if (off == 0 && !std::signbit(off)) {
          std::memset(to + row * depth, 0, (stop - row) * depth * sizeof(T));
        } else {
          std::fill(to + row * depth, to + stop * depth, off);
        }
        for (; row < stop; ++row) {
          if (positions[row] >= 0 && positions[row] < depth) to[row * depth + positions[row]] = on;
        }
      }
    });
  }

 private:
  T Fitted(const Scalar& value) const {
    if constexpr (std::is_integral_v<T>) {
      const bool is_exact = value.is_integer || (value.real >= -0x1p63 && value.real < 0x1p63);
      if (!is_exact || value.As<T>() != value.integer) {
        char text[32];
        std::snprintf(text, sizeof text, "%.15g", value.real);
        throw Error(ErrorKind::kValue, std::string("on_value or off_value reaches ") + text +
                                           ", which " + NameOf(out_dtype_) + " cannot hold");
      }
    }
    return value.As<T>();
  }

  int64_t rows_, depth_;
  DType out_dtype_;
};

}  // namespace

Ref<Kernel> MakeGatherKernel(const Gather& gather, bool is_backward, const Indexing& indexing) {
  if (is_backward) return Make<GatherBackwardKernel>(gather, indexing);
  return Make<GatherKernel>(gather, indexing);
}

Ref<Kernel> MakePickKernel(AroundAxis shape, bool is_backward, const Indexing& indexing) {
  return Make<PickKernel>(shape, is_backward, indexing);
}

Ref<Kernel> MakeOneHotKernel(int64_t count, int64_t depth, DType dtype, DType index_dtype,
                             int threads) {
  return WithNumberType(dtype, [&]<class T>(T) -> Ref<Kernel> {
    return Make<OneHotKernel<T>>(count, depth, dtype,
                                 Indexing{Bounds::kKeep, index_dtype, threads});
  });
}

}  // namespace mxlite::native

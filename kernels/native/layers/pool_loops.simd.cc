// Pooling, with vectors across the channels or, for dense data, along the rows.
#include "native/layers/pool_loops.h"

#include <cfenv>

#include "native/math.h"

namespace mxlite::native {
namespace {

struct Maximum {
  static constexpr float kIdentity = -__builtin_inff();
  MXLITE_INLINE static Floats Combine(Floats total, Floats x) { return Max(total, x); }
  MXLITE_INLINE static Floats Finish(Floats total, Floats) { return total; }
};

struct Total {
  static constexpr float kIdentity = 0;
  MXLITE_INLINE static Floats Combine(Floats total, Floats x) { return total + x; }
  MXLITE_INLINE static Floats Finish(Floats total, Floats divisor) { return total / divisor; }
};

// The data that one window covers along one axis, and that axis's factor in the divisor.
struct Window {
  int64_t first, count, divisor;
};

MXLITE_INLINE Window WindowAt(const PoolAxis& axis, int64_t output, Pool pool) {
  const int64_t start = output * axis.stride - axis.padding, stop = start + axis.kernel;
  const int64_t first = start > 0 ? start : 0;
  const int64_t count = (stop < axis.extent ? stop : axis.extent) - first;
  const int64_t padded_end = axis.extent + axis.padding;
  const int64_t padded = (stop < padded_end ? stop : padded_end) - start;
  return {first, count,
          pool == Pool::kAverageWithPadding ? padded
          : pool == Pool::kAverage          ? count
                                            : 1};
}

// A grid of places in memory: how many there are along each axis, and how far apart.
struct Box {
  int64_t counts[3], strides[3];
};

MXLITE_INLINE void ForEachPlace(const Box& box, auto* x, const auto& visit) {
  for (int64_t d = 0; d < box.counts[0]; ++d) {
    for (int64_t h = 0; h < box.counts[1]; ++h) {
      auto* row = x + d * box.strides[0] + h * box.strides[1];
      for (int64_t w = 0; w < box.counts[2]; ++w) visit(row + w * box.strides[2]);
    }
  }
}

template <class Op, int kVectors>
MXLITE_INLINE void FoldVectors(const Box& box, const float* x, float* to, const auto& finish) {
  Floats totals[kVectors];
  for (Floats& total : totals) total = Splat(Op::kIdentity);
  ForEachPlace(box, x, [&](const float* place) {
    for (int i = 0; i < kVectors; ++i) totals[i] = Op::Combine(totals[i], Load(place + i * kLanes));
  });
  for (int i = 0; i < kVectors; ++i) Store(to + i * kLanes, finish(totals[i]));
}

// Folds the `size` floats at each place of the box, lane by lane.
template <class Op>
MXLITE_INLINE void FoldBox(const Box& box, const float* x, float* to, int64_t size,
                           const auto& finish) {
  if (size < kLanes) {
    Floats total = Splat(Op::kIdentity);
    ForEachPlace(box, x,
                 [&](const float* place) { total = Op::Combine(total, LoadFirst(place, size)); });
    return StoreFirst(to, finish(total), size);
  }
  int64_t done = 0;
  for (; done + 8 * kLanes <= size; done += 8 * kLanes) {
    FoldVectors<Op, 8>(box, x + done, to + done, finish);
  }
  for (; done + 2 * kLanes <= size; done += 2 * kLanes) {
    FoldVectors<Op, 2>(box, x + done, to + done, finish);
  }
  for (; done < size; done += kLanes) {
    const int64_t start = done + kLanes <= size ? done : size - kLanes;
    FoldVectors<Op, 1>(box, x + start, to + start, finish);
  }
}

// Calls `body(x, y, box, divisor)` for each output row. The box covers the rows that it reads.
MXLITE_INLINE void ForEachRow(const Pooling& pooling, int64_t begin, int64_t end, const float* from,
                              float* to, const auto& body) {
  const auto [pool, outer, channels, depth, height, width] = pooling;
  const int64_t row_size = width.extent * channels, plane_size = height.extent * row_size;
  int64_t h = begin % height.outputs, d = begin / height.outputs % depth.outputs;
  from += begin / height.outputs / depth.outputs * depth.extent * plane_size;
  for (int64_t row = begin; row < end; ++row) {
    const Window planes = WindowAt(depth, d, pool), rows = WindowAt(height, h, pool);
    body(from + planes.first * plane_size + rows.first * row_size,
         to + row * width.outputs * channels,
         Box{{planes.count, rows.count, 1}, {plane_size, row_size, channels}},
         planes.divisor * rows.divisor);
    if (++h < height.outputs) continue;
    h = 0;
    if (++d == depth.outputs) d = 0, from += depth.extent * plane_size;
  }
}

template <class Op>
void PoolChannels(const Pooling pooling, int64_t begin, int64_t end, const float* from, float* to) {
  const int64_t channels = pooling.channels;
  ForEachRow(pooling, begin, end, from, to, [&](const float* x, float* y, Box box, int64_t rows) {
    for (int64_t w = 0; w < pooling.width.outputs; ++w) {
      const Window columns = WindowAt(pooling.width, w, pooling.pool);
      const Floats divisor = Splat(rows * columns.divisor);
      box.counts[2] = columns.count;
      FoldBox<Op>(box, x + columns.first * channels, y + w * channels, channels,
                  [&](Floats total) { return Op::Finish(total, divisor); });
    }
  });
}

constexpr int EvenLane(int lane) { return 2 * lane; }

// The values at `x`, `x + stride` and so on, of which `count` matter. A `kStride` of 0 is any.
template <int kStride>
MXLITE_INLINE Floats LoadEvery(const float* x, int64_t stride, int64_t count) {
  if constexpr (kStride == 1) {
    return Load(x);
  } else if constexpr (kStride == 2) {
    return Shuffle<EvenLane>(Load(x), Load(x + kLanes));
  } else {
    Floats values;
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = x[(lane < count ? lane : 0) * stride];
    return values;
  }
}

// Room for a row with its padding, and for what the last vector of outputs reads beyond it.
int64_t PaddedRowFloats(const PoolAxis& width) {
  const int64_t reach = (width.outputs - 1) * width.stride + width.kernel;
  const int64_t data = width.padding + width.extent;
  return (reach > data ? reach : data) + 2 * kLanes;
}

int64_t SpareFloats(const Pooling& pooling) {
  if (pooling.channels > 1) return 0;
  return PaddedRowFloats(pooling.width) + pooling.width.outputs + kLanes;
}

template <class Op>
[[gnu::noinline]] void FoldRows(const Box& box, const float* x, float* to, int64_t size) {
  const Box rows{{box.counts[0], box.counts[1], 1}, {box.strides[0], box.strides[1], 0}};
  FoldBox<Op>(rows, x, to, size, [](Floats total) { return total; });
}

// Folds the window's rows into one padded row, and then slides along that.
template <class Op, int kStride>
void PoolPlanes(const Pooling pooling, int64_t begin, int64_t end, const float* from, float* to,
                float* spare) {
  const PoolAxis width = pooling.width;
  const int64_t padded_floats = PaddedRowFloats(width), outputs = width.outputs;
  float *padded = spare, *divisors = spare + padded_floats;
  for (int64_t i = 0; i < padded_floats; ++i) padded[i] = Op::kIdentity;
  for (int64_t w = 0; w < outputs + kLanes; ++w) {
    divisors[w] = w < outputs ? WindowAt(width, w, pooling.pool).divisor : 1;
  }
  const int64_t last = outputs > kLanes ? outputs - kLanes : 0;
  const float* share_end = to + end * outputs;
  ForEachRow(pooling, begin, end, from, to, [&](const float* x, float* y, Box box, int64_t rows) {
    FoldRows<Op>(box, x, padded + width.padding, width.extent);
    for (int64_t done = 0; done < outputs; done += kLanes) {
      // The last vector overlaps the one before it.
      const int64_t w = done < last ? done : last;
      const float* window = padded + w * width.stride;
      Floats total = LoadEvery<kStride>(window, width.stride, outputs);
      for (int64_t k = 1; k < width.kernel; ++k) {
        total = Op::Combine(total, LoadEvery<kStride>(window + k, width.stride, outputs));
      }
      total = Op::Finish(total, Load(divisors + w) * static_cast<float>(rows));
      // A short row may spill into those that this thread writes next.
      if (share_end - y < kLanes) return StoreFirst(y, total, outputs);
      Store(y + w, total);
    }
  });
}

template <class Op>
[[gnu::noinline]] void PoolWith(const Pooling& pooling, int64_t begin, int64_t end,
                                const float* from, float* to, float* spare) {
  if (pooling.channels > 1) return PoolChannels<Op>(pooling, begin, end, from, to);
  if (pooling.width.stride == 1) return PoolPlanes<Op, 1>(pooling, begin, end, from, to, spare);
  if (pooling.width.stride == 2) return PoolPlanes<Op, 2>(pooling, begin, end, from, to, spare);
  PoolPlanes<Op, 0>(pooling, begin, end, from, to, spare);
}

// A plain loop in double precision, for the rare sums that leave the range of float32.
[[gnu::cold]] void AddUpWidely(const Pooling& pooling, int64_t begin, int64_t end,
                               const float* from, float* to) {
  const int64_t channels = pooling.channels;
  ForEachRow(pooling, begin, end, from, to, [&](const float* x, float* y, Box box, int64_t rows) {
    for (int64_t at = 0; at < pooling.width.outputs * channels; ++at) {
      const Window columns = WindowAt(pooling.width, at / channels, pooling.pool);
      box.counts[2] = columns.count;
      double total = 0;
      ForEachPlace(box, x + columns.first * channels + at % channels,
                   [&](const float* place) { total += *place; });
      y[at] = static_cast<float>(total / (rows * columns.divisor));
    }
  });
}

void PoolRows(const Pooling& pooling, int64_t begin, int64_t end, const float* from, float* to,
              float* spare) {
  if (pooling.pool == Pool::kMax) return PoolWith<Maximum>(pooling, begin, end, from, to, spare);
  if (std::fetestexcept(FE_OVERFLOW)) std::feclearexcept(FE_OVERFLOW);  // Clearing is the slower.
  PoolWith<Total>(pooling, begin, end, from, to, spare);
  if (std::fetestexcept(FE_OVERFLOW)) AddUpWidely(pooling, begin, end, from, to);
}

// Adds one vector of a window's gradient to the places of `box`.
MXLITE_INLINE void SpreadVector(const Box& box, Floats gradient, const float* x, float* to,
                                const auto& load, const auto& store) {
  if (!x) return ForEachPlace(box, to, [&](float* place) { store(place, load(place) + gradient); });
  Floats peak = Splat(Maximum::kIdentity);
  ForEachPlace(box, x, [&](const float* place) { peak = Maximum::Combine(peak, load(place)); });
  ForEachPlace(box, to, [&](float* place) {
    const Floats value = load(x + (place - to));
    const auto wins = (value == peak) | (value != value);
    store(place, load(place) + (wins ? gradient : Floats{}));
    gradient = wins ? Floats{} : gradient;
  });
}

void SpreadWindow(const Box& box, float divisor, const float* gradient, const float* x, float* to,
                  int64_t channels) {
  const auto spread = [&](int64_t at, const auto& load, const auto& store) {
    const Floats share = divisor == 1 ? load(gradient + at) : load(gradient + at) / divisor;
    SpreadVector(box, share, x ? x + at : nullptr, to + at, load, store);
  };
  const int64_t rest = channels % kLanes;
  for (int64_t at = 0; at < channels - rest; at += kLanes) {
    spread(
        at, [](const float* from) { return Load(from); },
        [](float* place, Floats values) { Store(place, values); });
  }
  if (rest == 0) return;
  spread(
      channels - rest, [=](const float* from) { return LoadFirst(from, rest); },
      [=](float* place, Floats values) { StoreFirst(place, values, rest); });
}

void Spread(const Pooling& pooling, int64_t count, const float* gradient, const float* data,
            float* to) {
  const auto [pool, outer, channels, depth, height, width] = pooling;
  const int64_t row_size = width.extent * channels, plane_size = height.extent * row_size;
  const int64_t size = depth.extent * plane_size;
  const int64_t run = count == channels ? size : count, step = count == channels ? size : channels;
  for (int64_t at = 0; at < size; at += step) std::memset(to + at, 0, run * sizeof(float));
  for (int64_t d = 0; d < depth.outputs; ++d) {
    for (int64_t h = 0; h < height.outputs; ++h) {
      const Window planes = WindowAt(depth, d, pool), rows = WindowAt(height, h, pool);
      for (int64_t w = 0; w < width.outputs; ++w, gradient += channels) {
        const Window columns = WindowAt(width, w, pool);
        if (planes.count <= 0 || rows.count <= 0 || columns.count <= 0) continue;
        const Box box{{planes.count, rows.count, columns.count}, {plane_size, row_size, channels}};
        const int64_t corner =
            planes.first * plane_size + rows.first * row_size + columns.first * channels;
        SpreadWindow(box, planes.divisor * rows.divisor * columns.divisor, gradient,
                     data ? data + corner : nullptr, to + corner, count);
      }
    }
  }
}

}  // namespace

template <>
const PoolLoops& TableFor<PoolLoops, kIsa>() {
  static constexpr PoolLoops kLoops{SpareFloats, PoolRows, Spread};
  return kLoops;
}

}  // namespace mxlite::native

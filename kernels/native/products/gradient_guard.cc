// Surveys both operands of a filter's gradient, in one pass over each.
#include "native/products/gradient_guard.h"

#include <cmath>

#include "mxlite/parallel.h"

namespace mxlite::native {

GradientGuard::GradientGuard(const ConvolutionShape& shape, int threads)
    : shape_(shape),
      rows_(Cut(1)),
      columns_(Cut(2)),
      threads_(threads),
      own_size_(RoundUp(kCells * shape.channels, 16)) {}

GradientGuard::Bands GradientGuard::Cut(int axis) const {
  const int64_t first = -shape_.padding[axis], reach = shape_.output[axis];
  std::array edges{first,         first + 1,         first + 2,
                   first + reach, first + reach + 1, first + reach + 2};
  std::ranges::sort(edges);
  const auto within = [&](int64_t edge) {
    return std::clamp<int64_t>(edge, 0, shape_.input[axis]);
  };
  Bands bands;
  for (int band = 0; band < kBands; ++band) {
    bands[band].pixels = {within(edges[band]), within(edges[band + 1])};
    for (int tap = 0; tap < 3; ++tap) {
      bands[band].meets[tap] = first + tap <= edges[band] && edges[band + 1] <= first + tap + reach;
    }
  }
  return bands;
}

bool GradientGuard::Admits(const float* gradient, const float* image, float* scratch) const {
  if (!IsOrdinary(gradient)) return false;
  SquareCells(image, scratch);
  for (int64_t channel = 0; channel < shape_.channels; ++channel) {
    if (!IsChannelEven(scratch + channel)) return false;
  }
  return true;
}

// Outliers count too, since the image may hide them behind zeros: in a deconvolution's gradient the
// two swap roles. It goes by stretches that fit in the cache.
bool GradientGuard::IsOrdinary(const float* gradient) const {
  constexpr int64_t kStretch = 256;
  const int64_t stretches = DivideUp(shape_.pixels(), kStretch), filters = shape_.filters;
  std::atomic<bool> is_ordinary = true;
  ParallelTasks(stretches, ThreadsFor(stretches, 1, threads_), [&](int64_t stretch, int) {
    const SubnormalsAsZero mode;
    const Range pixels = Range{0, shape_.pixels()}.Part(stretch, stretches);
    const float* values = gradient + pixels.begin * filters;
    for (const auto survey : {loops_.looks_designed, loops_.has_outliers}) {
      if (is_ordinary && survey(values, pixels.size(), filters, filters)) is_ordinary = false;
    }
  });
  return is_ordinary;
}

// Leaves the squared norms at the start of `scratch`, by cell and then by channel.
void GradientGuard::SquareCells(const float* image, float* scratch) const {
  const int64_t channels = shape_.channels, height = shape_.input[1];
  std::fill_n(scratch, threads_ * own_size_, 0.0f);
  ParallelRanges(shape_.batch * height, threads_, [&](int64_t begin, int64_t end, int thread) {
    const SubnormalsAsZero mode;
    for (int64_t line = begin; line < end; ++line) {
      const auto band = std::ranges::find_if(
          rows_, [&](const Band& rows) { return line % height < rows.pixels.end; });
      float* cell = scratch + thread * own_size_ + (band - rows_.begin()) * kBands * channels;
      for (const auto& [pixels, meets] : columns_) {
        const float* first = image + (line * shape_.input[2] + pixels.begin) * channels;
        if (pixels.size()) loops_.square_channels(cell, first, pixels.size(), channels);
        cell += channels;
      }
    }
  });
  for (int thread = 1; thread < threads_; ++thread) {
    for (int64_t at = 0; at < own_size_; ++at) scratch[at] += scratch[thread * own_size_ + at];
  }
}

bool GradientGuard::IsChannelEven(const float* cells) const {
  float whole = 0, windows[3][3] = {};
  for (const Band& rows : rows_) {
    float line[3] = {};
    for (const Band& columns : columns_) {
      whole += *cells;
      for (int x = 0; x < 3; ++x) line[x] += columns.meets[x] ? *cells : 0;
      cells += shape_.channels;
    }
    for (int y = 0; y < 3; ++y) {
      for (int x = 0; x < 3 && rows.meets[y]; ++x) windows[y][x] += line[x];
    }
  }
  float faintest = INFINITY;
  for (const auto& line : windows) faintest = std::min(faintest, std::ranges::min(line));
  return IsEvenlyLit(whole, faintest);
}

}  // namespace mxlite::native

// The rule of winograd_guard.h for a filter's gradient. There the output's gradient plays the
// filter, and a tap's window is all of one channel that the tap meets, over the whole batch.
#pragma once

#include "native/products/kernels.h"
#include "native/products/winograd_guard.h"

namespace mxlite::native {

class GradientGuard {
 public:
  GradientGuard(const ConvolutionShape& shape, int threads);

  int64_t scratch_bytes() const { return threads_ * own_size_ * sizeof(float); }
  bool Admits(const float* gradient, const float* image, float* scratch) const;

 private:
  // The edges of the three taps' reach cut an axis of the image into bands.
  static constexpr int kBands = 5, kCells = kBands * kBands;
  struct Band {
    Range pixels;
    std::array<bool, 3> meets;  // For each tap.
  };
  using Bands = std::array<Band, kBands>;

  Bands Cut(int axis) const;
  bool IsOrdinary(const float* gradient) const;
  void SquareCells(const float* image, float* scratch) const;
  bool IsChannelEven(const float* cells) const;

  const GuardLoops& loops_ = ActiveTable<GuardLoops>();
  ConvolutionShape shape_;
  Bands rows_, columns_;
  int threads_;
  int64_t own_size_;
};

}  // namespace mxlite::native

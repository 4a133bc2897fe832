// Winograd's F(2x2, 3x3) on codes, for the microkernels that multiply pairs of int16.
//
// Those have only twice float32's speed, which its own Winograd kernels beat. With the filters'
// transform doubled along each axis, all values are integers. So the sums are the direct ones,
// exactly, and need no guard.
#pragma once

#include "native/products/filters.h"
#include "native/products/product.h"

namespace mxlite::native {

// Stands in for the Product of an ungrouped 2-D 3x3 layer without stride or dilation. Four times a
// sum must fit in int32, which limits it to 1,800 channels.
class IntegerWinograd {
 public:
  IntegerWinograd(const ConvolutionShape& shape, int threads);

  int threads() const { return threads_; }
  bool is_long() const { return true; }
  int64_t scratch_floats() const { return threads_ * own_size_; }
  // Where a side is odd, it reads a line and a pixel past the staged image, and discards what they
  // give.
  void Run(const Product::Arrays& arrays) const;

 private:
  struct Task {
    Range tiles, filters;
    float* scratch;
    int thread;
  };
  // Of a tile's first output.
  struct Place {
    int64_t sample, y, x;
  };

  Place PlaceOf(int64_t tile) const;
  void Multiply(const float* weights, const Task& task) const;
  void Deliver(const Product::Arrays& arrays, const Task& task) const;

  const CodeLoops& loops_ = ActiveTable<CodeLoops>();
  const Microkernel& microkernel_ = FindMicrokernel(Precision::kInt8);
  ConvolutionShape shape_;
  int64_t depth_;  // In words.
  int64_t across_, down_, tiles_, tile_blocks_, filter_blocks_, filter_parts_;
  int threads_;
  // Each thread's scratch holds the 16 planes of its inputs, those of its sums, and two lines of
  // output.
  int64_t input_stride_, sums_, lines_, own_size_;
};

class IntegerWinogradPacking final : public FilterPacking {
 public:
  IntegerWinogradPacking(const ConvolutionShape& shape, int threads, const Encoding& encoding)
      : FilterPacking(shape, threads, encoding) {}

 private:
  int64_t words() const override;
  void Write(const Panel& panel, float* packed) const override;

  const Microkernel& microkernel_ = FindMicrokernel(Precision::kInt8);
};

}  // namespace mxlite::native

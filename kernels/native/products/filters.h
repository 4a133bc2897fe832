// The kernels that pack a convolution's weights.
#pragma once

#include "mxlite/packing_kernel.h"
#include "native/products/code_loops.h"
#include "native/products/kernels.h"

namespace mxlite::native {

// int8 weights begin with two vectors, which have the scale and the sum of each filter's codes.
class FilterScales {
 public:
  FilterScales(int64_t filters, Precision precision)
      : stride_(precision == Precision::kInt8 ? RoundUp(filters, 16) + 16 : 0) {}

  int64_t words() const { return 2 * stride_; }
  int64_t first_sum() const { return stride_; }

 private:
  int64_t stride_;
};

// Reads the dense weights a panel of filters at a time, in parallel, and leaves it to a subclass to
// write that panel's share of the packed form.
class FilterPacking : public PackingKernel {
 public:
  void Run(Inputs inputs, Outputs outputs, const Context& context) const final;
  bool is_lossless() const final { return !is_transposed_ && !encoding_.matrix && keeps_bits(); }
  void Unpack(const std::byte* packed, std::byte* dense) const noexcept final;
  int64_t bytes() const { return (scales_.words() + words()) * int64_t{sizeof(float)}; }

 protected:
  FilterPacking(const ConvolutionShape& shape, int threads, const Encoding& encoding = {});

  // One group's filters from `first_filter` on, as floats in the order channel, tap, filter.
  struct Panel {
    const float* values;
    int64_t group, first_filter, count;
    int64_t width;  // `count`, and zeros up to a whole vector.
  };

  // After the scales, if there are any.
  virtual int64_t words() const = 0;
  virtual void Write(const Panel& panel, float* packed) const = 0;
  // If so, `PlaceOf` says where it writes the vector of filters from `first_filter + lane` on.
  virtual bool keeps_bits() const { return false; }
  virtual int64_t PlaceOf(const Panel&, int64_t /*lane*/, int64_t /*channel*/,
                          int64_t /*tap*/) const {
    return 0;
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  const Packer packer_;
  const int64_t channels_, taps_;           // In each filter.
  const int64_t filters_, padded_filters_;  // In each group.
  const int64_t groups_, panels_;           // The panels of each group.

 private:
  void ReadTransposed(float* values, const float* weights, int64_t count) const;
  void Round(float* values, const Panel& panel, float* scales) const;

  const CodeLoops& codes_ = ActiveTable<CodeLoops>();
  Encoding encoding_;
  FilterScales scales_;
  bool is_transposed_;
  int threads_;
};

// Orders each panel's rows by tap and then by channel, as a window's values lie.
class DirectPacking final : public FilterPacking {
 public:
  DirectPacking(const ConvolutionShape& shape, int threads, const Encoding& encoding = {})
      : FilterPacking(shape, threads, encoding),
        microkernel_(FindMicrokernel(encoding.precision)),
        depth_(DivideUp(channels_, microkernel_.per_word) * taps_) {}

  int64_t group_words() const { return padded_filters_ * depth_; }

 private:
  int64_t words() const override { return groups_ * group_words(); }
  void Write(const Panel& panel, float* packed) const override;
  bool keeps_bits() const override { return microkernel_.precision == Precision::kFloat32; }
  int64_t PlaceOf(const Panel& panel, int64_t lane, int64_t channel, int64_t tap) const override;

  const Microkernel& microkernel_;
  int64_t depth_;  // In words.
};

// Lays a depthwise layer's filters side by side, a row of floats for each tap of each channel.
class DepthwisePacking final : public FilterPacking {
 public:
  DepthwisePacking(const ConvolutionShape& shape, int threads, const Encoding& encoding = {});

 private:
  int64_t words() const override { return channels_ * taps_ * padded_filters_; }
  void Write(const Panel& panel, float* packed) const override;
};

}  // namespace mxlite::native

// The kernels that pack a convolution's weights.
#pragma once

#include "mxlite/packing_kernel.h"
#include "native/products/kernels.h"

namespace mxlite::native {

// Reads the dense weights a panel of filters at a time, in parallel, and leaves it to a subclass to
// write that panel's share of the packed form.
class FilterPacking : public PackingKernel {
 public:
  void Run(Inputs inputs, Outputs outputs, const Context& context) const final;
  bool is_lossless() const final { return !is_transposed_ && keeps_bits(); }
  void Unpack(const std::byte* packed, std::byte* dense) const noexcept final;

 protected:
  FilterPacking(const ConvolutionShape& shape, int threads);

  // One group's filters from `first_filter` on, as floats in the order channel, tap, filter.
  struct Panel {
    const float* values;
    int64_t group, first_filter, count;
    int64_t width;  // `count`, and zeros up to a whole vector.
  };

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

 private:
  void ReadTransposed(float* values, const float* weights, int64_t count) const;

  int64_t groups_, panels_;
  bool is_transposed_;
  int threads_;
};

// Orders each panel's rows by tap and then by channel, as a window's values lie.
class DirectPacking final : public FilterPacking {
 public:
  DirectPacking(const ConvolutionShape& shape, bool bfloat16, int threads)
      : FilterPacking(shape, threads), per_word_(bfloat16 ? 2 : 1) {}

  int64_t group_words() const { return padded_filters_ * channels_ * taps_ / per_word_; }

 private:
  void Write(const Panel& panel, float* packed) const override;
  bool keeps_bits() const override { return per_word_ == 1; }
  int64_t PlaceOf(const Panel& panel, int64_t lane, int64_t channel, int64_t tap) const override;

  int64_t per_word_;
};

}  // namespace mxlite::native

// A layer's image as a microkernel of bfloat16 or int8 reads it.
//
// For int8, floats are rounded to a grid that spans their own range: one for each row if a window
// is a single pixel, and otherwise one for each sample. So no result depends on its batch.
#pragma once

#include "native/products/code_loops.h"
#include "native/products/staging.h"

namespace mxlite::native {

class EncodedImage {
 public:
  EncodedImage(const ConvolutionShape& shape, Precision precision, Coding coding, int threads);

  ProductShape Windows() const { return staging_.Windows(); }
  int64_t scratch_floats() const { return scratch_floats_; }

  // Returns the words that `Windows` describes, and gives `codes` their grids. A window that holds
  // NaN or infinity gets a scale of NaN.
  const float* Encode(const void* image, const Scalar* arguments, float* scratch, int threads,
                      Codes& codes) const;

 private:
  // What one run works with.
  struct Arrays {
    const void* image;
    float* words;
    Grid *window_grids, *sample_grids;
    Extremes* extremes;
    int threads;
  };

  // Writes runs of the image, from its element `first` on.
  void Write(const Arrays& arrays, int64_t first, Runs runs, const Grid* grids,
             int64_t grid_step) const;
  void EncodeRows(const Arrays& arrays) const;
  void EncodeLines(const Arrays& arrays) const;
  void MeasureSamples(const Arrays& arrays) const;
  Grid SpareNonFinite(const float* sample, Grid* window_grids) const;

  const CodeLoops& loops_ = ActiveTable<CodeLoops>();
  const Microkernel& microkernel_;
  ConvolutionShape shape_;
  Coding coding_;
  bool measures_;     // Whether it finds grids.
  bool is_in_place_;  // Whether the image is in words already.
  bool by_rows_;      // Whether only the pixels that are windows are written, one after another.
  Staging staging_;
  Pieces pixels_;  // Where those lie in the image.
  int64_t parts_;  // In which each sample is measured.
  int64_t window_grids_, sample_grids_, extremes_, scratch_floats_;
};

}  // namespace mxlite::native

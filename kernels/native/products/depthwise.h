// A depthwise layer of channels-last images, for kernels that compute it a line at a time.
// Groups that fit in a vector run in the same way, as if each of their channels were another line.
#pragma once

#include "native/products/depthwise_loops.h"
#include "native/products/kernels.h"

namespace mxlite::native {

class Depthwise {
 public:
  Depthwise(const ConvolutionShape& shape, bool prefetches)
      : shape_(shape),
        group_size_(shape.channels / shape.groups),
        tap_stride_(Packer().Padded(shape.channels)),
        prefetches_(prefetches) {}

  int64_t work() const { return shape_.pixels() * shape_.channels * shape_.taps() * group_size_; }
  // For each thread.
  int64_t scratch_floats() const {
    return RoundUp(
        group_size_ * shape_.kernel[0] * shape_.kernel[1] * sizeof(WindowLine) / sizeof(float), 32);
  }

  struct Arrays {
    const float *weights, *residual;
    float* out;
    Epilogue epilogue;
  };

  // Lines count through the whole batch, and `locate(line)` points at one of the image's. The
  // output and the residual begin with `first_line`.
  void Convolve(const Arrays& arrays, int64_t line, const auto& locate, float* scratch,
                int64_t first_line = 0) const {
    auto* lines = reinterpret_cast<WindowLine*>(scratch);
    const int64_t origin = (line - first_line) * shape_.output[2] * shape_.channels;
    loops_.convolve({lines, FindLines(arrays.weights, line, locate, lines), shape_.channels,
                     group_size_, tap_stride_, shape_.input[2], shape_.output[2], shape_.kernel[2],
                     shape_.stride[2], shape_.dilation[2], shape_.padding[2], arrays.out + origin,
                     arrays.residual ? arrays.residual + origin : nullptr, arrays.epilogue,
                     prefetches_});
  }

 private:
  // Lists the lines of the image that an output line's window covers, and returns how many.
  int64_t FindLines(const float* weights, int64_t line, const auto& locate,
                    WindowLine* lines) const {
    const int64_t plane = line / shape_.output[1], sample = plane / shape_.output[0];
    const auto coordinate = [&](int axis, int64_t position, int64_t tap) {
      return position * shape_.stride[axis] - shape_.padding[axis] + tap * shape_.dilation[axis];
    };
    int64_t count = 0;
    for (int64_t i = 0; i < shape_.kernel[0]; ++i) {
      const int64_t z = coordinate(0, plane % shape_.output[0], i);
      for (int64_t j = 0; j < shape_.kernel[1]; ++j, weights += shape_.kernel[2] * tap_stride_) {
        const int64_t y = coordinate(1, line % shape_.output[1], j);
        if (z < 0 || z >= shape_.input[0] || y < 0 || y >= shape_.input[1]) continue;
        const float* pixels = locate((sample * shape_.input[0] + z) * shape_.input[1] + y);
        for (int32_t member = 0; member < group_size_; ++member)
          lines[count++] = {pixels, weights + member * shape_.taps() * tap_stride_, member};
      }
    }
    return count;
  }

  const DepthwiseLoops& loops_ = ActiveTable<DepthwiseLoops>();
  ConvolutionShape shape_;
  int32_t group_size_;
  int64_t tap_stride_;
  bool prefetches_;
};

}  // namespace mxlite::native

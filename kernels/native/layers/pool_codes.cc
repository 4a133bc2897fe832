// Max pooling of 8-bit codes. Rounding keeps their order, so they need not become floats for it.
#include <cstring>
#include <utility>

#include "mxlite/parallel.h"
#include "native/layers/pool.h"

namespace mxlite::native {
namespace {

// In values of all windows: about 20 microseconds.
constexpr int64_t kLongRun = 1 << 20;

template <class Code>
class CodePoolKernel final : public Kernel {
 public:
  CodePoolKernel(const Pooling& pooling, int threads)
      : pooling_(pooling),
        rows_(pooling.outer * pooling.depth.outputs * pooling.height.outputs),
        row_size_(pooling.width.extent * pooling.channels),
        threads_(ThreadsFor(rows_, 1, threads)) {
    scratch_bytes = threads_ * row_size_;
    releases_gil = rows_ * row_size_ * pooling.depth.kernel * pooling.height.kernel >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const PoolAxis &depth = pooling_.depth, &height = pooling_.height, &width = pooling_.width;
    const int64_t channels = pooling_.channels;
    ParallelRanges(rows_, threads_, [&](int64_t row, int64_t end, int thread) {
      Code* columns = reinterpret_cast<Code*>(context.scratch) + thread * row_size_;
      for (; row < end; ++row) {
        const int64_t plane = row / height.outputs, image = plane / depth.outputs;
        bool is_first = true;
        ForEachTap(depth, plane % depth.outputs, [&](int64_t z) {
          ForEachTap(height, row % height.outputs, [&](int64_t y) {
            const int64_t line = (image * depth.extent + z) * height.extent + y;
            Take(columns, static_cast<const Code*>(inputs[0]) + line * row_size_, row_size_,
                 is_first);
          });
        });
        Code* out = static_cast<Code*>(outputs[0]) + row * width.outputs * channels;
        for (int64_t pixel = 0; pixel < width.outputs; ++pixel, out += channels) {
          is_first = true;
          ForEachTap(width, pixel,
                     [&](int64_t x) { Take(out, columns + x * channels, channels, is_first); });
        }
      }
    });
  }

 private:
  static void ForEachTap(const PoolAxis& axis, int64_t output, const auto& visit) {
    const int64_t start = output * axis.stride - axis.padding;
    const int64_t end = std::min(start + axis.kernel, axis.extent);
    for (int64_t at = std::max<int64_t>(start, 0); at < end; ++at) visit(at);
  }

  static void Take(Code* __restrict peaks, const Code* codes, int64_t count, bool& is_first) {
    if (std::exchange(is_first, false)) {
      std::memcpy(peaks, codes, count);
    } else {
      for (int64_t at = 0; at < count; ++at) peaks[at] = std::max(peaks[at], codes[at]);
    }
  }

  Pooling pooling_;
  int64_t rows_, row_size_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeCodePoolKernel(const Pooling& pooling, bool is_signed, int threads) {
  if (is_signed) return Make<CodePoolKernel<int8_t>>(pooling, threads);
  return Make<CodePoolKernel<uint8_t>>(pooling, threads);
}

}  // namespace mxlite::native

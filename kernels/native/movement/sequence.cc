// Each step of a result is a copy of some step of the same sequence, or is filled with one value.
#include "native/movement/sequence.h"

#include <cmath>
#include <cstdio>

#include "mxlite/parallel.h"
#include "native/numbers.h"

namespace mxlite::native {
namespace {

// In steps plus whole cache lines, about 20 microseconds.
constexpr int64_t kLongRun = 1 << 13;

// Its scratch memory holds the lengths.
template <class T>
class SequenceKernel final : public Kernel {
 public:
  SequenceKernel(SequenceMove move, const Sequences& shape, DType length_dtype, int threads)
      : move_(move), shape_(shape), length_dtype_(length_dtype), threads_(threads) {
    scratch_bytes = shape.batch * sizeof(int64_t);
    releases_gil = StepsWritten() * shape.batch * (1 + shape.width * sizeof(T) / 64) >= kLongRun;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* lengths = reinterpret_cast<int64_t*>(context.scratch);
    WithNumberType(length_dtype_, [&]<class Length>(Length) {
      for (int64_t i = 0; i < shape_.batch; ++i) {
        lengths[i] =
            shape_.has_lengths ? Whole(static_cast<const Length*>(inputs[1])[i]) : shape_.steps;
      }
    });
    const auto copy = [&](T fill, auto source) {
      Copy(static_cast<const T*>(inputs[0]), lengths, fill, source, static_cast<T*>(outputs[0]));
    };
    switch (move_) {
      case SequenceMove::kMask:
        return copy(context.arguments[0].As<T>(),
                    [](int64_t step, int64_t length) { return step < length ? step : kNone; });
      case SequenceMove::kReverse:
        return copy(0, [](int64_t step, int64_t length) {
          return step < length ? length - 1 - step : step;
        });
      case SequenceMove::kLast:
        return copy(0, [](int64_t, int64_t length) { return length - 1; });
      case SequenceMove::kLastBackward:
        return copy(0, [](int64_t step, int64_t length) { return step == length - 1 ? 0 : kNone; });
    }
  }

 private:
  static constexpr int64_t kNone = -1;

  int64_t StepsRead() const { return move_ == SequenceMove::kLastBackward ? 1 : shape_.steps; }
  int64_t StepsWritten() const { return move_ == SequenceMove::kLast ? 1 : shape_.steps; }

  // Any length makes a mask, and NaN masks nothing.
  template <class Length>
  int64_t Whole(Length given) const {
    const double length = given, whole = std::trunc(length), most = shape_.steps;
    if (move_ == SequenceMove::kMask) return whole < most ? std::max(whole, 0.0) : most;
    const int least = move_ == SequenceMove::kReverse ? 0 : 1;
    if (whole >= least && whole <= most) return whole;
    const bool has_point = !std::is_integral_v<Length> && whole == length && std::abs(whole) < 1e9;
    char text[96];
    std::snprintf(text, sizeof text, "sequence_length holds %.9g%s, expected %d to %.0f", length,
                  has_point ? ".0" : "", least, most);
    throw Error(ErrorKind::kIndex, text);
  }

  // `source(step, length)` is the step to read, or kNone.
  void Copy(const T* from, const int64_t* lengths, T fill, auto source, T* to) const {
    const bool is_batch_first = shape_.is_batch_first;
    const int64_t width = shape_.width, inner = is_batch_first ? StepsWritten() : shape_.batch;
    const int64_t to_next_step = is_batch_first ? width : shape_.batch * width;
    const int64_t to_next_sequence = is_batch_first ? StepsRead() * width : width;
    ParallelRanges(StepsWritten() * shape_.batch, threads_, [=](int64_t at, int64_t end, int) {
      for (int64_t row = at / inner, column = at % inner; at < end; ++at) {
        const int64_t sequence = is_batch_first ? row : column;
        const int64_t step = source(is_batch_first ? column : row, lengths[sequence]);
        const int64_t start = step * to_next_step + sequence * to_next_sequence;
        if (width == 1) {
          to[at] = step == kNone ? fill : from[start];
        } else if (step == kNone) {
          std::fill_n(to + at * width, width, fill);
        } else {
          std::copy_n(from + start, width, to + at * width);
        }
        if (++column == inner) column = 0, ++row;
      }
    });
  }

  SequenceMove move_;
  Sequences shape_;
  DType length_dtype_;
  int threads_;
};

}  // namespace

Ref<Kernel> MakeSequenceKernel(SequenceMove move, const Sequences& sequences, DType dtype,
                               DType length_dtype, int threads) {
  return WithNumberType(dtype, [&]<class T>(T) -> Ref<Kernel> {
    return Make<SequenceKernel<T>>(move, sequences, length_dtype, threads);
  });
}

}  // namespace mxlite::native

// Cuts the samples into pieces, which threads sum with BatchNorm's loops, and joins their sums.
#include "native/layers/normalize_parts.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "mxlite/parallel.h"
#include "mxlite/rounding.h"
#include "native/layers/normalize_training_loops.h"
#include "native/layers/normalize_wide.h"

namespace mxlite::native {
namespace {

// In elements, a pass takes about 20 microseconds from here on.
constexpr int64_t kLongRun = 1 << 17;
// The arithmetic for so many parts is worth a thread.
constexpr int64_t kPartsGrain = 512;

const float* Floats(const void* array) { return static_cast<const float*>(array); }
float* Floats(void* array) { return static_cast<float*>(array); }

// Of some elements, with d = data - mean: the sums of d * d, of the gradient, and of that times d.
struct Summary {
  void Join(const Summary& other) {
    const double step = other.mean - mean, share = other.count / (count + other.count);
    squares += other.squares + step * step * count * share;
    products += other.products + step * (other.grads * (1 - share) - grads * share);
    // An infinite mean stays so, where stepping from it would give NaN.
    mean = std::isfinite(step) ? mean + step * share : mean + other.mean;
    count += other.count, grads += other.grads;
  }

  double variance() const { return squares / count; }

  double count, mean, squares, grads, products;
};

// A part's gradient is (data - pivot) * slope + intercept + grad * gain. So is its result, less the
// last term.
struct Terms {
  float pivot, slope, intercept, gain;
};

// Its scratch memory has each thread's columns, and then a Summary for each group of each piece.
class PartsKernel : public Kernel {
 protected:
  PartsKernel(const Parts& parts, int threads)
      : parts_(parts), count_(parts.samples * parts.groups), threads_(threads) {
    channels_ = parts.groups * parts.width;
    // Narrow pixels are put side by side, until a row is whole vectors.
    row_ = channels_ < 4 * kColumnPadding ? std::lcm(channels_, kColumnPadding) : channels_;
    columns_ = channels_ == 1 ? 1 : row_;
    room_ = RoundUp(columns_, kColumnPadding);
    rows_ = DivideUp(parts.pixels * channels_, row_);
    const int64_t even = threads / std::gcd<int64_t>(parts.samples, threads);
    pieces_ = parts.samples >= 8 * threads ? 1 : std::min(even, rows_);
    scratch_bytes = threads * room_ * kColumnBytes + count_ * pieces_ * sizeof(Summary);
    releases_gil = parts.samples * parts.pixels * channels_ >= kLongRun;
  }

  // Reads the data once, and again with its gradient if that is not null.
  void Summarise(const float* data, const float* grad, const Context& context) const {
    ForEachPiece(context, [&](const Piece& piece) {
      Summary* summaries = SummariesOf(context) + piece.number * parts_.groups;
      Sample(piece, data, summaries);
      if (!SumMoments(piece, data, summaries)) SumMoments(piece, data, summaries);
      if (grad) SumProducts(piece, data, grad, summaries);
    });
  }

  Summary SummaryOf(int64_t part, const Context& context) const {
    if (pieces_ == 1) return SummariesOf(context)[part];
    const int64_t groups = parts_.groups;
    const Summary* first = SummariesOf(context) + part / groups * pieces_ * groups + part % groups;
    Summary total = *first;
    for (int64_t piece = 1; piece < pieces_; ++piece) total.Join(first[piece * groups]);
    return total;
  }

  // Finds them again in float64, if the squares were out of range beside `eps`.
  WideMoments MomentsOfPart(int64_t part, const float* data, double eps,
                            const Context& context) const {
    const Summary summary = SummaryOf(part, context);
    if (IsInRange(summary.variance() + eps)) return {summary.mean, summary.variance()};
    return MomentsOf(Elements(), data + StartOf(part));
  }

  // `terms_of(part)` gives its Terms.
  void Map(const float* data, const float* grad, float* to, const Context& context,
           const auto& terms_of) const {
    ForEachPiece(context, [&](const Piece& piece) {
      for (int64_t group = 0; group < parts_.groups; ++group) {
        const Terms terms = terms_of(piece.sample * parts_.groups + group);
        ForEachColumn(group, [&](int64_t column) {
          piece.map.pivots[column] = terms.pivot, piece.map.slopes[column] = terms.slope;
          piece.map.intercepts[column] = terms.intercept, piece.map.gains[column] = terms.gain;
        });
      }
      ForEachPatch(piece, data, grad, [&](const Patch& patch) {
        loops_.map_columns(patch, piece.map, to + (patch.data - data));
      });
    });
  }

  // Calls `visit(part, parameter)`.
  void ForEachPart(const auto& visit) const {
    const int threads = ThreadsFor(count_, kPartsGrain, threads_);
    ParallelRanges(count_, threads, [&](int64_t part, int64_t end, int) {
      for (int64_t parameter = part % parts_.parameters; part < end; ++part) {
        visit(part, parameter);
        if (++parameter == parts_.parameters) parameter = 0;
      }
    });
  }

  // Those of a part, from its start on.
  Group Elements() const { return {parts_.pixels, channels_, parts_.width}; }
  int64_t StartOf(int64_t part) const {
    return part / parts_.groups * parts_.pixels * channels_ + part % parts_.groups * parts_.width;
  }
  double PartSize() const { return parts_.pixels * parts_.width; }

  Parts parts_;
  int64_t count_;
  int threads_;

 private:
  static constexpr int64_t kColumnBytes = 3 * sizeof(double) + 4 * sizeof(float);

  // Whole pixels of one sample, with the columns of the thread that works on them.
  struct Piece {
    int64_t number, sample, start, size;
    ColumnSums sums;
    ColumnMap map;
  };

  Summary* SummariesOf(const Context& context) const {
    return reinterpret_cast<Summary*>(context.scratch + threads_ * room_ * kColumnBytes);
  }

  void ForEachPiece(const Context& context, const auto& visit) const {
    const int64_t length = parts_.pixels * channels_, room = room_;
    ParallelRanges(parts_.samples * pieces_, threads_, [&](int64_t at, int64_t end, int thread) {
      auto* sums = reinterpret_cast<double*>(context.scratch + thread * room * kColumnBytes);
      auto* map = reinterpret_cast<float*>(sums + 3 * room);
      std::fill_n(map, 4 * room, 0.0f);  // The padding is computed with.
      Piece piece{at,
                  at,
                  at * length,
                  length,
                  {sums, sums + room, sums + 2 * room},
                  {map, map + room, map + 2 * room, map + 3 * room}};
      for (; at < end; ++at) {
        piece.number = piece.sample = at, piece.start = at * length;
        if (pieces_ > 1) {
          const int64_t place = at % pieces_, first = rows_ * place / pieces_ * row_;
          piece.sample = at / pieces_, piece.start = piece.sample * length + first;
          piece.size = std::min(rows_ * (place + 1) / pieces_ * row_, length) - first;
        }
        visit(piece);
      }
    });
  }

  void ForEachPatch(const Piece& piece, const float* data, const float* grad,
                    const auto& visit) const {
    const auto patch = [&](int64_t start, int64_t rows, int64_t width) {
      visit(Patch{rows, width, channels_ == 1, data + start, grad ? grad + start : nullptr});
    };
    if (channels_ == 1) return patch(piece.start, 1, piece.size);
    const int64_t rest = piece.size % row_;
    patch(piece.start, piece.size / row_, row_);
    if (rest) patch(piece.start + piece.size - rest, 1, rest);
  }

  void ForEachColumn(int64_t group, const auto& visit) const {
    for (int64_t first = group * parts_.width; first < columns_; first += channels_) {
      for (int64_t column = first; column < first + parts_.width; ++column) visit(column);
    }
  }

  // Guesses each mean from a few elements. Steps of the golden ratio do not keep to one corner.
  void Sample(const Piece& piece, const float* data, Summary* summaries) const {
    constexpr double kPlaces[] = {0.618, 0.236, 0.854, 0.472, 0.09, 0.708, 0.326, 0.944};
    constexpr int kSamples = std::size(kPlaces);
    const double pixels = static_cast<double>(piece.size) / channels_;
    int64_t places[kSamples];
    for (int i = 0; i < kSamples; ++i) {
      places[i] = piece.start + static_cast<int64_t>(kPlaces[i] * pixels) * channels_ +
                  i * parts_.width / kSamples;
    }
    for (int64_t group = 0; group < parts_.groups; ++group) {
      double sum = 0;
      for (int64_t place : places) sum += data[place + group * parts_.width];
      summaries[group] = {pixels * parts_.width, sum / kSamples, 0, 0, 0};
    }
  }

  // Sums about each mean as rounded, and calls `use(summary, pivot, offsets, grads, products)`.
  void Sum(const Piece& piece, const float* data, const float* grad, Summary* summaries,
           const auto& use) const {
    double *offsets = piece.sums.offsets, *grads = piece.sums.grads,
           *products = piece.sums.products;
    for (int64_t group = 0; group < parts_.groups; ++group) {
      const float pivot = summaries[group].mean;
      ForEachColumn(group, [&](int64_t column) {
        piece.map.pivots[column] = pivot, offsets[column] = grads[column] = products[column] = 0;
      });
    }
    for (int64_t column = columns_; column < room_ && channels_ > 1; ++column) {
      offsets[column] = grads[column] = products[column] = 0;
    }
    ForEachPatch(piece, data, grad,
                 [&](const Patch& patch) { loops_.add_sums(patch, piece.map.pivots, piece.sums); });
    for (int64_t group = 0; group < parts_.groups; ++group) {
      double totals[3] = {};
      ForEachColumn(group, [&](int64_t column) {
        totals[0] += offsets[column], totals[1] += grads[column], totals[2] += products[column];
      });
      use(summaries[group], piece.map.pivots[group * parts_.width], totals[0], totals[1],
          totals[2]);
    }
  }

  // False if a guess was so far from its mean that the variance has cancelled.
  bool SumMoments(const Piece& piece, const float* data, Summary* summaries) const {
    bool is_far = false;
    Sum(piece, data, nullptr, summaries,
        [&](Summary& summary, double pivot, double offsets, double, double squares) {
          const double rest = offsets / summary.count;
          summary.mean = pivot + rest;
          summary.squares = std::max(squares - rest * offsets, 0.0);
          is_far |= rest * offsets > 4 * summary.squares;
        });
    return !is_far;
  }

  void SumProducts(const Piece& piece, const float* data, const float* grad,
                   Summary* summaries) const {
    Sum(piece, data, grad, summaries,
        [](Summary& summary, double pivot, double, double grads, double products) {
          summary.grads = grads, summary.products = products - (summary.mean - pivot) * grads;
        });
  }

  const NormalizeTrainingLoops& loops_ = ActiveTable<NormalizeTrainingLoops>();
  int64_t channels_, row_, columns_, room_;
  int64_t rows_, pieces_;  // In each sample.
};

class CoefficientsKernel final : public PartsKernel {
 public:
  CoefficientsKernel(const Parts& parts, int64_t copies, double eps, int threads)
      : PartsKernel(parts, threads), copies_(copies), eps_(eps) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const float *data = Floats(inputs[0]), *gamma = Floats(inputs[1]), *beta = Floats(inputs[2]);
    float *means = Floats(outputs[0]), *scales = means + count_ * copies_;
    float* shifts = scales + count_ * copies_;
    Summarise(data, nullptr, context);
    ForEachPart([&](int64_t part, int64_t parameter) {
      constexpr double kLargest = std::numeric_limits<float>::max();
      const auto [mean, variance] = MomentsOfPart(part, data, eps_, context);
      const double scale = gamma[parameter] / std::sqrt(variance + eps_);
      // The shift has the rest of the mean: all of it, if a distance from it could overflow.
      const float pivot = variance * PartSize() > kLargest * kLargest ? 0 : mean;
      const float shift = beta[parameter] - (mean - pivot) * scale;
      for (int64_t at = part * copies_; at < (part + 1) * copies_; ++at) {
        means[at] = pivot, scales[at] = scale, shifts[at] = shift;
      }
    });
  }

 private:
  int64_t copies_;
  double eps_;
};

class NormKernel final : public PartsKernel {
 public:
  NormKernel(const Parts& parts, int64_t copies, int threads)
      : PartsKernel(parts, threads), copies_(copies) {
    runs_in_place = true;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    Map(Floats(inputs[0]), nullptr, Floats(outputs[0]), context, [&](int64_t part) {
      const float* mean = Floats(inputs[1]) + part * copies_;
      return Terms{*mean, mean[count_ * copies_], mean[2 * count_ * copies_], 0};
    });
  }

 private:
  int64_t copies_;
};

class NormBackwardKernel final : public PartsKernel {
 public:
  NormBackwardKernel(const Parts& parts, double eps, int threads)
      : PartsKernel(parts, threads), eps_(eps), shares_at_(scratch_bytes) {
    scratch_bytes += count_ * sizeof(Share);
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const float *grad = Floats(inputs[0]), *data = Floats(inputs[1]), *gamma = Floats(inputs[2]);
    auto* shares = reinterpret_cast<Share*>(context.scratch + shares_at_);
    Summarise(data, grad, context);
    ForEachPart([&](int64_t part, int64_t parameter) {
      shares[part] = ShareOf(SummaryOf(part, context), gamma[parameter]);
    });
    Map(data, grad, Floats(outputs[0]), context, [&](int64_t part) { return shares[part].terms; });
    for (int64_t parameter = 0; parameter < parts_.parameters; ++parameter) {
      double to_gamma = 0, to_beta = 0;
      for (int64_t part = parameter; part < count_; part += parts_.parameters) {
        Share& share = shares[part];
        if (!share.is_in_range) {
          const int64_t start = StartOf(part);
          share =
              InFloat64(grad + start, data + start, gamma[parameter], Floats(outputs[0]) + start);
        }
        to_gamma += share.to_gamma, to_beta += share.to_beta;
      }
      Floats(outputs[1])[parameter] = to_gamma, Floats(outputs[2])[parameter] = to_beta;
    }
  }

 private:
  // What one part gives to each gradient.
  struct Share {
    Terms terms;
    double to_gamma, to_beta;
    bool is_in_range;  // Otherwise the others are of no use.
  };

  Share ShareOf(const Summary& sums, double gamma) const {
    const double inverse = 1 / std::sqrt(sums.variance() + eps_), gain = gamma * inverse;
    const double to_gamma = sums.products * inverse,
                 slope = -gain * to_gamma * inverse / sums.count;
    const float pivot = sums.mean;
    const double intercept = -gain * sums.grads / sums.count - (sums.mean - pivot) * slope;
    const bool has_products = sums.products != 0 || (sums.grads != 0 && sums.squares != 0);
    return {
        {pivot, static_cast<float>(slope), static_cast<float>(intercept), static_cast<float>(gain)},
        to_gamma,
        sums.grads,
        IsInRange(sums.variance() + eps_) && (!has_products || IsInRange(sums.products)) &&
            (slope == 0 || IsInRange(slope))};
  }

  Share InFloat64(const float* grad, const float* data, float gamma, float* to) const {
    const WideMoments moments = MomentsOf(Elements(), data);
    WideGradient(Elements(), moments, eps_, data, grad, &gamma, 0, to);
    double products = 0, grads = 0;
    Elements().ForEach(
        [&](int64_t i) { products += (data[i] - moments.mean) * grad[i], grads += grad[i]; });
    return {{}, products / std::sqrt(moments.variance + eps_), grads, true};
  }

  double eps_;
  int64_t shares_at_;
};

class MomentsKernel final : public PartsKernel {
 public:
  MomentsKernel(const Parts& parts, int threads) : PartsKernel(parts, threads) {}

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const float* data = Floats(inputs[0]);
    const auto summary_of = [&](int64_t part) {
      const auto [mean, variance] = MomentsOfPart(part, data, 0, context);
      return Summary{PartSize(), mean, variance * PartSize(), 0, 0};
    };
    Summarise(data, nullptr, context);
    const int threads = ThreadsFor(count_, kPartsGrain, threads_);
    ParallelRanges(parts_.parameters, threads, [&](int64_t at, int64_t end, int) {
      for (; at < end; ++at) {
        Summary total = summary_of(at);
        for (int64_t part = at + parts_.parameters; part < count_; part += parts_.parameters) {
          total.Join(summary_of(part));
        }
        Floats(outputs[0])[at] = total.mean, Floats(outputs[1])[at] = total.variance();
      }
    });
  }
};

}  // namespace

Ref<Kernel> MakePartCoefficientsKernel(const Parts& parts, int64_t copies, double eps,
                                       int threads) {
  return Make<CoefficientsKernel>(parts, copies, eps, threads);
}

Ref<Kernel> MakePartNormKernel(const Parts& parts, int64_t copies, int threads) {
  return Make<NormKernel>(parts, copies, threads);
}

Ref<Kernel> MakePartNormBackwardKernel(const Parts& parts, double eps, int threads) {
  return Make<NormBackwardKernel>(parts, eps, threads);
}

Ref<Kernel> MakeMomentsKernel(const Parts& parts, int threads) {
  return Make<MomentsKernel>(parts, threads);
}

}  // namespace mxlite::native

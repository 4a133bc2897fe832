// oneDNN's primitives as kernels. Including this does not include oneDNN.
//
// A Spec here is the caller's view of an array, in oneDNN's order of axes; it need not be the
// array's own. Inputs are passed to a kernel in the order of the factory's parameters.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "mxlite/kernel.h"
#include "mxlite/layout.h"

namespace mxlite::onednn {

// Thrown for a valid call that oneDNN cannot serve. The message is the reason.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Packing {
  Ref<Kernel> kernel;
  int64_t bytes;
  Dims format;  // Equal for equal packed layouts.
};

class Primitive : public Kernel {
 public:
  // How to bring weights into the layout that this convolution or inner product chose.
  virtual Packing PackWeights(const Spec&) const {
    throw std::logic_error(implementation + " has no weights");
  }

  std::string implementation;  // Such as "brgconv:avx2" or "ref:any".
};

// How a kernel slides over each spatial axis.
struct Window {
  Dims stride;
  Dims dilation;  // 1 for adjacent taps.
  Dims pad_before;
  Dims pad_after;
};

// A step that a primitive applies to its sums before it stores them. The operands of the binary
// ones follow the primitive's own inputs.
struct PostOp {
  std::string algorithm;
  std::optional<Spec> operand;
  float alpha;
};
using PostOps = std::vector<PostOp>;

// It reads data, packed weights, and a bias if it has one.
struct Layer {
  Spec data;
  Dims weights;  // (groups, out, in, ...), or that without the groups.
  bool has_bias;
  Spec out;
  PostOps post_ops;
  bool in_bfloat16;  // The data and weights are rounded to it, and the sums are float32.
};

// Whether the CPU has instructions for it. Elsewhere oneDNN emulates it, slower than float32.
bool HasBfloat16();

Ref<Primitive> Convolution(const Layer& layer, const Window& window);
Ref<Primitive> Deconvolution(const Layer& layer, const Window& window);
Ref<Primitive> InnerProduct(const Layer& layer);
// The same for a matrix, on oneDNN's matmul. Its weights are (in, out).
Ref<Primitive> MatmulLayer(const Layer& layer);

Ref<Primitive> Matmul(const Spec& lhs, const Spec& rhs, const Spec& out, const PostOps& post_ops);
// For stacks of `count` matrices, given the specs of one. Each product is a run of its own.
Ref<Primitive> MatmulOneByOne(int64_t count, const Spec& lhs, const Spec& rhs, const Spec& out);
Ref<Primitive> Pooling(const std::string& algorithm, const Spec& data, const Spec& out,
                       const Dims& kernel, const Window& window);

// These read the gradient of `out`. The first also reads `data`, as the second does for a maximum.
Ref<Primitive> FilterGradient(const Spec& out, const Spec& data, const Spec& weights,
                              const Window& window);
Ref<Primitive> PoolingGradient(const std::string& algorithm, const Spec& out, const Spec& data,
                               const Dims& kernel, const Window& window);

// Reads data, gamma if `has_gamma`, beta, mean and variance.
Ref<Primitive> BatchNorm(const Spec& data, bool has_gamma, float epsilon);
// Reads the variance, and gamma if `has_gamma`. Gives the factor of each channel in BatchNorm.
Ref<Kernel> BatchNormScales(int64_t channels, bool has_gamma, float epsilon);
// Reads data, gamma and beta, and normalises the last axis.
Ref<Primitive> LayerNorm(const Spec& data, float epsilon);
// Across channels. oneDNN divides `alpha` by `size`.
Ref<Primitive> Lrn(const Spec& data, int64_t size, float alpha, float beta, float k);

Ref<Primitive> Eltwise(const std::string& algorithm, const Spec& data, float alpha, float beta);
Ref<Primitive> Softmax(const std::string& algorithm, const Spec& data, int axis);
Ref<Primitive> Binary(const std::string& algorithm, const Spec& lhs, const Spec& rhs,
                      const Spec& out);
Ref<Primitive> Sum(const Spec& each, int count);
Ref<Primitive> Concat(const std::vector<Spec>& parts, int axis, const Spec& out);
Ref<Primitive> Reorder(const Spec& from, const Spec& to);

// Of the library that is loaded, as "3.2.0".
std::string Version();

// How many descriptors have been made or queried, and primitives created. A replay adds none.
int64_t DescriptorQueries();

// For training. Each takes the inputs of its private operator in order, and gives its outputs.
// These two are not passed gamma unless `has_gamma`.
Ref<Primitive> BatchNormTraining(const Spec& data, bool has_gamma, float epsilon);
Ref<Primitive> BatchNormBackward(const Spec& data, bool has_gamma, bool use_global_stats,
                                 float epsilon);

// These two work along the rows of a matrix.
Ref<Primitive> LayerNormBackward(const Spec& data, float epsilon);
// It reads the result first, and then its gradient.
Ref<Primitive> SoftmaxBackward(const Spec& data, bool logarithm);

}  // namespace mxlite::onednn

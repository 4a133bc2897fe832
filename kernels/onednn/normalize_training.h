// oneDNN's primitives for the training of BatchNorm, LayerNorm and softmax.
// Each kernel takes the inputs of its private operator in order, and gives its outputs.
#pragma once

#include "onednn/primitives.h"

namespace mxlite::onednn {

// These two are not passed gamma unless `has_gamma`.
Ref<Primitive> BatchNormTraining(const Spec& data, bool has_gamma, float epsilon);
Ref<Primitive> BatchNormBackward(const Spec& data, bool has_gamma, bool use_global_stats,
                                 float epsilon);

// These two work along the rows of a matrix.
Ref<Primitive> LayerNormBackward(const Spec& data, float epsilon);
// It reads the result first, and then its gradient.
Ref<Primitive> SoftmaxBackward(const Spec& data, bool logarithm);

}  // namespace mxlite::onednn

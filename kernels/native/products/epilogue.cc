// Evaluates an epilogue's program.
#include "native/products/epilogue.h"

#include <algorithm>
#include <cmath>

#include "native/products/support.h"

namespace mxlite::native {
namespace {

constexpr int64_t kWidestVector = 16;
constexpr float kInitialValues[] = {0, 1, 0};

int64_t VectorFloats(int64_t channels) { return RoundUp(channels, kWidestVector) + kWidestVector; }

bool HasReciprocal(float value) { return std::abs(value) > 1e-30f && std::abs(value) < 1e30f; }

float UniformValue(const Operand& operand, Inputs inputs, const Scalar* arguments) {
  if (operand.input >= 0) return *static_cast<const float*>(inputs[operand.input]);
  return operand.argument >= 0 ? arguments[operand.argument].As<float>() : operand.constant;
}

template <class Source>
void Apply(const Stage& stage, float* __restrict values, int64_t count, const Source& source) {
  const auto each = [&](const auto& change) {
    for (int64_t i = 0; i < count; ++i) values[i] = change(values[i], source(i));
  };
  switch (stage.change) {
    case Stage::Change::kAdd:
      return each(std::plus());
    case Stage::Change::kSubtract:
      return each(std::minus());
    case Stage::Change::kMultiply:
    case Stage::Change::kDivide:  // Prepare inverts the divisor, if that is safe.
      return each(std::multiplies());
    case Stage::Change::kDivideByRoot:
      return each(
          [epsilon = stage.epsilon](float a, float b) { return a / std::sqrt(b + epsilon); });
  }
}

}  // namespace

int64_t EpilogueProgram::ScratchFloats(int64_t channels) {
  return std::size(kInitialValues) * VectorFloats(channels);
}

Epilogue EpilogueProgram::Prepare(int64_t channels, Inputs inputs, const Scalar* arguments,
                                  float* scratch) const {
  const int64_t size = VectorFloats(channels);
  // A network's parameters have long left the caches, so all of them are asked for at once.
  for (const Stage& stage : stages) {
    for (int64_t i = 0; stage.operand.per_channel && i < channels; i += kWidestVector) {
      __builtin_prefetch(static_cast<const float*>(inputs[stage.operand.input]) + i);
    }
  }
  for (size_t vector = 0; vector < std::size(kInitialValues); ++vector) {
    std::fill_n(scratch + vector * size, size, kInitialValues[vector]);
  }
  for (const Stage& stage : stages) {
    float* values = scratch + static_cast<int>(stage.target) * size;
    if (stage.operand.per_channel) {
      const auto* source = static_cast<const float*>(inputs[stage.operand.input]);
      Apply(stage, values, channels, [source](int64_t i) { return source[i]; });
    } else {
      const float value = UniformValue(stage.operand, inputs, arguments);
      Apply(stage, values, channels, [value](int64_t) { return value; });
    }
  }
  float* scale = scratch + size;
  bool divides = std::ranges::count(stages, Stage::Change::kDivide, &Stage::change);
  if (divides && std::all_of(scale, scale + channels, HasReciprocal)) {
    std::transform(scale, scale + channels, scale, [](float divisor) { return 1 / divisor; });
    divides = false;
  }
  const float lowest = UniformValue(low, inputs, arguments);
  const float highest = UniformValue(high, inputs, arguments);
  // Clipping to NaN gives NaN, where the vector instructions would ignore the bound.
  if (std::isnan(lowest) || std::isnan(highest)) std::fill_n(scratch + 2 * size, size, NAN);
  return {scratch, scale, scratch + 2 * size, clips, lowest, highest, divides};
}

Epilogue EpilogueProgram::PrepareForCodes(int64_t channels, Inputs inputs, Outputs outputs,
                                          const Scalar* arguments, const float* weight_scales,
                                          float data_scale, Codes& codes, float* scratch) const {
  Epilogue epilogue = Prepare(channels, inputs, arguments, scratch);
  if (!epilogue.clips) epilogue.low = -INFINITY, epilogue.high = INFINITY;
  float unit = 1, shift = 0;
  if (out_coding.has_codes()) {
    const Grid grid = out_coding.GridIn(arguments);
    unit = 1 / grid.scale;
    for (float* bound : {&epilogue.low, &epilogue.high})
      *bound = std::clamp<float>(*bound * unit, -grid.zero, 255 - grid.zero);
    epilogue.clips = true;
    codes.out = static_cast<uint8_t*>(outputs[output]);
    codes.out_zero = grid.zero - out_coding.flip();
  }
  codes.residual_scale = unit;
  if (residual_coding.has_codes()) {
    const Grid grid = residual_coding.GridIn(arguments);
    codes.residual = static_cast<const uint8_t*>(inputs[residual]);
    codes.residual_flip = residual_coding.flip();
    codes.residual_scale *= grid.scale;
    shift = -grid.zero * grid.scale;
  }
  const int64_t size = VectorFloats(channels);
  float* __restrict before = scratch, * __restrict scale = before + size, * __restrict after = scale + size;
  if (std::exchange(epilogue.divides, false))
    std::transform(scale, scale + channels, scale, [](float divisor) { return 1 / divisor; });
  for (int64_t i = 0; i < channels; ++i) {
    after[i] = (std::exchange(before[i], 0.0f) * scale[i] + after[i] + shift) * unit;
    scale[i] *= weight_scales[i] * (data_scale * unit);
  }
  return epilogue;
}

}  // namespace mxlite::native

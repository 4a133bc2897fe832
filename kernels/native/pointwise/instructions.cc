// Fits the loops of other kernels to the rows of a tile.
#include "native/pointwise/instructions.h"

#include <cmath>

#include "mxlite/error.h"
#include "native/layers/normalize_loops.h"
#include "native/reductions/reduce_loops.h"

namespace mxlite::native {
namespace {

using TileLoop = Instruction::TileLoop;

const float* Floats(RowInputs inputs, int index) {
  return static_cast<const float*>(inputs.data[index]);
}

Lines LinesOf(void* out, RowInputs inputs, int64_t rows, int64_t columns) {
  return {columns, 1, 0, rows, Floats(inputs, 0), static_cast<float*>(out), nullptr};
}

template <class T>
TileLoop Sum(DType dtype, bool is_mean) {
  const auto find = ActiveTable<ReduceLoops>().fold;
  return [plain = find(Fold::kSum, dtype), shrunk = find(Fold::kShrunkSum, dtype), is_mean](
             void* out, RowInputs inputs, int64_t rows, int64_t columns) {
    const T *values = static_cast<const T*>(inputs.data[0]), divisor = is_mean ? columns : 1;
    T* sums = static_cast<T*>(out);
    plain({rows, columns, 1, 1}, values, sums);
    for (int64_t row = 0; row < rows; ++row) {
      if (std::isfinite(sums[row] /= divisor)) continue;
      // It may have overflowed only on its way.
      shrunk({1, columns, 1, 1}, values + row * columns, sums + row);
      sums[row] = sums[row] / divisor / kShrinking;
    }
  };
}

TileLoop Extreme(Fold fold, DType dtype) {
  return [loop = ActiveTable<ReduceLoops>().fold(fold, dtype)](void* out, RowInputs inputs,
                                                               int64_t rows, int64_t columns) {
    loop({rows, columns, 1, 1}, inputs.data[0], out);
  };
}

TileLoop Softmax(void (*loop)(const Lines&, float), float scale) {
  return [loop, scale](void* out, RowInputs inputs, int64_t rows, int64_t columns) {
    if (inputs.size == 1) return loop(LinesOf(out, inputs, rows, columns), scale);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t length =
          std::clamp<int64_t>(static_cast<const int64_t*>(inputs.data[1])[row], 0, columns);
      float* to = static_cast<float*>(out) + row * columns;
      if (length) loop({length, 1, 0, 1, Floats(inputs, 0) + row * columns, to, nullptr}, scale);
      std::fill(to + length, to + columns, 0.0f);
    }
  };
}

TileLoop AlongRows(const std::string& name, DType dtype, float parameter) {
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) return {};
  if (name == "sum" || name == "mean")
    return (dtype == DType::kFloat32 ? Sum<float> : Sum<double>)(dtype, name == "mean");
  if (name == "max" || name == "min")
    return Extreme(name == "max" ? Fold::kMax : Fold::kMin, dtype);
  if (dtype != DType::kFloat32) return {};
  const NormalizeLoops& loops = ActiveTable<NormalizeLoops>();
  if (name == "softmax") return Softmax(loops.softmax, parameter);
  if (name == "log_softmax") return Softmax(loops.log_softmax, parameter);
  if (name != "layer_norm") return {};
  return [&loops, parameter](void* out, RowInputs inputs, int64_t rows, int64_t columns) {
    loops.layer_norm(LinesOf(out, inputs, rows, columns), Floats(inputs, 1), Floats(inputs, 2),
                     parameter);
  };
}

}  // namespace

Instruction MakeInstruction(const std::string& name, DType dtype, DType first, double parameter) {
  Instruction made{.dtype = dtype};
  if (name == "spread") return made;
  if (name == "copy") {
    made.takes_uniform = dtype == first;
    made.row_loop = dtype == first ? ActiveTable<CopyLoops>().find_row(SizeOf(dtype))
                                   : ActiveTable<CastLoops>().find(dtype, first);
  } else if ((made.row_loop = ActiveTable<FunctionLoops>().find(name.c_str(), dtype))) {
    made.takes_uniform = name != "add_n";
  } else {
    made.tile_loop = AlongRows(name, dtype, static_cast<float>(parameter));
    made.needs_whole_rows = true;
  }
  if (made.is_spread())
    throw Error(ErrorKind::kType, "there is no loop for " + name + " to " + NameOf(dtype));
  return made;
}

Instruction StridedInstruction(StridedLoop loop, void* own, DType dtype, DType operands) {
  const auto run = [loop, own, read = SizeOf(operands), written = SizeOf(dtype)](
                       void* out, RowInputs inputs, int64_t rows, int64_t columns) {
    char* data[3];
    intptr_t steps[3];
    for (uint32_t index = 0; index < inputs.size; ++index) {
      data[index] = static_cast<char*>(const_cast<void*>(inputs.data[index]));
      steps[index] = inputs.uniform >> index & 1 ? 0 : read;
    }
    data[inputs.size] = static_cast<char*>(out), steps[inputs.size] = written;
    const intptr_t count = rows * columns;
    loop(data, &count, steps, own);
  };
  return {.tile_loop = run, .takes_uniform = true, .dtype = dtype};
}

}  // namespace mxlite::native

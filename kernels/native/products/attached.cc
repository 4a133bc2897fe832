// Turns a product's rows and columns into boxes of a pass.
#include "native/products/attached.h"

namespace mxlite::native {

Attached::Attached(std::vector<AttachedPass> passes) {
  for (auto& [pass, row_axes] : passes) {
    Check(pass);
    Require(row_axes >= 1 && row_axes < pass.shape.size(), "axes for both rows and columns");
    const Part& part = parts_.emplace_back(Interpreter(std::move(pass)), row_axes);
    scratch_floats_ =
        std::max<int64_t>(scratch_floats_, part.interpreter.scratch_bytes() / sizeof(float));
  }
}

void Attached::Bound::Run(uintptr_t matrix, Range rows, Range columns, int thread) const {
  Memory memory = memory_;
  memory.block = matrix;
  auto* scratch = reinterpret_cast<std::byte*>(scratch_ + thread * attached_.scratch_floats_);
  for (const auto& [interpreter, row_axes] : attached_.parts_) {
    const Dims& whole = interpreter.pass().shape;
    Dims start(whole.size(), 0), shape = whole;
    if (columns.size() > 0) start.back() = columns.begin, shape.back() = columns.size();
    const size_t line = row_axes - 1;
    for (int64_t row = rows.begin; row < rows.end; row += shape[line]) {
      for (int64_t axis = row_axes, rest = row; axis-- > 0; rest /= whole[axis])
        start[axis] = rest % whole[axis], shape[axis] = 1;
      shape[line] = std::min(whole[line] - start[line], rows.end - row);
      const Walk walk(interpreter, start, shape);
      walk.Run(memory, scratch, 0, walk.blocks());
    }
  }
}

}  // namespace mxlite::native

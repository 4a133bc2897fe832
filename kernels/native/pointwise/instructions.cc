// Fits the loops of other kernels to the rows of a tile.
#include "native/pointwise/instructions.h"

#include <cmath>

#include "mxlite/error.h"
#include "native/layers/normalize_loops.h"
#include "native/products/vector_loops.h"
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

TileLoop DotsOfDoubles() {
  return [loop = ActiveTable<VectorLoopsOf<double>>().along_rows](void* out, RowInputs inputs,
                                                                  int64_t rows, int64_t columns) {
    // Every row of the second operand is the same vector.
    loop(static_cast<double*>(out), rows, static_cast<const double*>(inputs.data[0]), columns,
         static_cast<const double*>(inputs.data[1]), columns);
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
  if (dtype != DType::kFloat32) return name == "dot" ? DotsOfDoubles() : TileLoop();
  const NormalizeLoops& loops = ActiveTable<NormalizeLoops>();
  if (name == "softmax") return Softmax(loops.softmax, parameter);
  if (name == "log_softmax") return Softmax(loops.log_softmax, parameter);
  if (name != "layer_norm") return {};
  return [&loops, parameter](void* out, RowInputs inputs, int64_t rows, int64_t columns) {
    loops.layer_norm(LinesOf(out, inputs, rows, columns), Floats(inputs, 1), Floats(inputs, 2),
                     parameter);
  };
}

using Links = SmallVector<Link, 16>;

Links LinksOf(std::string_view name) {
  using enum Link;
  static const std::pair<std::string_view, Links> kTable[] = {
      {"add", {kAdd}},
      {"subtract", {kSubtract}},
      {"multiply", {kMultiply}},
      {"divide", {kDivide}},
      {"maximum", {kMaximum}},
      {"minimum", {kMinimum}},
      {"leaky", {kLeaky}},
      {"relu", {kRelu}},
      {"square", {kSquare}},
      {"negative", {kNegative}},
      {"clip", {kMaximum, kMinimum}},
      {"normalize", {kSubtract, kMultiply, kAdd}}};
  const auto found = std::ranges::find(kTable, name, [](const auto& row) { return row.first; });
  return found == std::end(kTable) ? Links() : found->second;
}

// Makes the second operand the running value, if the link has such a form.
bool Swap(Instruction& instruction) {
  using enum Link;
  Link& link = instruction.links[0];
  if (instruction.links.size() != 1 || link >= kMaximum) return false;
  link = link == kSubtract ? kSubtractFrom : link == kDivide ? kDivideInto : link;
  std::swap(instruction.operands[0], instruction.operands[1]);
  return true;
}

}  // namespace

Instruction MakeInstruction(const std::string& name, DType dtype, DType first, double parameter) {
  Instruction made{.dtype = dtype};
  if (name == "spread") return made;
  if ((dtype == DType::kFloat32 || dtype == DType::kFloat64) &&
      !(made.links = LinksOf(name)).empty()) {
    const ChainLoops& loops = ActiveTable<ChainLoops>();
    made.chain_loop = dtype == DType::kFloat32 ? loops.floats : loops.doubles;
  }
  if (name == "copy") {
    made.takes_uniform = dtype == first;
    made.row_loop = dtype == first ? ActiveTable<CopyLoops>().find_row(SizeOf(dtype))
                                   : ActiveTable<CastLoops>().find(dtype, first);
  } else if ((made.row_loop = ActiveTable<FunctionLoops>().find(name.c_str(), dtype)) ||
             made.chain_loop) {
    made.takes_uniform = name != "add_n";
  } else {
    made.tile_loop = AlongRows(name, dtype, static_cast<float>(parameter));
    made.needs_whole_rows = true;
  }
  if (made.is_spread())
    throw Error(ErrorKind::kType, "there is no loop for " + name + " to " + NameOf(dtype));
  return made;
}

void JoinChains(Pass& pass) {
  std::vector<Instruction>& instructions = pass.instructions;
  const int first = static_cast<int>(pass.inputs.size());
  if (instructions.size() < 2) return;
  SmallVector<int, 64> uses(first + instructions.size(), 0);
  for (int result : pass.results) ++uses[result];
  for (const Instruction& instruction : instructions) {
    for (int operand : instruction.operands) ++uses[operand];
  }
  for (Instruction& later : instructions) {
    const auto can_join = [&](size_t place) {
      const int value = place < later.operands.size() ? later.operands[place] : -1;
      return value >= first && uses[value] == 1 && instructions[value - first].chain_loop &&
             instructions[value - first].operands.size() + later.operands.size() <=
                 kMostChainOperands;
    };
    if (!later.chain_loop || !(can_join(0) || (can_join(1) && Swap(later)))) continue;
    uses[later.operands[0]] = -1;
    Instruction joined = std::move(instructions[later.operands[0] - first]);
    joined.links.append(later.links.begin(), later.links.end());
    joined.operands.append(later.operands.begin() + 1, later.operands.end());
    joined.row_loop = nullptr;
    later = std::move(joined);
  }
  // From here on, `uses` holds each value's new number.
  int next = 0;
  for (int value = 0; value < std::ssize(uses); ++value) {
    if (uses[value] < 0) continue;
    uses[value] = next++;
    if (value < first) continue;
    Instruction& kept = instructions[uses[value] - first];
    if (uses[value] != value) kept = std::move(instructions[value - first]);
    for (int& operand : kept.operands) operand = uses[operand];
  }
  instructions.resize(next - first);
  for (int& result : pass.results) result = uses[result];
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

// The table of microkernels: a row for each precision on each instruction set.
//
// All rows multiply the tiles of tiles.h, and differ in what a 32-bit word of an operand holds. So
// blocking, threads, windows and epilogues are written once, and a new instruction set adds rows.
#pragma once

#include <cstddef>

#include "native/products/tiles.h"

namespace mxlite::native {

enum class Precision { kFloat32, kBfloat16, kInt8 };

// Equal runs of elements, each of which is written as whole words.
struct Runs {
  float* to;
  int64_t to_stride;  // In words.
  const void* from;
  int64_t from_stride;  // In elements.
  int64_t count, length;
  // For int8 only. If not 0, a run's elements lie so far apart, and runs are adjacent and share a
  // grid.
  int64_t plane = 0;
};

struct Microkernel {
  const char* suffix;  // For people, after the name of the instruction set.
  Precision precision;
  Extension needs;
  int64_t per_word;  // How many consecutive terms of a sum a word holds.

  void (*multiply)(const Block& block);
  // Makes word `i` of a panel's row from `terms[0][i]`, `terms[1][i]` and so on. For int8 those are
  // integers already. `count` is a multiple of the lanes.
  void (*pack)(float* words, const float* const* terms, int64_t count);
  // Writes the left operand's words from floats, for int8 as codes on `grids[run * grid_step]`.
  // Null if they are the floats themselves.
  void (*encode)(const Runs& runs, const Grid* grids, int64_t grid_step) = nullptr;
  // Writes them from bytes, each of which is a code once the bits of `flip` are inverted.
  void (*recode)(const Runs& runs, uint8_t flip) = nullptr;
};

// Each lists the fastest rows first.
struct Microkernels {
  const Microkernel* rows;
  size_t count;
};
struct FloatMicrokernels : Microkernels {};
struct IntegerMicrokernels : Microkernels {};

MXLITE_DECLARE_SIMD_TABLE(FloatMicrokernels);
MXLITE_DECLARE_SIMD_TABLE(IntegerMicrokernels);

// The best that the active instruction set has on this CPU. Throws if there is none.
const Microkernel& FindMicrokernel(Precision precision);

}  // namespace mxlite::native

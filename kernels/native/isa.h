// Choosing an instruction set at run time.
//
// A file named *.simd.cc is compiled once for each instruction set, and fills in a table of plain
// function pointers that its header declares. It keeps all else in an unnamed namespace, and uses
// no standard container or algorithm: the linker keeps one copy of each such function, and it might
// be the AVX-512 one.
#pragma once

namespace mxlite::native {

enum class Isa { kPortable, kAvx2, kAvx512 };

// The best that this CPU has, unless LimitIsa has lowered it.
Isa ActiveIsa();
// Affects kernels that are built from now on.
void LimitIsa(Isa limit);
const char* NameOf(Isa isa);

// Instructions that only some CPUs have beside an instruction set.
enum class Extension { kNone, kBfloat16, kVnni };

// Whether this CPU has it for the vectors of the active instruction set.
bool Has(Extension extension);
// Without them, tests reach the kernels of older CPUs.
void AllowExtensions(bool allowed);

// A *.simd.cc file defines `template <> const Table& TableFor<Table, kIsa>()`.
template <class Table, Isa isa>
const Table& TableFor();

#define MXLITE_DECLARE_SIMD_TABLE(Table)          \
  template <>                                     \
  const Table& TableFor<Table, Isa::kPortable>(); \
  template <>                                     \
  const Table& TableFor<Table, Isa::kAvx2>();     \
  template <>                                     \
  const Table& TableFor<Table, Isa::kAvx512>()

template <class Table>
const Table& ActiveTable() {
#if defined(__x86_64__)
  if (ActiveIsa() == Isa::kAvx512) return TableFor<Table, Isa::kAvx512>();
  if (ActiveIsa() == Isa::kAvx2) return TableFor<Table, Isa::kAvx2>();
#endif
  return TableFor<Table, Isa::kPortable>();
}

}  // namespace mxlite::native

// Keeps a fork apart from NumPy's code: OpenBLAS hangs if the process forks while a thread is in
// it.
#pragma once

#include "python/interpreter.h"

namespace mxlite::python {

// While one lives, a fork on any other thread waits, as does exit. They nest, do not wait for one
// another, and may be made with or without the GIL.
class HoldingOffFork {
 public:
  HoldingOffFork();
  HoldingOffFork(const HoldingOffFork&) = delete;
  ~HoldingOffFork();
};

void BindForkGate(py::module_ module);

}  // namespace mxlite::python

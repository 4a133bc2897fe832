// Lets the process exit cleanly beside a daemon thread that is still in mxlite.
#pragma once

namespace mxlite::python {

// Between these two, the libraries under this thread are not torn down. They nest, and may be
// called with or without the GIL.
void BeginWork();
void EndWork();

class HoldingOffExit {
 public:
  HoldingOffExit() { BeginWork(); }
  HoldingOffExit(const HoldingOffExit&) = delete;
  ~HoldingOffExit() { EndWork(); }
};

void GuardExit();

}  // namespace mxlite::python

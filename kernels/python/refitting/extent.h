// The number that planning sees in place of an extent. It acts as its value does, and records its
// arithmetic and comparisons. Any other use, such as hashing or indexing, pins the value by a
// guard.
#pragma once

#include "python/interpreter.h"
#include "python/refitting/arithmetic.h"

namespace mxlite::python {

// The planning that one thread is recording.
struct Recording {
  uint64_t id = ++last_id;
  Arithmetic arithmetic;
  bool is_spoiled = false;  // Something happened that cannot be replayed.

  static inline uint64_t last_id = 0;
};

inline thread_local Recording* recording = nullptr;

// Makes `recording` another for a while.
class RecordingScope {
 public:
  explicit RecordingScope(Recording* next) : outer_(std::exchange(recording, next)) {}
  ~RecordingScope() { recording = outer_; }

 private:
  Recording* outer_;
};

struct ExtentObject {
  PyObject base;
  uint64_t recording;
  int place;  // Its register.
  bool is_real;
};

inline PyTypeObject* extent_type;

inline const ExtentObject* AsExtent(py::handle object) {
  return Py_IS_TYPE(object.ptr(), extent_type) ? reinterpret_cast<ExtentObject*>(object.ptr())
                                               : nullptr;
}

// An extent prints as these marks around its register and around the format, so that a message
// which quotes it can be written anew for other values.
inline constexpr char kOpeningMark[] = "\uf8f0", kFormatMark[] = "\uf8f1",
                      kClosingMark[] = "\uf8f2";

py::object NewExtent(int place, bool is_real = false);
py::object PlainNumber(int64_t value, bool is_real);
// The register of an extent or an integer, in the recording that is under way.
int RegisterOf(py::handle number);
// Abandons the recording that is under way. The call is then planned on plain integers.
[[noreturn]] void Spoil();

void BindExtent(py::module_ module);

}  // namespace mxlite::python

// The one exception that the core and kernels throw for bad input.
#pragma once

#include <stdexcept>
#include <string>

namespace mxlite {

// Picks the Python class, from mxlite.errors.
enum class ErrorKind { kValue, kType, kIndex, kMemory };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace mxlite

// Choosing a template's instance for the four dtypes that serve as numbers and as indices.
#pragma once

#include "mxlite/dtype.h"
#include "mxlite/error.h"

namespace mxlite::native {

// Returns `use(T{})`, where T is the type of float32, float64, int32 or int64.
auto WithNumberType(DType dtype, const auto& use) {
  if (dtype == DType::kFloat32) return use(float{});
  if (dtype == DType::kFloat64) return use(double{});
  if (dtype == DType::kInt32) return use(int32_t{});
  if (dtype == DType::kInt64) return use(int64_t{});
  throw Error(ErrorKind::kType, std::string("no loop for ") + NameOf(dtype));
}

}  // namespace mxlite::native

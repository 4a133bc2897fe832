// The one kernel that runs every oneDNN primitive, and the descriptors that it is made from.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "mxlite/rounding.h"
#include "onednn/primitives.h"

namespace mxlite::onednn {

const dnnl::engine& Engine();

// Whether oneDNN uses that instruction set, or one that includes it.
bool HasIsa(dnnl::cpu_isa isa);

// Every primitive's: scratch memory comes from the executor, and float32 stays float32.
dnnl::primitive_attr Attributes();

// Throws Unsupported for a dtype, layout or size that oneDNN does not have.
dnnl::memory::desc Describe(const Spec& spec);
// The same arrangement of elements of another type.
dnnl::memory::desc Describe(const Spec& spec, dnnl::memory::data_type type);

// Float32, in C order.
dnnl::memory::desc DescribeDense(const Dims& shape);

// In whichever layout the primitive prefers.
dnnl::memory::desc DescribeAnyLayout(const Dims& shape,
                                     dnnl::memory::data_type type = dnnl::memory::data_type::f32);

// One of a window's attributes, with `offset` added. Throws Unsupported for a huge one.
dnnl::memory::dims WindowDims(const Dims& values, int64_t offset = 0);

// Numbers that are equal for equal blocked layouts.
Dims BlockedFormat(const dnnl::memory::desc& descriptor);

// `inputs` and `outputs` hold a DNNL_ARG_* for each of the kernel's.
Ref<Primitive> Replay(const dnnl::primitive_desc_base& descriptor, const std::vector<int>& inputs,
                      const std::vector<int>& outputs = {DNNL_ARG_DST});

// `parameters` lie between the engine and the attributes in the constructor of the descriptor.
template <class Kind, class... Parameters>
typename Kind::primitive_desc Descriptor(const Parameters&... parameters) try {
  return typename Kind::primitive_desc(Engine(), parameters..., Attributes());
} catch (const dnnl::error& error) {
  throw Unsupported(std::string("oneDNN ") + error.what());
}

// A kernel for the primitive `Kind`.
template <class Kind, class... Parameters>
Ref<Primitive> Create(const std::vector<int>& inputs, const Parameters&... parameters) {
  return Replay(Descriptor<Kind>(parameters...), inputs);
}

}  // namespace mxlite::onednn

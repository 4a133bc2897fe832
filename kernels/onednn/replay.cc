// Turns specs into oneDNN's descriptors, and replays a primitive on new buffers.
#include "onednn/replay.h"

#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <memory>

#include "mxlite/error.h"
#include "mxlite/parallel.h"
#include "onednn/repairs.h"
#include "onednn/team.h"

namespace mxlite::onednn {
namespace {

using dnnl::memory;

// oneDNN's kernels keep extents and offsets in an int, mostly unchecked.
constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

// Beyond this, sums of a window's attributes and an extent could overflow oneDNN's ints.
constexpr int64_t kMaxWindowAttribute = 1 << 15;

// The traffic of about 20 microseconds' work. A contraction uses each byte many times.
constexpr int64_t kLongStreamBytes = 512 << 10;
constexpr int64_t kLongContractionBytes = 64 << 10;

// Routes own their primitives. oneDNN's cache lets them share the recent ones: the packers of one
// layer at every shape, and products whose rows differ only in how they are grouped. It is small,
// as it keeps those of evicted routes alive.
constexpr int kSharedPrimitives = 128;

// The most code that one primitive generates is its GEMM's, for which it maps 13 MiB on AVX2.
constexpr size_t kCodeBytes = 32 << 20;
constexpr char kNoRoom[] = "there are not 32 MiB to spare for oneDNN's code";

int64_t descriptor_queries = 0;  // Kernels are built under the GIL.

memory::data_type DataType(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return memory::data_type::f32;
    case DType::kFloat16:
      return memory::data_type::f16;
    case DType::kInt32:
      return memory::data_type::s32;
    case DType::kInt8:
      return memory::data_type::s8;
    case DType::kUInt8:
      return memory::data_type::u8;
    default:
      throw Unsupported(std::string("oneDNN has no ") + NameOf(dtype));
  }
}

memory::dims CheckedDims(const Dims& shape) {
  ++descriptor_queries;
  if (shape.empty() || shape.size() > DNNL_MAX_NDIMS) {
    throw Unsupported("shape " + ToString(shape) + " is not of rank 1 to 12");
  }
  if (Product(shape) > kMaxElements) {
    throw Unsupported("shape " + ToString(shape) + " has 2^31 elements or more");
  }
  return {shape.begin(), shape.end()};
}

memory::format_tag BlockedTag(const Layout& layout) {
  using enum memory::format_tag;
  const std::vector<Tile>& tiles = layout.tiles();
  const int rank = static_cast<int>(layout.shape().size());
  bool blocks_channels = rank >= 3 && rank <= 5 && std::ssize(tiles) == rank + 1;
  for (int i = 0; blocks_channels && i < rank; ++i) blocks_channels = tiles[i].axis == i;
  if (blocks_channels && tiles.back() == Tile{1, 8}) {
    return std::array{nCw8c, nChw8c, nCdhw8c}[rank - 3];
  }
  if (blocks_channels && tiles.back() == Tile{1, 16}) {
    return std::array{nCw16c, nChw16c, nCdhw16c}[rank - 3];
  }
  throw Unsupported("oneDNN has no layout " + layout.name());
}

// For a spec that splits no axis in blocks.
memory::dims Strides(const Spec& spec) {
  if (!spec.layout) {
    const Dims strides = spec.strides.empty() ? ContiguousStrides(spec.shape) : spec.strides;
    int64_t span = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      span += strides[axis] * (spec.shape[axis] - 1);
      if (strides[axis] <= 0 || span >= kMaxElements) {
        throw Unsupported("strides " + ToString(strides) + " are not all positive and under 2^31");
      }
    }
    return {strides.begin(), strides.end()};
  }
  const Dims physical = ContiguousStrides(spec.layout->physical_shape());
  memory::dims strides(spec.shape.size());
  for (size_t i = 0; i < physical.size(); ++i) strides[spec.layout->tiles()[i].axis] = physical[i];
  return strides;
}

void Check(dnnl_status_t status) {
  if (status == dnnl_success) return;
  if (status == dnnl_out_of_memory) throw Error(ErrorKind::kMemory, "oneDNN is out of memory");
  if (status == dnnl_runtime_error) {
    throw Error(ErrorKind::kMemory, "oneDNN failed to run, most likely for lack of memory");
  }
  throw std::runtime_error("oneDNN failed with status " + std::to_string(status));
}

// Once oneDNN has lacked the memory to generate code, it fails from then on. So it must not try.
bool HasRoomForCode() {
  void* const room =
      mmap(nullptr, kCodeBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return room != MAP_FAILED && munmap(room, kCodeBytes) == 0;
}

// The memory objects of one run. Each holds a data pointer, so threads cannot share them.
class Bindings {
 public:
  ~Bindings() {
    for (const dnnl_exec_arg_t& argument : arguments_) dnnl_memory_destroy(argument.memory);
  }

  void Bind(int id, const memory::desc& descriptor, const void* data) {
    dnnl_exec_arg_t& argument = arguments_.emplace_back(dnnl_exec_arg_t{id, nullptr});
    Check(dnnl_memory_create(&argument.memory, descriptor.get(), Engine().get(),
                             const_cast<void*>(data)));
  }

  void Execute(const dnnl::primitive& primitive) const {
    thread_local const dnnl::stream stream(Engine());
    ShareOpenMpWorkers();
    Check(dnnl_primitive_execute(primitive.get(), stream.get(), static_cast<int>(arguments_.size()),
                                 arguments_.data()));
    Check(dnnl_stream_wait(stream.get()));
  }

 private:
  SmallVector<dnnl_exec_arg_t, 8> arguments_;
};

class ReplayKernel final : public Primitive {
 public:
  ReplayKernel(const dnnl::primitive_desc_base& descriptor, const std::vector<int>& inputs,
               const std::vector<int>& outputs)
      : primitive_(descriptor.get()), scratch_(Query(descriptor, DNNL_ARG_SCRATCHPAD)) {
    int64_t traffic = 0;
    for (int id : outputs) traffic += outputs_.emplace_back(Query(descriptor, id)).bytes;
    for (int id : inputs) traffic += inputs_.emplace_back(Query(descriptor, id)).bytes;
    const bool contracts =
        std::ranges::count(inputs, DNNL_ARG_WEIGHTS) > 0 || outputs[0] == DNNL_ARG_DIFF_WEIGHTS;
    releases_gil = traffic >= (contracts ? kLongContractionBytes : kLongStreamBytes);
    scratch_bytes = scratch_.bytes;
    implementation = descriptor.impl_info_str();
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    Bindings bindings;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      bindings.Bind(inputs_[i].id, inputs_[i].descriptor, inputs[i]);
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      bindings.Bind(outputs_[i].id, outputs_[i].descriptor, outputs[i]);
    }
    if (scratch_bytes > 0) bindings.Bind(scratch_.id, scratch_.descriptor, context.scratch);
    const auto execute = [&] {
      const WholeTeam team(threads_);
      const bool is_first = !has_run_.load(std::memory_order_relaxed);
      // A GEMM generates its code only now.
      if (is_first && !HasRoomForCode()) throw Error(ErrorKind::kMemory, kNoRoom);
      bindings.Execute(primitive_);
      if (is_first) has_run_.store(true, std::memory_order_relaxed);
    };
    // A call that has waited may run inside another library's region, where only a new thread can
    // gather a team.
    if (threads_ > 1 && omp_in_parallel()) return std::async(std::launch::async, execute).get();
    execute();
  }

  Packing PackWeights(const Spec& weights) const override {
    const auto packed = std::ranges::find(inputs_, DNNL_ARG_WEIGHTS, &Argument::id);
    if (packed == inputs_.end()) return Primitive::PackWeights(weights);
    const memory::desc& descriptor = packed->descriptor;
    const Ref<Kernel> reorder =
        Create<dnnl::reorder>({DNNL_ARG_SRC}, Describe(weights), Engine(), descriptor);
    // The instructions for bfloat16 take subnormals as zero by themselves.
    const bool flushes = descriptor.get_data_type() == memory::data_type::f32;
    const int64_t floats = packed->bytes / SizeOf(DType::kFloat32);
    return {flushes ? FlushSubnormals(reorder, floats) : reorder, packed->bytes,
            BlockedFormat(descriptor)};
  }

 private:
  struct Argument {
    int id;
    memory::desc descriptor;
    int64_t bytes;
  };

  static Argument Query(const dnnl::primitive_desc_base& primitive, int id) {
    ++descriptor_queries;
    const memory::desc descriptor = primitive.query_md(dnnl::query::exec_arg_md, id);
    return {id, descriptor, static_cast<int64_t>(descriptor.get_size())};
  }

  dnnl::primitive primitive_;
  std::vector<Argument> inputs_;
  std::vector<Argument> outputs_;
  Argument scratch_;
  int threads_ = omp_get_max_threads();
  mutable std::atomic<bool> has_run_ = false;
};

}  // namespace

const dnnl::engine& Engine() {
  // Never destroyed, as daemon threads may still be running kernels at exit.
  static const dnnl::engine* const engine = [] {
    dnnl::set_primitive_cache_capacity(kSharedPrimitives);
    return new dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return *engine;
}

bool HasIsa(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

dnnl::primitive_attr Attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

memory::desc Describe(const Spec& spec) { return Describe(spec, DataType(spec.dtype)); }

memory::desc Describe(const Spec& spec, memory::data_type type) {
  const memory::dims dims = CheckedDims(spec.shape);
  const bool is_blocked = spec.layout && spec.layout->tiles().size() > dims.size();
  const memory::desc descriptor =
      is_blocked ? memory::desc(dims, type, BlockedTag(*spec.layout), /*allow_empty=*/true)
                 : memory::desc(dims, type, Strides(spec), /*allow_empty=*/true);
  if (!descriptor.get(/*allow_empty=*/true) || descriptor.is_zero()) {
    throw Unsupported("oneDNN cannot describe strides " + ToString(spec.strides));
  }
  if (spec.layout && (spec.layout->shape() != spec.shape ||
                      static_cast<int64_t>(descriptor.get_size() / memory::data_type_size(type)) !=
                          spec.bytes() / SizeOf(spec.dtype))) {
    throw Unsupported("layout " + spec.layout->name() + " is not oneDNN's for shape " +
                      ToString(spec.shape));
  }
  return descriptor;
}

memory::desc DescribeDense(const Dims& shape) { return Describe({shape, DType::kFloat32, {}, {}}); }

memory::desc DescribeAnyLayout(const Dims& shape, memory::data_type type) {
  return {CheckedDims(shape), type, memory::format_tag::any};
}

memory::dims WindowDims(const Dims& values, int64_t offset) {
  memory::dims dims;
  for (int64_t value : values) {
    if (std::abs(value) > kMaxWindowAttribute) {
      throw Unsupported("a window's size, stride, dilation or padding is " + ToString(values) +
                        ", over " + std::to_string(kMaxWindowAttribute));
    }
    dims.push_back(value + offset);
  }
  return dims;
}

Dims BlockedFormat(const memory::desc& descriptor) {
  Dims format;
  for (const memory::dims& part : {descriptor.get_padded_dims(), descriptor.get_strides(),
                                   descriptor.get_inner_blks(), descriptor.get_inner_idxs()}) {
    format.append(part.begin(), part.end());
  }
  return format;
}

Ref<Primitive> Replay(const dnnl::primitive_desc_base& descriptor, const std::vector<int>& inputs,
                      const std::vector<int>& outputs) try {
  ++descriptor_queries;
  if (!HasRoomForCode()) throw Unsupported(kNoRoom);
  return Make<ReplayKernel>(descriptor, inputs, outputs);
} catch (const dnnl::error& error) {
  throw Unsupported(std::string("oneDNN ") + error.what());
}

std::string Version() {
  const dnnl::version_t& version = *dnnl::version();
  return std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
         std::to_string(version.patch);
}

int64_t DescriptorQueries() { return descriptor_queries; }

}  // namespace mxlite::onednn

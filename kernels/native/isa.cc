// Detects the CPU's instruction sets.
#include "native/isa.h"

#include <algorithm>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace mxlite::native {
namespace {

// Checks each feature that setup.py enables for a variant, and F16C, which casts use.
Isa Detect() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::kPortable;
  unsigned eax, ebx, ecx, edx;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C)) return Isa::kPortable;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kPortable;
#endif
}

Isa active = Detect();
bool allows_extensions = true;

}  // namespace

Isa ActiveIsa() { return active; }

void LimitIsa(Isa limit) { active = std::min(Detect(), limit); }

bool Has(Extension extension) {
  if (extension == Extension::kNone) return true;
  if (!allows_extensions) return false;
#if defined(__x86_64__)
  if (active == Isa::kAvx512) {
    return extension == Extension::kVnni ? __builtin_cpu_supports("avx512vnni")
                                         : __builtin_cpu_supports("avx512bf16");
  }
  constexpr unsigned kAvxVnni = 1 << 4;
  unsigned eax, ebx, ecx, edx;
  static const bool has_avx_vnni =
      __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & kAvxVnni;
  return active == Isa::kAvx2 && extension == Extension::kVnni && has_avx_vnni;
#elif defined(__aarch64__)
  // Arm's counterpart of VNNI is the dot product of bytes.
  return extension == Extension::kVnni && getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
  return false;
#endif
}

void AllowExtensions(bool allowed) { allows_extensions = allowed; }

const char* NameOf(Isa isa) {
  constexpr const char* kNames[] = {"portable", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace mxlite::native

// Chooses the instruction set whose kernels run.
#include <atomic>
#include <cstring>
#include <string>
#include <vector>

#include "core/c_interface.h"

namespace {

// The best comes last.
const std::vector<const char*>& Supported() {
  static const auto* const names = [] {
    auto* const found = new std::vector<const char*>{"baseline"};
#ifdef TFOPS_X86
    __builtin_cpu_init();
    // Every CPU with these two also has F16C.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
    found->push_back("avx2");
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      found->push_back("avx512");
    }
#endif
    return found;
  }();
  return *names;
}

std::atomic<const char*> selected{Supported().back()};

}  // namespace

const char* tfops_instruction_set() { return selected; }

const char* tfops_instruction_sets() {
  static const std::string names = [] {
    std::string joined;
    for (const char* name : Supported()) joined.append(joined.empty() ? "" : ",").append(name);
    return joined;
  }();
  return names.c_str();
}

int tfops_select_instruction_set(const char* name) {
  for (const char* supported : Supported()) {
    if (std::strcmp(supported, name) == 0) return selected = supported, 1;
  }
  return 0;
}

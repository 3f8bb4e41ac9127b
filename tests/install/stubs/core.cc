// The core's C interface, with the answers about CUDA taken from the environment.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool use_baseline = false;

static const char* Variable(const char* name) { return getenv(name) ? getenv(name) : ""; }

#pragma GCC visibility push(default)
extern "C" {
const char* tfops_instruction_set() { return use_baseline ? "baseline" : "avx2"; }
const char* tfops_instruction_sets() { return "baseline,avx2"; }
int tfops_select_instruction_set(const char* name) {
  use_baseline = strcmp(name, "baseline") == 0;
  return 1;
}
const char* tfops_cuda_architectures() { return Variable("STUB_ARCHITECTURES"); }
const char* tfops_cuda_problem() { return Variable("STUB_CUDA_PROBLEM"); }
int64_t tfops_launch_count(const char* kernels) {
  return strcmp(kernels, "avx2") == 0 ? int64_t{1} << 40 : 0;
}
}
#pragma GCC visibility pop

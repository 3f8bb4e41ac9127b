// The core in C, for any framework: infer a call, ask for its scratch, and run it.
//
// A function that returns a tfops_code leaves its message in tfops_error(), for the same thread.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  TFOPS_OK,
  TFOPS_INVALID_ARGUMENT,
  TFOPS_RESOURCE_EXHAUSTED,
  TFOPS_INTERNAL,
} tfops_code;

// core/attributes.h has the spelling of values.
typedef struct {
  const char* name;
  const char* value;
} tfops_attribute;

// Dense and row-major.
typedef struct {
  const char* type;  // As NumPy names it, or "bfloat16".
  int rank;
  const int64_t* shape;
} tfops_tensor;

// The caller's threads, entered as OpenMP's GOMP_parallel is: `parallel` calls work(data) on up to
// `count` of them, this one included, and returns when all are done.
typedef struct {
  int count;
  void (*parallel)(void (*work)(void*), void* data, unsigned count, unsigned flags);
} tfops_threads;

// Never changes, so it can be kept, and run on several threads at once.
typedef struct tfops_call tfops_call;

// A `device` is this, or the ordinal of a CUDA device.
enum { TFOPS_CPU = -1 };

const char* tfops_error(void);

// Checks a call. An attribute that is the type of an input need not be given.
tfops_code tfops_infer(const char* op, const tfops_attribute* attributes, int attribute_count,
                       const tfops_tensor* inputs, int input_count, tfops_call** call);
// Returns how many there are. They live as long as the call.
int tfops_outputs(const tfops_call* call, const tfops_tensor** outputs);
tfops_code tfops_scratch(const tfops_call* call, int device, int64_t* bytes);
// `buffers` holds the inputs, the outputs and then the scratch. `context` is the CUDA stream or,
// on the CPU, a tfops_threads, which may be null for this thread alone.
tfops_code tfops_run(const tfops_call* call, int device, void* const* buffers, void* context);
void tfops_release(tfops_call* call);

// Names the kernels of this build, as "cuda/pool/tiled", and gives null past the last.
const char* tfops_kernel_name(int index);
int64_t tfops_kernel_launches(int index);
// Calls so far on an instruction set or on "cuda".
int64_t tfops_launch_count(const char* target);

const char* tfops_instruction_set(void);
// Those that this CPU can run, comma-separated, the best last.
const char* tfops_instruction_sets(void);
// Returns 1 on success.
int tfops_select_instruction_set(const char* name);

// Comma-separated; empty for a build without CUDA.
const char* tfops_cuda_architectures(void);
// Whether there are CUDA kernels, and a driver new enough for them. This does not start the driver.
int tfops_cuda_can_start(void);
// Why the CUDA kernels cannot run on this host, or empty if they can. This starts the driver.
const char* tfops_cuda_problem(void);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

// What a kernel is given, and the ordered lists of kernels. Choosing is apart from launching.
#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include "core/error.h"

struct CUstream_st;

namespace tfops {

// A checked call, in the form that a family's kernels read. Each family derives its own, with a
// `kFamily` for its name.
struct Plan {
  virtual ~Plan();
  // Whether every tensor starts on a 16-byte boundary, as all but odd slices do.
  bool aligned = true;
};

// Dense row-major tensors, in the order of the op's description.
struct Buffers {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  void* scratch = nullptr;

  // Null past the last, for kernels that serve several ops.
  template <class T>
  const T* Input(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T>
  T* Output(size_t index) const {
    return index < outputs.size() ? static_cast<T*>(outputs[index]) : nullptr;
  }
};

// The caller's thread pool. A kernel's tasks depend on shapes alone, so any number of threads gives
// the same bits.
class Workers {
 public:
  using Range = std::function<void(int64_t begin, int64_t end)>;
  virtual ~Workers() = default;
  // Calls `range` on disjoint parts of [0, tasks), and returns when all are done.
  virtual void Run(int64_t tasks, int64_t cycles_per_task, const Range& range) = 0;
};

template <class P>
struct CallOf {
  const P& plan;
  const Buffers& buffers;
  Workers* workers;     // On the CPU.
  CUstream_st* stream;  // On a GPU.
};

// One row of a family's list. The first that covers a call takes it, and the last covers them all.
template <class P>
struct Kernel {
  const char* name;
  void (*run)(const CallOf<P>&);
  // A fast path names the attributes that it was written for, with spaces between. It never sees a
  // call that sets another, so a new attribute falls to the general kernel.
  const char* knows = nullptr;
  bool (*covers)(const P&) = nullptr;
  int64_t (*scratch)(const P&) = nullptr;  // In bytes.
};

// A row, with its family's types erased.
struct ListedKernel {
  const char *target, *family, *name, *knows;
  std::function<bool(const Plan&)> covers;
  std::function<int64_t(const Plan&)> scratch;
  std::function<void(const CallOf<Plan>&)> run;
};
void ListKernel(ListedKernel kernel);

// Called while the library loads. `target` is "cuda", or an instruction set of the CPU.
template <class P>
bool RegisterKernels(const char* target, std::initializer_list<Kernel<P>> kernels) {
  for (const Kernel<P>& row : kernels) {
    ListKernel(
        {target, P::kFamily, row.name, row.knows,
         [row](const Plan& plan) { return !row.covers || row.covers(static_cast<const P&>(plan)); },
         [row](const Plan& plan) {
           return row.scratch ? row.scratch(static_cast<const P&>(plan)) : 0;
         },
         [row](const CallOf<Plan>& call) {
           row.run({static_cast<const P&>(call.plan), call.buffers, call.workers, call.stream});
         }});
  }
  return true;
}

}  // namespace tfops

// Every kernel of this build: which takes a call, and how often each has run.
#pragma once

#include <atomic>
#include <deque>

#include "core/op.h"

namespace tfops {

struct CountedKernel : ListedKernel {
  const std::string path;  // As "cuda/pool/tiled".
  mutable std::atomic<int64_t> launches{0};

  explicit CountedKernel(ListedKernel kernel)
      : ListedKernel(std::move(kernel)), path(std::string(target) + '/' + family + '/' + name) {}

  void Launch(const CallOf<Plan>& call) const { ++launches, run(call); }
};

const std::deque<CountedKernel>& AllKernels();

// Throws if the target has no kernel for the op.
const CountedKernel& ChooseKernel(std::string_view target, const Op& op, const Plan& plan);

}  // namespace tfops

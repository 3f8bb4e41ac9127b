#include "core/kernel_lists.h"

#include <algorithm>

#include "core/devices.h"

namespace tfops {
namespace {

// Never freed: a framework's threads may still run ops while the process exits.
std::deque<CountedKernel>& Registry() {
  static auto* const kernels = new std::deque<CountedKernel>;
  return *kernels;
}

bool HasWord(std::string_view words, std::string_view word) {
  for (size_t start = 0, end; start < words.size(); start = end + 1) {
    end = std::min(words.find(' ', start), words.size());
    if (words.substr(start, end - start) == word) return true;
  }
  return false;
}

bool KnowsAll(const ListedKernel& kernel, const Attributes& attributes) {
  const auto& values = attributes.values();
  return !kernel.knows || std::all_of(values.begin(), values.end(), [&](const auto& value) {
    return value.IsPreset() || HasWord(kernel.knows, value.def->name);
  });
}

}  // namespace

Plan::~Plan() = default;

void ListKernel(ListedKernel kernel) { Registry().emplace_back(std::move(kernel)); }

const std::deque<CountedKernel>& AllKernels() { return Registry(); }

const CountedKernel& ChooseKernel(std::string_view target, const Op& op, const Plan& plan) {
  const std::string_view family = op.def().family;
  for (const CountedKernel& kernel : AllKernels()) {
    if (target == kernel.target && family == kernel.family && KnowsAll(kernel, op.attributes()) &&
        kernel.covers(plan)) {
      return kernel;
    }
  }
  const char* const problem = target == "cuda" ? tfops_cuda_problem() : "";
  Fail(Status::Code::kInternal, "No kernel can run ", op.def().name, " on ", target,
       *problem ? ": " : "", problem, ".");
}

}  // namespace tfops

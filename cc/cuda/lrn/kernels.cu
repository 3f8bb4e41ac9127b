// LRN's CUDA kernels, in order.
#include "cuda/lrn/power.cuh"
#include "cuda/window/general.cuh"

namespace tfops::cuda {

extern const Kernel<LrnPlan> kLrnAcross, kLrnWithin;

[[maybe_unused]] static const bool kListed = RegisterKernels(
    "cuda", {kLrnAcross, kLrnWithin, GeneralKernel<LrnPlan>(LrnPlan::GeneralScratch)});

}  // namespace tfops::cuda

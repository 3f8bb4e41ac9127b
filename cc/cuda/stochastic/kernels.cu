// Stochastic pooling's CUDA kernels, in order.
#include "cuda/window/general.cuh"
#include "ops/stochastic.h"

namespace tfops::cuda {

extern const Kernel<StochasticPlan> kStochasticTiled, kStochasticGlobal, kStochasticWalk;

[[maybe_unused]] static const bool kListed =
    RegisterKernels("cuda", {kStochasticTiled, kStochasticGlobal, kStochasticWalk,
                             GeneralKernel<StochasticPlan>(StochasticPlan::GeneralScratch)});

}  // namespace tfops::cuda

// The CUDA kernels of max and average pooling, in order.
#include "cuda/window/general.cuh"
#include "ops/pool.h"

namespace tfops::cuda {

extern const Kernel<PoolPlan> kPoolTiled, kPoolWalkedGrad, kPoolTiledGrad, kPoolLong,
    kPoolGlobalGrad, kPoolAdaptiveRows, kPoolAdaptiveGrad;

[[maybe_unused]] static const bool kListed = RegisterKernels(
    "cuda", {kPoolTiled, kPoolWalkedGrad, kPoolTiledGrad, kPoolLong, kPoolGlobalGrad,
             kPoolAdaptiveRows, kPoolAdaptiveGrad, GeneralKernel<PoolPlan>()});

}  // namespace tfops::cuda

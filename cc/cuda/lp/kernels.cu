// Lp pooling's CUDA kernels, in order.
#include "cuda/window/general.cuh"
#include "cuda/window/loaded_tile.cuh"
#include "ops/lp.h"

namespace tfops::cuda {
namespace {

bool CoversTiled(const LpPlan& plan) {
  return plan.p == 2 && ReductionTilesCover(plan, plan.kind == LpPlan::kGrad);
}

void RunTiled(const CallOf<LpPlan>& call) {
  LaunchReductionTiles<EuclideanNorm>(call, call.plan.kind == LpPlan::kGrad);
}

[[maybe_unused]] const bool kListed =
    RegisterKernels<LpPlan>("cuda", {{"tiled", RunTiled, TFOPS_DENSE_WINDOW " p", CoversTiled},
                                     GeneralKernel<LpPlan>(LpPlan::GeneralScratch)});

}  // namespace
}  // namespace tfops::cuda

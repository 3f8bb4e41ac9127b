// The CUDA kernels of the region ops, in order.
#include "ops/region.h"

namespace tfops::cuda {

extern const Kernel<RegionPlan> kRegionPlaneGrad, kRegionGrad, kRegionBins;

[[maybe_unused]] static const bool kListed =
    RegisterKernels("cuda", {kRegionPlaneGrad, kRegionGrad, kRegionBins});

}  // namespace tfops::cuda

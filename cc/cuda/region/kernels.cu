// The CUDA kernels of the region ops, in order.
#include "ops/region.h"

namespace tfops::cuda {

extern const Kernel<RegionPlan> kRegionGrad, kRegionBins;

[[maybe_unused]] static const bool kListed = RegisterKernels("cuda", {kRegionGrad, kRegionBins});

}  // namespace tfops::cuda

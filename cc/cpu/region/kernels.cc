// The CPU kernels of the region ops, in order.
#include "ops/region.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<RegionPlan> kRegionGrad, kRegionBins;

[[maybe_unused]] static const bool kListed =
    RegisterKernels(TFOPS_ISA_NAME, {kRegionGrad, kRegionBins});

}  // namespace tfops::cpu::TFOPS_ISA

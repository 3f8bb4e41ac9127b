// Unpooling's CPU kernels, in order.
#include "ops/unpool.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<UnpoolPlan> kUnpoolIndices, kUnpoolPlanes;

[[maybe_unused]] static const bool kListed =
    RegisterKernels(TFOPS_ISA_NAME, {kUnpoolIndices, kUnpoolPlanes});

}  // namespace tfops::cpu::TFOPS_ISA

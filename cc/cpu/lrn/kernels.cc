// LRN's CPU kernels, in order.
#include "ops/lrn.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<LrnPlan> kLrnAcross, kLrnGeneral;

[[maybe_unused]] static const bool kListed =
    RegisterKernels(TFOPS_ISA_NAME, {kLrnAcross, kLrnGeneral});

}  // namespace tfops::cpu::TFOPS_ISA

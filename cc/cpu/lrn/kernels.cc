// LRN's CPU kernels, in order.
#include "ops/lrn.h"

namespace tfops::cpu::TFOPS_ISA {

extern const Kernel<LrnPlan> kLrnFive, kLrnAcross, kLrnGeneral;

[[maybe_unused]] static const bool kListed =
    RegisterKernels(TFOPS_ISA_NAME, {kLrnFive, kLrnAcross, kLrnGeneral});

}  // namespace tfops::cpu::TFOPS_ISA

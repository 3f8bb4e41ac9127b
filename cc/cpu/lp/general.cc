// Lp pooling over any window.
#include "cpu/window/general.h"

#include "ops/lp.h"

namespace tfops::cpu::TFOPS_ISA {

extern constexpr auto kLpGeneral = GeneralKernel<LpPlan>(LpPlan::GeneralScratch);

}  // namespace tfops::cpu::TFOPS_ISA

// LRN over any window.
#include "cpu/window/general.h"

#include "cpu/lrn/power.h"

namespace tfops::cpu::TFOPS_ISA {

extern constexpr auto kLrnGeneral = GeneralKernel<LrnPlan>(LrnPlan::GeneralScratch);

}  // namespace tfops::cpu::TFOPS_ISA

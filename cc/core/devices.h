// What the core asks of cc/cpu and cc/cuda, besides their kernels.
#pragma once

#include <functional>

#include "core/c_interface.h"

namespace tfops::cuda {

// Calls `launch` with that device current. A negative ordinal keeps the caller's.
void OnDevice(int ordinal, const std::function<void()>& launch);

}  // namespace tfops::cuda

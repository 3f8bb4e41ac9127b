// How much memory this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace tfops {

// The machine's, or the limit of a control group around the process if that is less.
std::int64_t HostMemoryBytes(const std::string& root = "");

}  // namespace tfops

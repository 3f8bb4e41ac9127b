// Which GPUs a build can serve.
#pragma once

#include <string>
#include <vector>

namespace tfops::cuda {

// `built` has the architectures as 90 for sm_90, and `spelt` is CMake's list of them, where a
// suffix tells machine code from PTX. `jit` says that the driver can compile this toolkit's PTX.
inline bool Serves(const std::vector<int>& built, const std::string& spelt, int gpu, bool jit) {
  const auto is_spelt = [&](const std::string& word) {
    return (" " + spelt + " ").find(" " + word + " ") != std::string::npos;
  };
  for (int architecture : built) {
    const std::string number = std::to_string(architecture);
    // Code for one GPU alone, as 90a, is of no use to a later one.
    if (is_spelt(number + "a") || is_spelt(number + "a-real")) {
      if (architecture == gpu) return true;
      if (!is_spelt(number) && !is_spelt(number + "-virtual")) continue;
    }
    const bool machine_code = !is_spelt(number + "-virtual") || is_spelt(number + "-real");
    const bool ptx = is_spelt(number) || is_spelt(number + "-virtual") ||
                     (spelt.rfind("all", 0) == 0 && architecture == built.back());
    // Machine code runs within its major version; PTX on every later GPU.
    if (architecture <= gpu && ((machine_code && architecture / 10 == gpu / 10) || (ptx && jit))) {
      return true;
    }
  }
  return false;
}

}  // namespace tfops::cuda

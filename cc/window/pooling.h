// The rule of every op that slides a pooling's window.
#pragma once

#include "window/image_op.h"

namespace tfops {

inline constexpr int64_t kMaxWindowCells = (int64_t{1} << 31) - 1;

// Empty for windows without gaps.
inline AttributeDef DilationRate() { return {"dilation_rate", AttributeDef::Kind::kInts, ""}; }

void CheckWindow(const Attributes& window);
// A global window is one long row, which every kernel sweeps faster. Its offsets stay the same.
void FlattenGlobalWindow(Geometry& geometry);

// `own` are the op's attributes besides those of the window.
ImageRule PoolingRule(const std::vector<AttributeDef>& own = {});

}  // namespace tfops

// The rule of every op that slides a pooling's window.
#pragma once

#include "window/image_op.h"

namespace tfops {

// `own` are the op's attributes besides those of the window.
ImageRule PoolingRule(const std::vector<AttributeDef>& own = {});

}  // namespace tfops

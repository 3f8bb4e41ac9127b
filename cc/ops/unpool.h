// Indices into the spatial plane: making them from window offsets, and unpooling with them.
#pragma once

#include "window/plan.h"

namespace tfops {

struct UnpoolPlan : WindowPlan {
  static constexpr char kFamily[] = "unpool";
  enum Kind { kIndices, kUnpool, kUnpoolGrad } kind;

  UnpoolPlan(Kind kind, const Attributes&) : kind(kind) {}
  static bool MakesIndices(const UnpoolPlan& plan) { return plan.kind == kIndices; }
};

}  // namespace tfops

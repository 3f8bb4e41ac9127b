// The plan of an op between an image and a result that has the same batch and channels.
#pragma once

#include "core/kernel.h"
#include "window/geometry.h"

namespace tfops {

class Attributes;

// For Kernel::knows: the attributes of a pooling whose windows have no gaps.
#define TFOPS_DENSE_WINDOW "T Toffset data_format pool_size strides paddings same_padding ceil_mode"

inline constexpr int64_t kMaxByteOffsetCells = 255;

struct WindowPlan : Plan {
  // Whether the family's windows can be other than dense, which a GPU needs more code for.
  static constexpr bool kAnySpacing = false;
  DType value_type = DType::kFloat32;
  DType offset_type = DType::kUInt8;
  // The windows of pooling and LRN, the borders of padding, or the two planes of unpooling.
  Geometry geometry;

  // For a gradient of two passes, which keeps two result-shaped arrays between them.
  TFOPS_INLINE int64_t TwoPassScratchBytes() const {
    return 2 * geometry.OutputElements() * Max(SizeOf(value_type), 4);
  }
  template <class Real>
  Real* ScratchArray(const Buffers& buffers, int array) const {
    return static_cast<Real*>(buffers.scratch) + array * geometry.OutputElements();
  }
};

}  // namespace tfops

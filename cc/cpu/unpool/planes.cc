// Makes indices from offsets, and unpools with them, a plane at a time.
#include <algorithm>
#include <vector>

#include "ops/unpool.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

// The address in one image that an index names.
int64_t CheckedTarget(const Geometry& geometry, int64_t plane, int64_t index, int64_t channel) {
  if (index < 0 || index >= plane) {
    Fail(Status::Code::kInvalidArgument, "`indices` must lie in [0, ", plane,
         "), the cells of the output's plane. Received: an index of ", index);
  }
  return index * geometry.inner + channel;
}

template <class Bits>
void Scatter(const Geometry& geometry, const Bits* y, const int64_t* indices, Bits* x) {
  const int64_t plane = geometry.InputPlane();
  const int64_t values = geometry.OutputPlane() * geometry.inner;
  std::fill_n(x, plane * geometry.inner, Bits{0});
  for (int64_t pixel = 0; pixel < values; pixel += geometry.inner) {
    for (int64_t channel = 0; channel < geometry.inner; ++channel) {
      x[CheckedTarget(geometry, plane, indices[pixel + channel], channel)] = y[pixel + channel];
    }
  }
}

// Of the values that share an index, only the last was written, so only it gets the gradient.
template <class Bits>
void GatherLast(const Geometry& geometry, const Bits* dx, const int64_t* indices, Bits* dy,
                std::vector<bool>& claimed) {
  const int64_t plane = geometry.InputPlane();
  claimed.assign(plane * geometry.inner, false);
  for (int64_t pixel = (geometry.OutputPlane() - 1) * geometry.inner; pixel >= 0;
       pixel -= geometry.inner) {
    for (int64_t channel = 0; channel < geometry.inner; ++channel) {
      const int64_t target = CheckedTarget(geometry, plane, indices[pixel + channel], channel);
      dy[pixel + channel] = claimed[target] ? Bits{0} : dx[target];
      claimed[target] = true;
    }
  }
}

template <class Offset>
void OffsetsToIndices(const Geometry& geometry, const Offset* offsets, int64_t* indices,
                      int64_t begin, int64_t end) {
  const auto& axes = geometry.axes;
  const int64_t cells = geometry.WindowCells();
  // A window has fewer than 2^31 cells, and narrow division is much the faster.
  const auto width = static_cast<std::uint32_t>(axes[2].length);
  const auto height = static_cast<std::uint32_t>(axes[1].length);
  int64_t window[kAxes] = {begin / axes[2].output / axes[1].output % axes[0].output,
                           begin / axes[2].output % axes[1].output, begin % axes[2].output};
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    for (int64_t i = pixel * geometry.inner; i < (pixel + 1) * geometry.inner; ++i) {
      const int64_t offset = offsets[i];
      const auto narrow = static_cast<std::uint32_t>(offset);
      const int64_t cell[kAxes] = {narrow / width / height, narrow / width % height,
                                   narrow % width};
      indices[i] = offset >= 0 && offset < cells ? PlaneIndex(axes, window, cell) : -1;
    }
    for (int a = kAxes - 1; a >= 0 && ++window[a] == axes[a].output; --a) window[a] = 0;
  }
}

void Unpool(const CallOf<UnpoolPlan>& call) {
  const UnpoolPlan& plan = call.plan;
  const Buffers& buffers = call.buffers;
  const Geometry& geometry = plan.geometry;
  const int64_t image = geometry.InputPlane() * geometry.inner;
  const int64_t values = geometry.OutputPlane() * geometry.inner;
  WithBitsOf(plan.value_type, [&](auto tag) {
    using Bits = typename decltype(tag)::Type;
    call.workers->Run(geometry.outer, 1 + image + 4 * values, [&](int64_t begin, int64_t end) {
      std::vector<bool> claimed;
      for (int64_t outer = begin; outer < end; ++outer) {
        const int64_t* indices = buffers.Input<int64_t>(1) + outer * values;
        if (plan.kind == UnpoolPlan::kUnpool) {
          Scatter(geometry, buffers.Input<Bits>(0) + outer * values, indices,
                  buffers.Output<Bits>(0) + outer * image);
        } else {
          GatherLast(geometry, buffers.Input<Bits>(0) + outer * image, indices,
                     buffers.Output<Bits>(0) + outer * values, claimed);
        }
      }
    });
  });
}

void PoolIndices(const CallOf<UnpoolPlan>& call) {
  const UnpoolPlan& plan = call.plan;
  const Buffers& buffers = call.buffers;
  const Geometry& geometry = plan.geometry;
  WithOffsetType(plan.offset_type, [&](auto tag) {
    using Offset = typename decltype(tag)::Type;
    call.workers->Run(geometry.outer * geometry.OutputPlane(), 20 * geometry.inner,
                      [&](int64_t begin, int64_t end) {
                        OffsetsToIndices(geometry, buffers.Input<Offset>(0),
                                         buffers.Output<int64_t>(0), begin, end);
                      });
  });
}

}  // namespace

extern constexpr Kernel<UnpoolPlan> kUnpoolIndices{"indices", PoolIndices, nullptr,
                                                   UnpoolPlan::MakesIndices};
extern constexpr Kernel<UnpoolPlan> kUnpoolPlanes{"planes", Unpool};

}  // namespace tfops::cpu::TFOPS_ISA

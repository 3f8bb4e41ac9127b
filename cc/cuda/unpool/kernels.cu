// Makes indices from offsets, and unpools with them.
//
// Where an index repeats, the last value stands. So the values first bid for their cells with their
// positions, and the highest bid owns the cell, in whatever order the threads ran.
#include "cuda/device/launch.cuh"
#include "ops/unpool.h"

namespace tfops::cuda {
namespace {

template <class Index>
struct Planes {
  Divisor<Index> inner, image_plane, value_plane;
  Index value_elements;
};

// A bid is a value's position in its plane, plus one; 0 is no bid.
template <class Index>
using Bid = std::conditional_t<sizeof(Index) == 4, unsigned, unsigned long long>;

// Finds a value's cell and its bid. False for an index out of range, which is skipped.
template <class Index>
TFOPS_KERNEL_CODE bool FindCell(const Planes<Index>& planes, Index element, int64_t index,
                                Index& cell, Bid<Index>& bid) {
  if (index < 0 || index >= planes.image_plane.value) return false;
  const Index channel = PopCoordinate(element, planes.inner);
  bid = PopCoordinate(element, planes.value_plane) + 1;
  cell = (element * planes.image_plane.value + static_cast<Index>(index)) * planes.inner.value +
         channel;
  return true;
}

template <class Index>
__global__ void PlaceBids(const int64_t* indices, Bid<Index>* bids, const Planes<Index> planes) {
  const Index element = ThreadIndex<Index>();
  Index cell;
  Bid<Index> bid;
  if (element < planes.value_elements && FindCell(planes, element, indices[element], cell, bid)) {
    atomicMax(bids + cell, bid);
  }
}

// Copies each owner's value to its cell or, for the gradient, each cell's value to its owner.
template <class Bits, class Index>
__global__ void CopyOwned(const Bits* source, const int64_t* indices, const Bid<Index>* bids,
                          Bits* target, bool to_cells, const Planes<Index> planes) {
  const Index element = ThreadIndex<Index>();
  if (element >= planes.value_elements) return;
  Index cell;
  Bid<Index> bid;
  const bool owns = FindCell(planes, element, indices[element], cell, bid) && bids[cell] == bid;
  if (!to_cells) {
    target[element] = owns ? source[cell] : 0;
  } else if (owns) {
    target[cell] = source[element];
  }
}

template <class Index>
struct Windows {
  BasicAxis<Index> axes[kAxes];
  Divisor<Index> outputs[kAxes], sizes[kAxes];
  Divisor<Index> inner;
  Index elements;
  int64_t cells;
};

template <class Offset, class Index>
__global__ void OffsetsToIndices(const Offset* offsets, int64_t* indices,
                                 const __grid_constant__ Windows<Index> windows) {
  const Index element = ThreadIndex<Index>();
  if (element >= windows.elements) return;
  const int64_t offset = offsets[element];
  const bool valid = offset >= 0 && offset < windows.cells;
  Index position = element / windows.inner, rest = valid ? static_cast<Index>(offset) : 0;
  Index window[kAxes], cell[kAxes];
#pragma unroll
  for (int a = kAxes - 1; a >= 0; --a) {
    window[a] = PopCoordinate(position, windows.outputs[a]);
    cell[a] = PopCoordinate(rest, windows.sizes[a]);
  }
  indices[element] = valid ? PlaneIndex(windows.axes, window, cell) : -1;
}

bool FitsInt(const Geometry& geometry) {
  return ImageFitsInt(geometry) &&
         Max(geometry.InputElements(), geometry.OutputElements()) < kIntRange;
}

template <class F>
void WithIndexType(const Geometry& geometry, F&& function) {
  FitsInt(geometry) ? function(TypeTag<int>{}) : function(TypeTag<int64_t>{});
}

int64_t UnpoolScratchBytes(const UnpoolPlan& plan) {
  return plan.geometry.InputElements() * (FitsInt(plan.geometry) ? 4 : 8);
}

void Unpool(const CallOf<UnpoolPlan>& call) {
  const UnpoolPlan& plan = call.plan;
  const Geometry& geometry = plan.geometry;
  const Buffers& buffers = call.buffers;
  const bool to_cells = plan.kind == UnpoolPlan::kUnpool;
  const auto clear = [&](void* memory, int64_t bytes) {
    if (bytes > 0) Check(cudaMemsetAsync(memory, 0, bytes, call.stream));
  };
  clear(buffers.scratch, UnpoolScratchBytes(plan));
  if (to_cells) clear(buffers.outputs[0], geometry.InputElements() * SizeOf(plan.value_type));
  if (geometry.InputPlane() == 0) {  // No index is in range.
    return clear(buffers.outputs[0], geometry.OutputElements() * SizeOf(plan.value_type));
  }
  WithIndexType(geometry, [&](auto index_tag) {
    using Index = typename decltype(index_tag)::Type;
    const Planes<Index> planes{
        Divisor<Index>(geometry.inner), Divisor<Index>(geometry.InputPlane()),
        Divisor<Index>(geometry.OutputPlane()), static_cast<Index>(geometry.OutputElements())};
    auto* const bids = static_cast<Bid<Index>*>(buffers.scratch);
    const int64_t* const indices = buffers.Input<int64_t>(1);
    Launch(PlaceBids<Index>, planes.value_elements, call.stream, indices, bids, planes);
    WithBitsOf(plan.value_type, [&](auto tag) {
      using Bits = typename decltype(tag)::Type;
      Launch(CopyOwned<Bits, Index>, planes.value_elements, call.stream, buffers.Input<Bits>(0),
             indices, bids, buffers.Output<Bits>(0), to_cells, planes);
    });
  });
}

void PoolIndices(const CallOf<UnpoolPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  WithIndexType(geometry, [&](auto index_tag) {
    using Index = typename decltype(index_tag)::Type;
    Windows<Index> windows;
    for (int a = 0; a < kAxes; ++a) {
      windows.axes[a] = AxisAs<Index>(geometry.axes[a]);
      windows.outputs[a] = Divisor<Index>(geometry.axes[a].output);
      windows.sizes[a] = Divisor<Index>(geometry.axes[a].length);
    }
    windows.inner = Divisor<Index>(geometry.inner);
    windows.elements = geometry.OutputElements();
    windows.cells = geometry.WindowCells();
    WithOffsetType(call.plan.offset_type, [&](auto tag) {
      using Offset = typename decltype(tag)::Type;
      Launch(OffsetsToIndices<Offset, Index>, windows.elements, call.stream,
             call.buffers.Input<Offset>(0), call.buffers.Output<int64_t>(0), windows);
    });
  });
}

[[maybe_unused]] const bool kListed = RegisterKernels<UnpoolPlan>(
    "cuda", {{"indices", PoolIndices, nullptr, UnpoolPlan::MakesIndices},
             {"bids", Unpool, nullptr, nullptr, UnpoolScratchBytes}});

}  // namespace
}  // namespace tfops::cuda

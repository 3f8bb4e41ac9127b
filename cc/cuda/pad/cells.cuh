// Padding in any mode, and its gradient, at one position of the target.
#pragma once

#include "cuda/window/site.cuh"
#include "ops/pad.h"

namespace tfops::cuda {

template <class Index>
struct BorderedGrid {
  BorderedAxis<Index> depth, height, width;
  Divisor<Index> packs, columns, rows, slices;  // Of the target.

  BorderedGrid(const PadPlan& plan, int lanes)
      : depth(plan, 0),
        height(plan, 1),
        width(plan, 2),
        packs(plan.geometry.inner / lanes),
        columns(plan.kind == PadPlan::kPad ? width.output : width.input),
        rows(plan.kind == PadPlan::kPad ? height.output : height.input),
        slices(plan.kind == PadPlan::kPad ? depth.output : depth.input) {}
};

// One pack of `N` channels of the target.
template <class T, int N, class Index>
class PaddedCell {
 public:
  TFOPS_KERNEL_CODE PaddedCell(Index index, const BorderedGrid<Index>& grid) : grid_(grid) {
    pack_ = PopCoordinate(index, grid.packs), w_ = PopCoordinate(index, grid.columns);
    h_ = PopCoordinate(index, grid.rows), d_ = PopCoordinate(index, grid.slices), outer_ = index;
  }

  TFOPS_KERNEL_CODE Pack<T, N> Shown(const T* x, T fill) const {
    const auto &depth = grid_.depth, &height = grid_.height, &width = grid_.width;
    const Index d = depth.CellAt(d_), h = height.CellAt(h_), w = width.CellAt(w_);
    return Load((d | h | w) >= 0, x,
                ((outer_ * depth.input + d) * height.input + h) * width.input + w, fill);
  }

  // The gradient of a cell that has no copy in a border.
  TFOPS_KERNEL_CODE Pack<T, N> OwnCopy(const T* dy) const {
    const Index d = grid_.depth.OwnPosition(d_), h = grid_.height.OwnPosition(h_);
    const Index w = grid_.width.OwnPosition(w_);
    return Load((d | h | w) >= 0, dy, ResultRow(d, h) + w, T{});
  }

  TFOPS_KERNEL_CODE bool HasMoreCopies() const {
    return Holds(grid_.depth.copied, d_) | Holds(grid_.height.copied, h_) |
           Holds(grid_.width.copied, w_);
  }

  // In a fixed order.
  TFOPS_KERNEL_CODE Pack<T, N> SumOfCopies(const T* dy) const {
    const Copies<Index> slices = grid_.depth.CopiesOf(d_), rows = grid_.height.CopiesOf(h_);
    const Copies<Index> columns = grid_.width.CopiesOf(w_);
    Sum<Lanes<ComputeType<T>, N>, true> sum;
#pragma unroll 1
    for (Index i = 0; i < slices.Count(); ++i) {
#pragma unroll 1
      for (Index j = 0; j < rows.Count(); ++j) {
        const Index row = ResultRow(slices[i], rows[j]);
#pragma unroll 1
        for (Index k = 0; k < columns.Count(); ++k)
          sum.Add(Widen(Load(true, dy, row + columns[k], T{})));
      }
    }
    return Narrow<T>(sum.Total());
  }

 private:
  TFOPS_KERNEL_CODE Index ResultRow(Index d, Index h) const {
    return ((outer_ * grid_.depth.output + d) * grid_.height.output + h) * grid_.width.output;
  }
  TFOPS_KERNEL_CODE Pack<T, N> Load(bool real, const T* tensor, Index position, T fill) const {
    return LoadPackIf<N>(real, tensor + int64_t{position * grid_.packs.value + pack_} * N, fill);
  }

  const BorderedGrid<Index>& grid_;
  Index outer_, d_, h_, w_, pack_;
};

}  // namespace tfops::cuda

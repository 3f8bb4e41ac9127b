// A gradient's share of a tile. For each of its windows a thread owns the stride x stride input
// cells at which that window starts, and gathers into them from every window over them.
#pragma once

#include "cuda/window/taps.cuh"
#include "cuda/window/tile.cuh"

namespace tfops::cuda {

template <class T, class Tile>
class OwnedStrip {
  static constexpr int K = Tile::kLength, S = Tile::kStride, N = Tile::kLanes;
  static constexpr int kDown = Tile::kStrideDown;
  using Block = BlockOfTiles<Tile, Direction::kBackward>;

 public:
  // Along a row the owned columns are moved on by the padding, which aligns their wide store.
  static constexpr int kShift = Tile::kPad;
  static constexpr int kAbove =
      (Tile::kHeight - 1) / kDown;  // Earlier windows that reach the owned cells.
  static constexpr int kLeft = (K - 1 - kShift) / S;
  static constexpr int kWindowsAcross = kLeft + 1 + (S - 1 + kShift) / S;
  static constexpr int kRows = Tile::kWindowRows * kDown;

  TFOPS_KERNEL_CODE OwnedStrip(T* dx, const TileGrid& grid)
      : grid_(grid), block_(grid), output_(block_.Output(dx, grid)), place(block_.own) {
    // Skip the windows that own nothing but padding.
    place.row += grid.rows.before / kDown;
    if (!Tile::kAlongRow) place.column += grid.columns.before / S;
    inner = Tile::kAlongRow ? 1 : grid.inner;
    top = place.row * kDown - grid.rows.before;
    left = place.column * S - (Tile::kAlongRow ? 0 : grid.columns.before);
  }

  // Where owned column `q` lies in the `j`th window across; it may lie outside.
  static TFOPS_KERNEL_CODE constexpr int CellColumn(int q, int j) {
    return q + kShift - (j - kLeft) * S;
  }

  TFOPS_KERNEL_CODE int WindowRow(int r) const { return place.row + r * RateOf<Tile>(grid_.rows); }
  // The column of a lane's `j`th window across.
  TFOPS_KERNEL_CODE int WindowColumn(int j, int lane) const {
    return place.column + (j - kLeft) * RateOf<Tile>(grid_.columns) + (Tile::kAlongRow ? lane : 0);
  }

  // Loads the strip's `r`th row of windows from an image shaped like the result, with zeros
  // outside.
  template <class Element>
  TFOPS_KERNEL_CODE void LoadWindows(const Element* image, int r,
                                     Pack<Element, N> (&windows)[kWindowsAcross]) const {
    if constexpr (Tile::kRagged) {
      LoadUnalignedTaps(image, WindowRow(r), place.column - kLeft, grid_.rows.output,
                        grid_.columns.output, windows);
    } else {
      LoadTaps<Tile, kWindowsAcross, 1, kLeft>(image, WindowRow(r), place.column, grid_.rows.output,
                                               grid_.columns.output, inner, {}, windows,
                                               RateOf<Tile>(grid_.columns));
    }
  }

  TFOPS_KERNEL_CODE void StoreRow(int owned, const Pack<ComputeType<T>, N> (&sums)[S]) const {
    const int line = top + owned * RateOf<Tile>(grid_.rows);
    const bool real_row = block_.works && InRange(line, grid_.rows.input);
    const int row = (line * grid_.columns.input + left) * inner;
    if constexpr (Tile::kAlongRow) {
      const auto merged = Generate<N * S>([&](int i) { return sums[i % S][i / S]; });
      output_.StoreIf(real_row, row, Narrow<T>(merged));
    } else {
#pragma unroll
      for (int q = 0; q < S; ++q) {
        output_.StoreIf(real_row && InRange(left + q, grid_.columns.input), row + q * inner,
                        Narrow<T>(sums[q]));
      }
    }
  }

  // Every thread of the block calls this last.
  TFOPS_KERNEL_CODE void Flush() const { output_.Flush(); }

 private:
  const TileGrid& grid_;
  const Block block_;
  const typename Block::template OutputOf<T> output_;

 public:
  TilePlace place;
  int inner, top, left;  // `top` and `left` are the first owned cell.
};

}  // namespace tfops::cuda

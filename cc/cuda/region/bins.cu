// The region ops, with a thread for each bin and a few channels.
#include "cuda/region/tables.cuh"
#include "ops/pool.h"

namespace tfops::cuda {
namespace {

// All boxes take their turn on one slice of the channels before the next, which keeps more of the
// images in the cache.
constexpr int kPacksInSlice = 16;

struct Grid : RegionSettings {
  int slice_packs;
  int64_t threads;
};

template <class T, bool kPacked>
struct BinSite {
  static constexpr int N = kRegionLanes<T>;
  using S = ComputeType<T>;
  Bin<S> rows, columns;
  int64_t box, image, position, channel;

  TFOPS_KERNEL_CODE BinSite(const RegionTables<S>& tables, const Grid& grid) {
    int64_t rest = ThreadIndex<int64_t>();
    const auto pop = [&](int64_t size) {
      const int64_t coordinate = rest % size;
      rest /= size;
      return coordinate;
    };
    const int64_t pack = kPacked ? pop(grid.slice_packs) : 0, column = pop(grid.columns),
                  row = pop(grid.rows);
    box = pop(grid.boxes);
    channel = (rest * grid.slice_packs + pack) * N;
    position = row * grid.columns + column;
    image = Max<int64_t>(tables.footprints[box].image, 0);
    rows = tables.BinsOf(grid, box)[row], columns = tables.BinsOf(grid, box)[grid.rows + column];
  }

  TFOPS_KERNEL_CODE ChannelsOf<N, kPacked> Source(const Grid& grid) const {
    return {grid, image, grid.height * grid.width, channel};
  }
  TFOPS_KERNEL_CODE ChannelsOf<N, kPacked> Target(const Grid& grid) const {
    return {grid, box, int64_t{grid.rows} * grid.columns, channel};
  }
};

template <class T, bool kPacked>
__global__ void __launch_bounds__(kBlockThreads, 3)
    AlignBins(const T* x, T* y, const RegionTables<ComputeType<T>> tables,
              const __grid_constant__ Grid grid) {
  constexpr int kGroup = 4;  // Columns whose weights are held, and whose loads fly together.
  using V = Lanes<ComputeType<T>, kRegionLanes<T>>;
  if (ThreadIndex<int64_t>() >= grid.threads) return;
  const BinSite<T, kPacked> site(tables, grid);
  const auto source = site.Source(grid);
  const int row_taps = site.rows.Taps(), column_taps = site.columns.Taps();
  Sum<V, true> sum;
  for (int first = 0; first < column_taps; first += kGroup) {
    const auto cells =
        Generate<kGroup>([&](int j) { return site.columns.CellOf(first + j, grid.width); });
    const auto weights = Generate<kGroup>([&](int j) {
      return first + j < column_taps ? site.columns.Weight(cells[j], grid.width) : 0;
    });
#pragma unroll 2
    for (int tap = 0; tap < row_taps; ++tap) {
      const int h = site.rows.CellOf(tap, grid.height);
      const auto weight = site.rows.Weight(h, grid.height);
      auto across = V::Splat(0);
#pragma unroll
      for (int j = 0; j < kGroup; ++j) {
        const auto values =
            source.LoadIf(weight != 0 && weights[j] != 0, x, h * grid.width + cells[j], T{});
        across = across + V::Splat(weights[j]) * Widen(values);
      }
      sum.Add(V::Splat(weight) * across);
    }
  }
  site.Target(grid).Store(y, site.position, Narrow<T>(sum.Total()));
}

template <class T, bool kPacked>
__global__ void __launch_bounds__(kBlockThreads)
    MaxBins(const T* x, T* y, int64_t* indices, const RegionTables<ComputeType<T>> tables,
            const __grid_constant__ Grid grid) {
  constexpr int kGroup = 4, N = kRegionLanes<T>;
  using V = Lanes<ComputeType<T>, N>;
  if (ThreadIndex<int64_t>() >= grid.threads) return;
  const BinSite<T, kPacked> site(tables, grid);
  const auto source = site.Source(grid);
  const auto &rows = site.rows, &columns = site.columns;
  const bool empty = rows.begin >= rows.end || columns.begin >= columns.end;
  auto best = V::Splat(empty ? 0 : -INFINITY);
  auto index = V::SplatInt(empty ? kNoCell : rows.begin * grid.width + columns.begin);
  for (int h = rows.begin; h < rows.end; ++h) {
    for (int first = columns.begin; first < columns.end; first += kGroup) {
#pragma unroll
      for (int w = first; w < first + kGroup; ++w) {
        const int cell = h * grid.width + w;
        const auto value = Widen(source.LoadIf(w < columns.end, x, cell, FillValue<T>(-INFINITY)));
        const auto wins = Beats(value, best);
        best = V::Select(wins, value, best), index = V::Select(wins, V::SplatInt(cell), index);
      }
    }
  }
  const auto target = site.Target(grid);
  target.Store(y, site.position, Narrow<T>(best));
  if (indices)
    target.Store(indices, site.position, Generate<N>([&](int i) { return int64_t{index[i]}; }));
}

void Run(const CallOf<RegionPlan>& call) {
  const RegionPlan& plan = call.plan;
  WithChannels(plan, [&](auto tag, auto packed) {
    using T = typename decltype(tag)::Type;
    constexpr bool kPacked = decltype(packed)::value;
    const auto tables = DescribeBoxes<ComputeType<T>>(call);
    const int64_t packs = CeilDiv<int64_t>(plan.channels, kRegionLanes<T>);
    const int64_t slice = kPacked ? Min<int64_t>(packs, kPacksInSlice) : 1;
    const Grid grid{plan, static_cast<int>(slice),
                    CeilDiv(packs, slice) * slice * plan.boxes * plan.rows * plan.columns};
    const T* const x = call.buffers.Input<T>(0);
    T* const y = call.buffers.Output<T>(0);
    plan.IsAlign() ? Launch(AlignBins<T, kPacked>, grid.threads, call.stream, x, y, tables, grid)
                   : Launch(MaxBins<T, kPacked>, grid.threads, call.stream, x, y,
                            call.buffers.Output<int64_t>(1), tables, grid);
  });
}

}  // namespace

extern const Kernel<RegionPlan> kRegionBins{"bins", Run, nullptr, nullptr, RegionPlan::Scratch};

}  // namespace tfops::cuda

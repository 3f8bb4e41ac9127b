// Padding in any mode, and its gradient. A thread writes a pack of channels, or a few elements of a
// row that each have their own position.
#include "cuda/window/site.cuh"
#include "ops/pad.h"

namespace tfops::cuda {
namespace {

template <class Index>
struct Grid {
  BorderedAxis<Index> axes[kAxes];
  Divisor<Index> packs, groups, height, depth;  // Of the target. A group is a thread's packs.
  Index row_packs, threads;
};

// A thread's first pack in its row, and that row.
template <class Index>
struct Place {
  Index pack, h, d, outer;
  int64_t target;  // In packs.

  TFOPS_KERNEL_CODE Place(const Grid<Index>& grid, int packs_per_thread)
      : outer(ThreadIndex<Index>()) {
    pack = PopCoordinate(outer, grid.groups) * packs_per_thread;
    target = int64_t{outer} * grid.row_packs + pack;
    h = PopCoordinate(outer, grid.height);
    d = PopCoordinate(outer, grid.depth);
  }
};

// Stores the packs that lie in the row, at once if it can.
template <class T, int N, int kPacks, class Index>
TFOPS_KERNEL_CODE void StoreGroup(T* target, const Pack<Pack<T, N>, kPacks>& packs, Index in_row) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(target) % sizeof packs == 0;
  if (kPacks == 1 || (aligned && in_row >= kPacks)) {
    StorePack(target, BitCast<Pack<T, N * kPacks>>(packs));
  } else {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) StorePackIf(i < in_row, target + i * N, packs[i]);
  }
}

template <class T, int N, int kPacks, class Index>
__global__ void __launch_bounds__(kBlockThreads)
    Extend(const T* x, T* y, ComputeType<T> value, const __grid_constant__ Grid<Index> grid) {
  if (ThreadIndex<Index>() >= grid.threads) return;
  const Place<Index> place(grid, kPacks);
  const auto &depth = grid.axes[0], &height = grid.axes[1], &width = grid.axes[2];
  const Index d = depth.CellAt(place.d), h = height.CellAt(place.h);
  const Index row = (place.outer * depth.input + d) * height.input + h;
  x = Opaque(x + int64_t{row} * (width.input * grid.packs.value) * N);
  const T fill = Narrow<T>(value);
  const auto packs = Generate<kPacks>([&](int i) {
    Index position = place.pack + i;
    const bool in_row = position < grid.row_packs;
    const Index pack = PopCoordinate(position, grid.packs), w = width.CellAt(position);
    return LoadPackIf<N>(in_row && (d | h | w) >= 0, x + (w * grid.packs.value + pack) * N, fill);
  });
  StoreGroup(y + place.target * N, packs, grid.row_packs - place.pack);
}

// Each cell sums its copies, in a fixed order.
template <class T, int N, int kPacks, class Index>
__global__ void __launch_bounds__(kBlockThreads)
    Fold(const T* dy, T* dx, const __grid_constant__ Grid<Index> grid) {
  if (ThreadIndex<Index>() >= grid.threads) return;
  const Place<Index> place(grid, kPacks);
  const auto &depth = grid.axes[0], &height = grid.axes[1], &width = grid.axes[2];
  const auto row_at = [&](Index d, Index h) {
    const Index row = (place.outer * depth.output + d) * height.output + h;
    return dy + int64_t{row} * (width.output * grid.packs.value) * N;
  };
  const Index d = place.d - depth.cut, h = place.h - height.cut;
  const bool kept_row = d >= 0 && d < depth.kept && h >= 0 && h < height.kept;
  const T* const own_row = Opaque(row_at(depth.lead + d, height.lead + h));
  const auto is_plain = [](const BorderedAxis<Index>& axis, Index q) {
    return q >= axis.Margin() && q < axis.kept - axis.Margin();
  };
  const bool plain_row = is_plain(depth, d) && is_plain(height, h);
  unsigned unfinished = 0;  // A bit for each pack that may have more copies.
  auto packs = Generate<kPacks>([&](int i) {
    const Index w = (place.pack + i) / grid.packs - width.cut;
    const bool kept = kept_row && w >= 0 && w < width.kept;
    unfinished |= (kept && !(plain_row && is_plain(width, w))) << i;
    const Index shift = (width.lead - width.cut) * grid.packs.value;
    return LoadPackIf<N>(kept, own_row + (place.pack + i + shift) * N, T{});
  });
  for (; unfinished; unfinished &= unfinished - 1) {
    const int chosen = __ffs(unfinished) - 1;
    Index position = place.pack + chosen;
    const Index pack = PopCoordinate(position, grid.packs);
    const Copies<Index> columns = width.CopiesOf(position);
    if (plain_row && columns.Count() == 1) continue;
    Sum<Lanes<ComputeType<T>, N>, true> sum;
    const auto add_row = [&](const T* row) {
#pragma unroll 2
      for (Index k = 0; k < columns.Count(); ++k) {
        sum.Add(Widen(LoadPackIf<N>(true, row + (columns[k] * grid.packs.value + pack) * N, T{})));
      }
    };
    if (plain_row) {
      add_row(own_row);
    } else {
      const Copies<Index> slices = depth.CopiesOf(place.d), rows = height.CopiesOf(place.h);
#pragma unroll 1
      for (Index i = 0; i < slices.Count(); ++i) {
#pragma unroll 1
        for (Index j = 0; j < rows.Count(); ++j) add_row(row_at(slices[i], rows[j]));
      }
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      if (i == chosen) packs[i] = Narrow<T>(sum.Total());
    }
  }
  StoreGroup(dx + place.target * N, packs, grid.row_packs - place.pack);
}

template <class T, int N, int kPacks, class Index>
void LaunchAs(const CallOf<PadPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  const bool forward = call.plan.kind == PadPlan::kPad;
  const auto size = [&](int a) {
    return forward ? geometry.axes[a].output : geometry.axes[a].input;
  };
  const int64_t packs = geometry.inner / N, groups = CeilDiv<int64_t>(size(2) * packs, kPacks);
  const Grid<Index> grid{{{call.plan, 0}, {call.plan, 1}, {call.plan, 2}},
                         Divisor<Index>(packs),
                         Divisor<Index>(groups),
                         Divisor<Index>(size(1)),
                         Divisor<Index>(size(0)),
                         static_cast<Index>(size(2) * packs),
                         static_cast<Index>(geometry.outer * size(0) * size(1) * groups)};
  const T* const source = call.buffers.Input<T>(0);
  T* const target = call.buffers.Output<T>(0);
  forward ? Launch(Extend<T, N, kPacks, Index>, grid.threads, call.stream, source, target,
                   static_cast<ComputeType<T>>(call.plan.value), grid)
          : Launch(Fold<T, N, kPacks, Index>, grid.threads, call.stream, source, target, grid);
}

void Run(const CallOf<PadPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    constexpr int kWide = 16 / sizeof(T);
    // Rows and threads are counted in an Index, and so is a row's place; a tensor's is not.
    int64_t rows = geometry.outer;
    for (int a = 0; a < 2; ++a) rows *= Max(geometry.axes[a].input, geometry.axes[a].output);
    const int64_t row = Max(geometry.axes[2].input, geometry.axes[2].output) * geometry.inner;
    if (row > kIntRange / 4 || 1.0 * rows * CeilDiv<int64_t>(row + 1, kWide) > kIntRange / 4) {
      return LaunchAs<T, 1, kWide, int64_t>(call);
    }
    call.plan.aligned&& geometry.inner % kWide == 0 ? LaunchAs<T, kWide, 1, int>(call)
                                                    : LaunchAs<T, 1, kWide, int>(call);
  });
}

}  // namespace

extern const Kernel<PadPlan> kPadGeneral{"general", Run};

}  // namespace tfops::cuda

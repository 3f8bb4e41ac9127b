// The general kernel: any windowed op and any window, one thread for each position and few lanes.
#include "common/window_dispatch.h"
#include "cuda/site.cuh"

namespace tfops::cuda {
namespace {

constexpr int kLanes = 4;
constexpr int kMostLanes = 8;
// Past this many cells, a window's sum is taken in blocks, which only the 64-bit kernel does.
constexpr int64_t kMostCellsSummedPlainly = 4096;

template <class Index>
struct Grid {
  BasicAxis<Index> axes[kAxes];
  Divisor<Index> strides[kAxes];
  Divisor<Index> targets[kAxes];
  Divisor<Index> packs;  // Along the inner axis.
  Index inner;
  Index source_image, target_image;
  Index images;
  int images_per_thread;
  Index threads;
};

template <class Op, int N, class Index, bool kSpread, int kColumns>
__global__ void __launch_bounds__(kBlockThreads)
    Gather(const Op op, const __grid_constant__ Grid<Index> grid) {
  constexpr Direction kDirection = Op::kDirection;
  Index index = ThreadIndex<Index>();
  if (index >= grid.threads) return;
  // With too few images to spread over, every lane computes the same one.
  const bool spread = kSpread && grid.images_per_thread > 1;
  Site<ComputeType<typename Op::Value>, N, Index, kDirection, kSpread, kColumns> site{
      {}, grid.axes, grid.inner, spread ? grid.source_image : 0, spread ? grid.target_image : 0};
  const Index thread = index;
  const Index channel = PopCoordinate(index, grid.packs) * (kSpread ? 1 : N);
#pragma unroll
  for (int a = kAxes - 1; a >= 0; --a) {
    site.position[a] = PopCoordinate(index, grid.targets[a]);
    site.reach[a] = ReachOf<kDirection>(grid.axes[a], site.position[a], grid.strides[a]);
  }
  // The last images are shared with the group before, which writes the same values.
  const Index image = spread ? Min<Index>(index * N, grid.images - N) : index;
  site.source_image = int64_t{image} * grid.source_image + channel;
  site.target = kSpread ? thread + int64_t{image - index} * grid.target_image : int64_t{thread} * N;
  op(site);
}

template <int N, class Index, bool kSpread, int kColumns, class Op>
void LaunchGather(const Op& op, const Call& call) {
  const Geometry& geometry = call.plan.geometry;
  const bool forward = Op::kDirection == Direction::kForward;
  const int channels = kSpread ? 1 : N;
  Grid<Index> grid;
  for (int a = 0; a < kAxes; ++a) {
    grid.axes[a] = AxisAs<Index>(geometry.axes[a]);
    grid.strides[a] = Divisor<Index>(geometry.axes[a].stride);
    grid.targets[a] = Divisor<Index>(TargetExtent<Op::kDirection>(geometry.axes[a]));
  }
  grid.packs = Divisor<Index>(geometry.inner / channels);
  grid.inner = geometry.inner;
  grid.source_image = (forward ? geometry.InputPlane() : geometry.OutputPlane()) * geometry.inner;
  grid.target_image = (forward ? geometry.OutputPlane() : geometry.InputPlane()) * geometry.inner;
  grid.images = geometry.outer;
  grid.images_per_thread = kSpread && geometry.outer >= N ? N : 1;
  grid.threads =
      CeilDiv<int64_t>(geometry.outer, grid.images_per_thread) * grid.target_image / channels;
  Launch(Gather<Op, N, Index, kSpread, kColumns>, grid.threads, call.stream, op, grid);
}

// Every size of group is another kernel to compile, so only the common ops have a choice.
template <bool kSpread, class Op>
void LaunchWithBestGroup(const Op& op, const Call& call) {
  constexpr bool kForward = Op::kDirection == Direction::kForward;
  // A gradient has many positions and few taps, so more lanes to a thread save much index work.
  if constexpr (kSpread && !kForward && std::is_same_v<typename Op::Value, float>) {
    if (call.plan.geometry.outer >= 8 * kMostLanes &&
        LongestReach<Op::kDirection>(call.plan.geometry.axes[2]) == 2) {
      return LaunchGather<kMostLanes, int, kSpread, 2>(op, call);
    }
  }
  if constexpr (kIsCommonPooling<Op>) {
    const int64_t columns = LongestReach<Op::kDirection>(call.plan.geometry.axes[2]);
    if constexpr (!kForward) {
      if (columns == 1) return LaunchGather<kLanes, int, kSpread, 1>(op, call);
    }
    if (columns <= 2 || columns == 4) return LaunchGather<kLanes, int, kSpread, 2>(op, call);
  }
  LaunchGather<kLanes, int, kSpread, kForward || kIsCommonPooling<Op> ? 3 : 2>(op, call);
}

}  // namespace

void Windowed(const Call& call) {
  const Geometry& geometry = call.plan.geometry;
  const bool packed = geometry.inner % kLanes == 0 && call.IsAligned();
  const int64_t image = Max(geometry.InputPlane(), geometry.OutputPlane()) * geometry.inner;
  const bool narrow = ImageFitsInt(geometry) && (packed || image * kMostLanes < kIntRange) &&
                      CeilDiv<int64_t>(geometry.outer, kLanes) * image < kIntRange;
  WithFloatType(call.plan.value_type, [&](auto tag) {
    ForEachPass<typename decltype(tag)::Type>(call.plan, call.buffers, [&](const auto& op) {
      const bool long_sum =
          op.kDirection == Direction::kForward && geometry.WindowCells() > kMostCellsSummedPlainly;
      if (!narrow || long_sum) return LaunchGather<1, int64_t, false, 1>(op, call);
      packed ? LaunchWithBestGroup<false>(op, call) : LaunchWithBestGroup<true>(op, call);
    });
  });
}

}  // namespace tfops::cuda

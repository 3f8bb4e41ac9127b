// A walk for square windows of stride 1. A thread goes down one column of the input and the same
// column of the result, some rows at a time, and reads its neighbours' values from shared memory.
#pragma once

#include "cuda/device/launch.cuh"
#include "cuda/window/taps.cuh"

namespace tfops::cuda {

inline constexpr int kMostWalkers = 512;  // In a block.
// A row of shared memory. Each channel of each image has a line of slots, with zeros between lines.
inline constexpr int kSlots = 576;

struct WalkGrid {
  BasicAxis<int> rows, columns;
  Divisor<int> channels, span;  // A block's channels and columns. It may hold several images.
  Divisor<int> channel_groups, spans;
  Divisor<int> segments;  // Of the rows, if there are too few columns to fill the GPU.
  int images_per_block, images, inner;
  int lead,
      written;  // A span's columns that only supply neighbours, and then those that it writes.
  int segment;
  int line_slots;
};

// One column of one channel of a tensor, which is zero outside its first `rows` rows.
template <class T>
struct Column {
  T* top;
  int pitch;
  int rows;

  template <int kCount>
  TFOPS_KERNEL_CODE void Load(int first, std::remove_const_t<T> (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = LoadEarlyIf(InRange(first + i, rows), top + (first + i) * pitch);
    }
  }
};

// The rows from `begin` on that a thread writes.
template <class T>
struct WrittenColumn {
  T* top;
  int pitch;
  int begin, count;

  TFOPS_KERNEL_CODE void Store(int row, T value) const {
    StorePackIf(InRange(row - begin, count), top + row * pitch, Repeat<1>(value));
  }
};

template <int K, Direction kDirection>
class ColumnWalk {
  static constexpr bool kForward = kDirection == Direction::kForward;

 public:
  static constexpr int kRows = K == 7 ? 7 : 6;  // Of a step.

  TFOPS_KERNEL_CODE explicit ColumnWalk(const WalkGrid& grid) : grid_(grid) {
    int thread = threadIdx.x, block = blockIdx.x;
    const int channel = PopCoordinate(thread, grid.channels);
    const int place = PopCoordinate(thread, grid.span);
    slot = K - 1 + (thread * grid.channels.value + channel) * grid.line_slots + place;
    channel_ = PopCoordinate(block, grid.channel_groups) * grid.channels.value + channel;
    column_ = PopCoordinate(block, grid.spans) * grid.written + place - grid.lead;
    begin_ = PopCoordinate(block, grid.segments) * grid.segment;
    end_ = Min(begin_ + grid.segment, TargetSize<kDirection>(grid.rows));
    image_ = block * grid.images_per_block + thread;
    writes_ = InRange(place - grid.lead, grid.written);
    const int above = kForward ? grid.rows.before : K - 1;
    start = Max(begin_ - above, 0);
    stop = end_ + K - 1 - (kForward ? above : 0);
  }

  // The row of windows that ends on an input row.
  TFOPS_KERNEL_CODE int WindowsEndingAt(int row) const { return row + grid_.rows.before - (K - 1); }
  // The input row on which the first written row of windows ends.
  TFOPS_KERNEL_CODE int FirstWindowsEnd() const { return begin_ - WindowsEndingAt(0); }
  // The slots of this column's window, and of the windows over this column, start here.
  TFOPS_KERNEL_CODE int FirstCellSlot() const { return slot - grid_.columns.before; }
  TFOPS_KERNEL_CODE int FirstWindowSlot() const { return slot + grid_.columns.before - (K - 1); }

  template <class T>
  TFOPS_KERNEL_CODE Column<T> InInput(T* tensor) const {
    return In(tensor, grid_.rows.input, grid_.columns.input, stop);
  }
  template <class T>
  TFOPS_KERNEL_CODE Column<T> InResult(T* tensor) const {
    return In(tensor, grid_.rows.output, grid_.columns.output, WindowsEndingAt(stop));
  }
  template <class T>
  TFOPS_KERNEL_CODE WrittenColumn<T> Written(T* tensor) const {
    const Column<T> column = kForward ? InResult(tensor) : InInput(tensor);
    return {column.top, column.pitch, begin_, writes_ && column.rows > 0 ? end_ - begin_ : 0};
  }

  int slot;
  int start, stop;  // The input rows to walk, some of them padding.

 private:
  template <class T>
  TFOPS_KERNEL_CODE Column<T> In(T* tensor, int height, int width, int rows_needed) const {
    const bool real = image_ < grid_.images && channel_ < grid_.inner && InRange(column_, width);
    const int pitch = width * grid_.inner;
    const int64_t top = int64_t{image_} * (height * pitch) + column_ * grid_.inner + channel_;
    return {Opaque(tensor + top), pitch, real ? Min(height, rows_needed) : 0};
  }

  const WalkGrid& grid_;
  int image_, channel_, column_, begin_, end_;
  bool writes_;
};

// Every thread of the block calls this first.
template <int kRows>
TFOPS_KERNEL_CODE void ClearSlots(float (&rows)[kRows][kSlots]) {
  for (int slot = threadIdx.x; slot < kSlots; slot += blockDim.x) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) rows[i][slot] = 0;
  }
  __syncthreads();
}

// Moves the last `kKept` values to the front, for the next step.
template <int kKept, class T, int kCount>
TFOPS_KERNEL_CODE void CarryOver(T (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kKept; ++i) values[i] = values[kCount - kKept + i];
}

// Whether a walk's indices fit an int, those of the rows and columns just outside an image too.
inline bool WalkFitsInt(const Geometry& geometry) {
  constexpr int64_t kMargin = 32;
  const Axis &rows = geometry.axes[1], &columns = geometry.axes[2];
  if (!ImageFitsInt(geometry)) return false;
  const int64_t image = (rows.input + kMargin) * (columns.input + kMargin) * geometry.inner;
  return image < kIntRange / 2 &&
         geometry.outer * geometry.inner * CeilDiv(columns.input, kMargin) < kIntRange / 2;
}

// The length of the plan's window if a walk can take it, or else 0.
inline int WalkedWindow(const WindowPlan& plan) {
  const Square window = plan.geometry.SquareWindow();
  const bool walks = plan.value_type != DType::kFloat64 && window.stride == 1 &&
                     window.length <= 7 && WalkFitsInt(plan.geometry);
  return walks ? window.length : 0;
}

template <Direction kDirection>
WalkGrid PlanWalk(const Geometry& geometry, int element) {
  constexpr int kFewestChannels = 8;  // A sector of floats.
  constexpr int kUsualWalkers = 256;
  constexpr int64_t kWalkersThatFillAGpu = 1 << 18;
  constexpr bool kForward = kDirection == Direction::kForward;
  WalkGrid grid;
  grid.rows = AxisAs<int>(geometry.axes[1]), grid.columns = AxisAs<int>(geometry.axes[2]);
  grid.images = geometry.outer, grid.inner = geometry.inner;
  const int gap = grid.columns.length - 1, halo = (kForward ? 1 : 2) * gap;
  const int width = Max(grid.columns.input, grid.columns.output);

  // An odd multiple of a warp's columns puts the lines of its channels in different banks.
  const auto line_slots = [&](int channels, int span) {
    const int columns = channels > 1 && kWarp % channels == 0 ? kWarp / channels : 0;
    return columns ? (CeilDiv(span + gap, columns) | 1) * columns : span + gap;
  };
  const auto fits = [&](int channels, int span, int images, int walkers) {
    return channels * span * images <= walkers &&
           gap + channels * images * line_slots(channels, span) <= kSlots;
  };
  // More channels give fuller cache lines, but leave room for fewer columns beside the halo.
  const bool wide = halo * element <= 16 && grid.inner % (2 * kFewestChannels) == 0;
  int channels = Min(grid.inner, wide ? 2 * kFewestChannels : kFewestChannels);
  while (grid.inner % (2 * channels) == 0 && fits(2 * channels, width, 1, kUsualWalkers)) {
    channels *= 2;
  }
  if (fits(grid.inner, width, 1, kMostWalkers)) channels = grid.inner;

  int span = width;
  grid.lead = 0, grid.written = width;
  if (!fits(channels, span, 1, kMostWalkers)) {
    span = kMostWalkers / channels;
    while (!fits(channels, span, 1, kMostWalkers)) --span;
    grid.lead = kForward ? grid.columns.before : gap;
    grid.written = CeilDiv(width, CeilDiv(width, span - halo));
    span = grid.written + halo;
  }
  grid.images_per_block = 1;
  while (fits(channels, span, grid.images_per_block + 1, kUsualWalkers)) ++grid.images_per_block;

  const int height = TargetSize<kDirection>(grid.rows);
  const int64_t wanted = CeilDiv(kWalkersThatFillAGpu, geometry.outer * geometry.inner * width);
  grid.segment = CeilDiv<int>(height, Max<int64_t>(Min<int64_t>(wanted, height / (3 * halo)), 1));
  grid.segments = Divisor<int>(CeilDiv(height, grid.segment));
  grid.channels = Divisor<int>(channels);
  grid.channel_groups = Divisor<int>(CeilDiv(grid.inner, channels));
  grid.span = Divisor<int>(span);
  grid.spans = Divisor<int>(CeilDiv(width, grid.written));
  grid.line_slots = line_slots(channels, span);
  return grid;
}

template <Direction kDirection, class Function, class P, class... Tensors>
void LaunchWalk(Function kernel, const CallOf<P>& call, Tensors... tensors) {
  const WalkGrid grid = PlanWalk<kDirection>(call.plan.geometry, SizeOf(call.plan.value_type));
  const int blocks = CeilDiv(grid.images, grid.images_per_block) * grid.segments.value *
                     grid.spans.value * grid.channel_groups.value;
  const int walkers = grid.images_per_block * grid.span.value * grid.channels.value;
  kernel<<<blocks, walkers, 0, call.stream>>>(tensors..., grid);
  Check(cudaGetLastError());
}

}  // namespace tfops::cuda

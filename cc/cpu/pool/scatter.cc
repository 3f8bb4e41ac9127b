// The gradient from offsets, where sending each window's gradient to its cell is less work than
// asking every window over each cell. An image belongs to one task, so the order of sums is fixed.
#include <algorithm>
#include <array>
#include <vector>

#include "cpu/simd/prefetch.h"
#include "ops/pool.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

constexpr int64_t kAhead = 512;  // Elements.

using Cell = std::array<int64_t, kAxes>;

template <class T, class Offset>
class Scatter {
 public:
  explicit Scatter(const Geometry& geometry)
      : geometry_(geometry),
        cells_(geometry.WindowCells()),
        elements_(geometry.InputPlane() * geometry.inner),
        per_window_(Min<int64_t>(CeilDiv(geometry.InputPlane(), geometry.OutputPlane()), 16)) {
    if constexpr (sizeof(Offset) == 1) {
      for (int offset = 0; offset < cells_; ++offset) {
        const Cell cell = table_[offset] = Decode(offset);
        distances_[offset] = Address(cell);
      }
    }
  }

  void Image(const T* dy, const Offset* offsets, T* dx) const {
    const auto& axes = geometry_.axes;
    const int64_t row_of_windows = axes[2].output * geometry_.inner;
    int64_t cleared = 0;
    int64_t upcoming = kAhead + Address({Min(axes[0].length, axes[0].input) - 1,
                                         Min(axes[1].length, axes[1].input), 0});
    for (int64_t d = 0; d < axes[0].output; ++d) {
      for (int64_t h = 0; h < axes[1].output; ++h) {
        const Cell start = {d * axes[0].stride - axes[0].before,
                            h * axes[1].stride - axes[1].before, -axes[2].before};
        // Clearing only as far as these windows reach keeps their cells in the cache.
        const int64_t last_slice = Min(start[0] + axes[0].length, axes[0].input) - 1;
        const int64_t rows =
            last_slice * axes[1].input + Min(start[1] + axes[1].length, axes[1].input);
        Clear(dx, cleared, rows * axes[2].input * geometry_.inner);
        Row(start, dy, offsets, dx, upcoming);
        dy += row_of_windows, offsets += row_of_windows, upcoming += row_of_windows * per_window_;
      }
    }
    Clear(dx, cleared, elements_);
  }

 private:
  // A row of windows from `start` on. It prefetches `dx` from element `upcoming` on.
  TFOPS_INLINE void Row(Cell start, const T* dy, const Offset* offsets, T* dx,
                        int64_t upcoming) const {
    const Axis columns = geometry_.axes[2];
    const int64_t inner = geometry_.inner, cells = cells_, per_window = per_window_;
    const bool whole_rows = sizeof(Offset) == 1 && IsWhole(0, start[0]) && IsWhole(1, start[1]);
    T* const origin = whole_rows ? dx + Address({start[0], start[1], 0}) : dx;
    for (int64_t w = 0; w < columns.output; ++w, start[2] += columns.stride) {
      if (whole_rows && IsWhole(2, start[2])) {
        T* const corner = origin + start[2] * inner;
        for (int64_t channel = 0; channel < inner; ++channel) {
          PrefetchAhead(dx, upcoming + channel * per_window);
          const Offset offset = offsets[channel];
          if (offset < cells) corner[distances_[offset] + channel] += dy[channel];
        }
      } else {
        PrefetchAhead(dx, upcoming);
        Window(start, dy, offsets, dx);
      }
      dy += inner, offsets += inner, upcoming += inner * per_window;
    }
  }

  void Clear(T* dx, int64_t& cleared, int64_t needed) const {
    constexpr int64_t kFewestWorthACall = 256;
    if (needed <= cleared) return;
    const int64_t end = Min(Max(needed, cleared + kFewestWorthACall), elements_);
    std::fill(dx + cleared, dx + end, T{0});
    cleared = end;
  }

  bool IsWhole(int axis, int64_t start) const {
    return start >= 0 && start + geometry_.axes[axis].length <= geometry_.axes[axis].input;
  }

  int64_t Address(const Cell& cell) const {
    const auto& axes = geometry_.axes;
    return ((cell[0] * axes[1].input + cell[1]) * axes[2].input + cell[2]) * geometry_.inner;
  }

  Cell Decode(int64_t offset) const {
    const int64_t width = geometry_.axes[2].length, height = geometry_.axes[1].length;
    return {offset / width / height, offset / width % height, offset % width};
  }

  // An offset becomes an address only once it is known to name a real cell.
  TFOPS_INLINE void Window(const Cell& start, const T* dy, const Offset* offsets, T* dx) const {
    const std::uint64_t depth = geometry_.axes[0].input, height = geometry_.axes[1].input,
                        width = geometry_.axes[2].input, cells = cells_;
    for (int64_t channel = 0, inner = geometry_.inner; channel < inner; ++channel) {
      const auto offset = static_cast<std::uint64_t>(offsets[channel]);
      if (offset >= cells) continue;
      const Cell cell = sizeof(Offset) == 1 ? table_[offset] : Decode(offset);
      const std::uint64_t d = start[0] + cell[0], h = start[1] + cell[1], w = start[2] + cell[2];
      if (d < depth && h < height && w < width) {
        dx[((d * height + h) * width + w) * inner + channel] += dy[channel];
      }
    }
  }

  const Geometry geometry_;
  const int64_t cells_, elements_;
  const int64_t per_window_;  // How far each window moves the prefetching on, up to a cache line.
  Cell table_[kMaxByteOffsetCells];
  int64_t distances_[kMaxByteOffsetCells];  // From the first cell of a whole window.
};

// For many small planes, which would spend longer finding their windows than scattering. A table
// holds the index of each cell of each window.
class PlaneTable {
 public:
  static bool Suits(const PoolPlan& plan) {
    constexpr int64_t kMostEntries = 16384;
    constexpr int64_t kUsesThatRepayAnEntry = 8;
    const Geometry& geometry = plan.geometry;
    return plan.offset_type == DType::kUInt8 && geometry.inner == 1 &&
           geometry.outer / kUsesThatRepayAnEntry >= geometry.WindowCells() &&
           geometry.InputPlane() <= kMostEntries &&
           geometry.OutputPlane() <= kMostEntries / geometry.WindowCells();
  }

  explicit PlaneTable(const Geometry& geometry)
      : plane_(geometry.InputPlane()),
        windows_(geometry.OutputPlane()),
        cells_(geometry.WindowCells()) {
    const auto& axes = geometry.axes;
    // Moves on in row-major order, and wraps around at the end.
    const auto advance = [&](int64_t (&index)[kAxes], int64_t Axis::* size) {
      for (int a = kAxes - 1; a >= 0 && ++index[a] == axes[a].*size; --a) index[a] = 0;
    };
    indices_.reserve(windows_ * cells_);
    int64_t window[kAxes] = {}, cell[kAxes] = {};
    for (int64_t w = 0; w < windows_; ++w, advance(window, &Axis::output)) {
      for (int64_t c = 0; c < cells_; ++c, advance(cell, &Axis::length)) {
        indices_.push_back(static_cast<std::int16_t>(PlaneIndex(axes, window, cell)));
      }
    }
  }

  template <class T>
  void Planes(const T* dy, const std::uint8_t* offsets, T* dx, int64_t planes) const {
    const int64_t plane = plane_, windows = windows_, cells = cells_;
    const int64_t group = CeilDiv(kAhead / 2, plane);
    for (int64_t index = 0, cleared = 0; index < planes; ++index, dx += plane) {
      if (index == cleared) {
        cleared = Min(index + group, planes);
        std::fill_n(dx, (cleared - index) * plane, T{0});
      }
      for (int64_t i = 0; i < plane; i += kPerCacheLine<T>)
        PrefetchAhead(dx, Max(plane, 2 * kAhead) + i);
      const std::int16_t* indices = indices_.data();
      for (const T* const end = dy + windows; dy < end; ++dy, ++offsets, indices += cells) {
        if (*offsets < cells && indices[*offsets] >= 0) dx[indices[*offsets]] += *dy;
      }
    }
  }

 private:
  const int64_t plane_, windows_, cells_;
  std::vector<std::int16_t> indices_;  // -1 for padding.
};

template <class T>
void RunAs(const PoolPlan& plan, const Buffers& buffers, Workers& workers) {
  const Geometry& geometry = plan.geometry;
  const int64_t image = geometry.InputPlane() * geometry.inner;
  const int64_t windows = geometry.OutputPlane() * geometry.inner;
  const int64_t cycles = image + 6 * windows;
  const T* const dy = buffers.Input<T>(0);
  T* const dx = buffers.Output<T>(0);
  if (PlaneTable::Suits(plan)) {
    const PlaneTable table(geometry);
    return workers.Run(geometry.outer, cycles, [&](int64_t begin, int64_t end) {
      table.Planes(dy + begin * windows, buffers.Input<std::uint8_t>(1) + begin * windows,
                   dx + begin * image, end - begin);
    });
  }
  WithOffsetType(plan.offset_type, [&](auto tag) {
    using Offset = typename decltype(tag)::Type;
    const Scatter<T, Offset> scatter(geometry);
    workers.Run(geometry.outer, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        scatter.Image(dy + i * windows, buffers.Input<Offset>(1) + i * windows, dx + i * image);
      }
    });
  });
}

bool Covers(const PoolPlan& plan) {
  constexpr int64_t kNarrowestVector = 8;
  const Geometry& geometry = plan.geometry;
  const int64_t windows_over_a_cell = geometry.MostTaps<Direction::kBackward>();
  const bool less_work = geometry.inner < kNarrowestVector || windows_over_a_cell > 9 ||
                         geometry.OutputPlane() * 32 < geometry.InputPlane();
  // Sums of 16-bit values would need a wider copy, and a lone image would take one thread.
  return plan.kind == PoolPlan::kGradFromOffsets && geometry.IsDense() &&
         SizeOf(plan.value_type) > 2 && geometry.outer > 1 && less_work &&
         windows_over_a_cell <= kMostPlainTerms;
}

void Run(const CallOf<PoolPlan>& call) {
  (call.plan.value_type == DType::kFloat32 ? RunAs<float> : RunAs<double>)(call.plan, call.buffers,
                                                                           *call.workers);
}

}  // namespace

extern constexpr Kernel<PoolPlan> kPoolScatter{"scatter", Run, PoolPlan::kDense, Covers};

}  // namespace tfops::cpu::TFOPS_ISA

// Padding in any mode, and its gradient, a piece of a row at a time.
#include "cpu/simd/simd.h"
#include "ops/pad.h"
#include "window/site.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

constexpr int64_t kPieceElements = 1 << 14;  // Long rows are split, so that threads can share them.
constexpr int64_t kAhead = 512;

template <class T>
class Rows {
  using V = Simd<ComputeType<T>>;

 public:
  explicit Rows(const CallOf<PadPlan>& call)
      : depth_(call.plan, 0),
        height_(call.plan, 1),
        width_(call.plan, 2),
        inner_(call.plan.geometry.inner),
        source_(call.buffers.Input<T>(0)) {
    V::Store(+fill_, V::Splat(static_cast<ComputeType<T>>(call.plan.value)));
  }

  // These write positions [begin, end) of a row, which starts at `row`.
  TFOPS_INLINE void Extend(int64_t outer, int64_t d, int64_t h, int64_t begin, int64_t end,
                           T* row) const {
    d = depth_.CellAt(d), h = height_.CellAt(h);
    if (d < 0 || h < 0) return Fill(row + begin * inner_, (end - begin) * inner_);
    const T* const cells =
        source_ + ((outer * depth_.input + d) * height_.input + h) * width_.input * inner_;
    const auto border = [&](int64_t from, int64_t to) TFOPS_LAMBDA {
      for (int64_t w = from; w < to; ++w) {
        width_.constant ? Fill(row + w * inner_, inner_)
                        : Copy(cells + width_.CellAt(w) * inner_, row + w * inner_, inner_);
      }
    };
    const int64_t first = Min(Max(width_.lead, begin), end);
    const int64_t last = Max(Min(width_.lead + width_.kept, end), first);
    border(begin, first);
    if (last > first) {
      Copy(cells + width_.CellAt(first) * inner_, row + first * inner_, (last - first) * inner_);
    }
    border(last, end);
  }

  TFOPS_INLINE void Fold(int64_t outer, int64_t d, int64_t h, int64_t begin, int64_t end,
                         T* row) const {
    const Copies<int64_t> slices = depth_.CopiesOf(d), rows = height_.CopiesOf(h);
    // Cells [w, w + count) must have their copies side by side.
    const auto sum = [&](int64_t w, int64_t count) TFOPS_LAMBDA {
      Sum(outer, slices, rows, width_.CopiesOf(w), count * inner_, row + w * inner_);
    };
    const int64_t first = Min(Max(width_.cut + width_.Margin(), begin), end);
    const int64_t last = Max(Min(width_.cut + width_.kept - width_.Margin(), end), first);
    for (int64_t w = begin; w < first; ++w) sum(w, 1);
    if (last > first) sum(first, last - first);
    for (int64_t w = last; w < end; ++w) sum(w, 1);
  }

 private:
  static TFOPS_INLINE void Copy(const T* source, T* target, int64_t count) {
    constexpr int kPerVector = kVectorBytes / sizeof(T);
    if (count == 1) return void(*target = *source);
    if (count < kPerVector) return CopyFew<kPerVector>(target, source, static_cast<int>(count));
    if (count > kAhead) return void(std::memcpy(target, source, count * sizeof(T)));
    for (int64_t next = 0; next < count; next += kPerVector) {
      const int64_t i = Min(next, count - kPerVector);
      PrefetchAhead(source + i, kAhead), PrefetchAhead(target + i, kAhead);
      std::memcpy(target + i, source + i, kVectorBytes);
    }
  }

  TFOPS_INLINE void Fill(T* target, int64_t count) const {
    int64_t i = 0;
    for (; i + V::kLanes <= count; i += V::kLanes) std::memcpy(target + i, fill_, sizeof fill_);
    for (; i < count; ++i) target[i] = fill_[0];
  }

  TFOPS_INLINE void Sum(int64_t outer, const Copies<int64_t>& slices, const Copies<int64_t>& rows,
                        const Copies<int64_t>& columns, int64_t count, T* target) const {
    const auto copy_at = [&](int64_t i, int64_t j, int64_t k) TFOPS_LAMBDA {
      const int64_t row = (outer * depth_.output + slices[i]) * height_.output + rows[j];
      return source_ + (row * width_.output + columns[k]) * inner_;
    };
    if (slices.Count() * rows.Count() * columns.Count() == 1)
      return Copy(copy_at(0, 0, 0), target, count);
    for (int64_t at = 0; at < count; at += V::kLanes) {
      const int lanes = static_cast<int>(Min<int64_t>(count - at, V::kLanes));
      tfops::Sum<V, true> sum;
      for (int64_t i = 0; i < slices.Count(); ++i) {
        for (int64_t j = 0; j < rows.Count(); ++j) {
          for (int64_t k = 0; k < columns.Count(); ++k)
            sum.Add(V::Load(copy_at(i, j, k) + at, lanes));
        }
      }
      V::Store(target + at, sum.Total(), lanes);
    }
  }

  const BorderedAxis<int64_t> depth_, height_, width_;
  const int64_t inner_;
  const T* const source_;
  T fill_[V::kLanes];
};

template <class T, Direction kDirection>
void RunAs(const CallOf<PadPlan>& call) {
  const Geometry& geometry = call.plan.geometry;
  const auto size = [&](int a) { return TargetSize<kDirection>(geometry.axes[a]); };
  const int64_t depth = size(0), height = size(1), width = size(2), inner = geometry.inner;
  const int64_t piece = Min(CeilDiv(kPieceElements, inner), width), pieces = CeilDiv(width, piece);
  const int64_t tasks = geometry.outer * depth * height * pieces;
  call.workers->Run(
      tasks, 40 + piece * inner, [&, depth, height, width](int64_t begin, int64_t end) {
        const Rows<T> rows(call);
        int64_t row = begin / pieces, first = begin % pieces * piece;
        int64_t h = row % height, d = row / height % depth, outer = row / height / depth;
        for (int64_t task = begin; task < end; ++task) {
          T* const target = call.buffers.Output<T>(0) + row * width * inner;
          kDirection == Direction::kForward
              ? rows.Extend(outer, d, h, first, Min(first + piece, width), target)
              : rows.Fold(outer, d, h, first, Min(first + piece, width), target);
          if ((first += piece) < width) continue;
          first = 0, ++row;
          if (++h < height) continue;
          h = 0;
          if (++d == depth) d = 0, ++outer;
        }
      });
}

void Run(const CallOf<PadPlan>& call) {
  WithFloatType(call.plan.value_type, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    call.plan.kind == PadPlan::kPad ? RunAs<T, Direction::kForward>(call)
                                    : RunAs<T, Direction::kBackward>(call);
  });
}

}  // namespace

extern constexpr Kernel<PadPlan> kPadGeneral{"general", Run};

}  // namespace tfops::cpu::TFOPS_ISA

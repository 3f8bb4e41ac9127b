// Zero padding, and its gradient, which crops.
#include <cstring>

#include "cpu/simd/prefetch.h"
#include "ops/pad.h"

namespace tfops::cpu::TFOPS_ISA {
namespace {

constexpr int64_t kPieceBytes = 1 << 16;  // Long rows are split, so that threads can share them.
constexpr int64_t kShortRowBytes = 160;
// Copies of rows up to this size wait for memory unless it was asked for; longer ones stream.
constexpr int64_t kPrefetchedRowBytes = 1024;
constexpr int64_t kAheadBytes = 2048;

// Fills bytes [begin, end) of a target row; `source` is null for a row of the border.
void FillRow(const char* source, char* target, const ShiftedAxis<int64_t>& row, int64_t begin,
             int64_t end) {
  const int64_t copy_begin = source ? Min(Max(row.shift, begin), end) : end;
  const int64_t copy_end = Max(Min(row.shift + row.source, end), copy_begin);
  if (copy_begin > begin) std::memset(target + begin, 0, copy_begin - begin);
  if (copy_end > copy_begin) {
    std::memcpy(target + copy_begin, source + (copy_begin - row.shift), copy_end - copy_begin);
  }
  if (end > copy_end) std::memset(target + copy_end, 0, end - copy_end);
}

// Copies `rows` runs of `count` bytes, at least `kPiece` each. A run's last piece overlaps.
template <int kPiece>
void CopyRows(const char* source, char* target, ShiftedAxis<int64_t> row, int64_t rows,
              int64_t count) {
  for (; rows > 0; --rows, source += row.source, target += row.target) {
    for (int64_t i = 0; i + kPiece < count; i += kPiece)
      std::memcpy(target + i, source + i, kPiece);
    std::memcpy(target + count - kPiece, source + count - kPiece, kPiece);
  }
}

// For short rows, whose calls to the C library would take longer than their copies: a few slices
// are cleared at once, and their rows copied in while they are in the cache.
void ShiftSlices(const Padding<int64_t>& padding, const Buffers& buffers, int64_t begin,
                 int64_t end) {
  constexpr int64_t kClearedBytes = 2048;
  const ShiftedAxis<int64_t> height = padding.height, row = padding.row;
  const int64_t slice_bytes = height.target * row.target;
  const int64_t top = Max<int64_t>(height.shift, 0), left = Max<int64_t>(row.shift, 0);
  const int64_t rows = Min(height.source, height.target), count = Min(row.source, row.target);
  const auto copy = count >= 16 ? CopyRows<16> : CopyRows<2>;
  const int64_t group = CeilDiv(kClearedBytes, slice_bytes);
  const bool has_border =
      padding.depth.target > padding.depth.source || slice_bytes > height.source * row.source;
  int64_t outer = begin / padding.depth.target, d = begin % padding.depth.target;
  for (int64_t slice = begin, cleared = begin; slice < end; ++slice) {
    char* const target = buffers.Output<char>(0) + slice * slice_bytes;
    if (has_border && slice == cleared) {
      cleared = Min(slice + group, end);
      std::memset(target, 0, (cleared - slice) * slice_bytes);
    }
    if (const int64_t source = padding.SourceRowStart(outer, d, top); source >= 0 && count > 0) {
      copy(buffers.Input<char>(0) + source + left - row.shift, target + top * row.target + left,
           row, rows, count);
    }
    if (++d == padding.depth.target) d = 0, ++outer;
  }
}

void Run(const CallOf<PadPlan>& call) {
  const PadPlan& plan = call.plan;
  const Buffers& buffers = call.buffers;
  const Padding<int64_t> padding = PaddingOf<int64_t>(plan, /*unit_bytes=*/1);
  const int64_t rows = plan.geometry.outer * padding.depth.target * padding.height.target;
  const int64_t row_bytes = padding.row.target;
  if (const int64_t slice = padding.height.target * row_bytes;
      row_bytes <= kShortRowBytes && slice <= kPieceBytes) {
    return call.workers->Run(
        rows / padding.height.target, 20 + slice / 2,
        [&](int64_t begin, int64_t end) { ShiftSlices(padding, buffers, begin, end); });
  }
  const int64_t pieces = CeilDiv(row_bytes, kPieceBytes);
  call.workers->Run(
      rows * pieces, 20 + Min(row_bytes, kPieceBytes) / 4, [&](int64_t begin, int64_t end) {
        int64_t row = begin / pieces;
        int64_t piece = begin % pieces;
        int64_t h = row % padding.height.target;
        int64_t d = row / padding.height.target % padding.depth.target;
        int64_t outer = row / padding.height.target / padding.depth.target;
        for (int64_t task = begin; task < end; ++task) {
          const int64_t source = padding.SourceRowStart(outer, d, h);
          if (row_bytes <= kPrefetchedRowBytes) {
            for (int64_t i = kAheadBytes; i < kAheadBytes + row_bytes; i += kPerCacheLine<char>) {
              PrefetchAhead(buffers.Input<char>(0), source + i);
              PrefetchAhead(buffers.Output<char>(0), row * row_bytes + i);
            }
          }
          FillRow(source < 0 ? nullptr : buffers.Input<char>(0) + source,
                  buffers.Output<char>(0) + row * row_bytes, padding.row, piece * kPieceBytes,
                  Min((piece + 1) * kPieceBytes, row_bytes));
          if (++piece < pieces) continue;
          piece = 0, ++row;
          if (++h < padding.height.target) continue;
          h = 0;
          if (++d == padding.depth.target) d = 0, ++outer;
        }
      });
}

}  // namespace

extern constexpr Kernel<PadPlan> kPadShift{"shift", Run, PadPlan::kZeros, PadPlan::CutsNothing};

}  // namespace tfops::cpu::TFOPS_ISA

// A block's output, staged in shared memory on request.
//
// Narrow or scattered stores each fill part of a 32-byte sector, and cost as much as whole ones. A
// block whose results are one run of the tensor can collect them, and write 16 bytes at a time.
#pragma once

#include "cuda/device/memory.cuh"

namespace tfops::cuda {

// The shared memory that a run of `bytes` takes, at any alignment.
TFOPS_INLINE constexpr int64_t StagingBytes(int64_t bytes) { return (bytes / 16 + 2) * 16; }

template <class T, bool kMayStage, bool kByLane = false>
class BlockOutput {
 public:
  // If `staged`, the block writes all of elements [begin, end), through the shared memory that
  // starts `staging_start` bytes in. This thread's stores count from element `origin`. With
  // `kByLane` they need no alignment, and leave out all but the first `lanes` of a pack.
  TFOPS_KERNEL_CODE BlockOutput(T* tensor, int64_t origin, bool staged, int64_t begin, int64_t end,
                                int staging_start, int lanes = 0)
      : direct_(Opaque(tensor + origin)), staged_(kMayStage && staged), lanes_(lanes) {
    extern __shared__ uint4 shared[];
    run_ = tensor + begin;
    count_ = static_cast<int>(end - begin);
    // The copy keeps the run's alignment.
    copy_ = reinterpret_cast<T*>(shared + staging_start / 16) + Misalignment();
    origin_in_copy_ = __cvta_generic_to_shared(copy_) + (origin - begin) * sizeof(T);
  }

  template <int N>
  TFOPS_KERNEL_CODE void StoreIf(bool condition, int element, const Pack<T, N>& pack) const {
    if constexpr (kByLane && N > 1) {
#pragma unroll
      for (int i = 0; i < N; ++i) StoreIf(condition & HasLane(i), element + i, Repeat<1>(pack[i]));
    } else {
      StorePackIf(condition & !staged_, direct_ + element, pack);
      if constexpr (kMayStage) {
        StoreSharedIf(condition & staged_, origin_in_copy_ + element * sizeof(T), pack);
      }
    }
  }

  TFOPS_KERNEL_CODE bool HasLane(int lane) const { return !kByLane || lane < lanes_; }

  // Every thread of the block calls this last.
  TFOPS_KERNEL_CODE void Flush() const {
    if (!staged_) return;
    __syncthreads();
    const int head = Min((kPerWord - Misalignment()) % kPerWord, count_);
    const int words = (count_ - head) / kPerWord, tail = head + words * kPerWord;
    const int thread = threadIdx.x;
#pragma unroll 1
    for (int i = thread; i < words; i += blockDim.x) {
      reinterpret_cast<uint4*>(run_ + head)[i] = reinterpret_cast<const uint4*>(copy_ + head)[i];
    }
    if (thread < head) run_[thread] = copy_[thread];
    if (tail + thread < count_) run_[tail + thread] = copy_[tail + thread];
  }

 private:
  static constexpr int kPerWord = 16 / sizeof(T);

  TFOPS_KERNEL_CODE int Misalignment() const {
    return reinterpret_cast<std::uintptr_t>(run_) % 16 / sizeof(T);
  }

  T* direct_;
  bool staged_;
  int lanes_;
  T *run_, *copy_;
  int count_;
  unsigned origin_in_copy_;
};

}  // namespace tfops::cuda

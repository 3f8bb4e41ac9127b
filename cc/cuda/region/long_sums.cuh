// Sums that may have any number of terms, but seldom have many.
#pragma once

#include "cuda/region/tables.cuh"

namespace tfops::cuda {

// As Sum, for `kCount` packs of sums whose totals wait in local memory and leave the registers
// free.
template <class V, int kCount, unsigned kBlock>
class SeldomLongSums {
  using One = Lanes<typename V::Scalar, 1>;
  using Values = Pack<typename V::Real, kCount>;
  static constexpr int kSums = sizeof(Values) / sizeof(typename V::Scalar);
  using Flat = Pack<typename One::Real, kSums>;

 public:
  // The caller holds this. As a member, it would take the others into local memory with it.
  struct Memory {
    Flat totals, blocks;
  };

  TFOPS_KERNEL_CODE explicit SeldomLongSums(Memory& memory) : memory_(memory) {}

  // Calls add(sums), which adds at most one term to each.
  template <class F>
  TFOPS_KERNEL_CODE void Add(F&& add) {
    add(blocks_);
    if (++terms_ == kBlock) Carry();
  }

  // Threads that count different terms would each stop the warp for their own carry. Called often
  // by all of them, this carries theirs together, before any must.
  TFOPS_KERNEL_CODE void CarryWithWarp() {
    if (__any_sync(kAllLanes, terms_ >= kBlock / 2)) Carry();
  }

  TFOPS_KERNEL_CODE Values Totals() const {
    return carried_ ? BitCast<Values>(memory_.totals) + blocks_ : blocks_;
  }

 private:
  TFOPS_KERNEL_CODE void Carry() {
    memory_.blocks = BitCast<Flat>(blocks_);
#pragma unroll 1
    for (int i = 0; i < kSums; ++i) {
      if (!carried_) memory_.totals[i] = {};
      Sum<One, true>::Carry(memory_.totals[i], memory_.blocks[i]);
    }
    blocks_ = BitCast<Values>(memory_.blocks), terms_ = 0, carried_ = true;
  }

  Memory& memory_;
  Values blocks_ = {};
  unsigned terms_ = 0;
  bool carried_ = false;  // Whether the totals have been set.
};

}  // namespace tfops::cuda

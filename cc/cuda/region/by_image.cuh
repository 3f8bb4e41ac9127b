// What the gradients of the region ops share: each image's boxes in order.
#pragma once

#include "cuda/region/tables.cuh"

namespace tfops::cuda {

inline constexpr int kMostThreads = 1024;  // Of a block.

// Calls visit(place) for each set bit, in order.
template <class F>
TFOPS_KERNEL_CODE void ForEachBit(unsigned bits, F&& visit) {
  for (; bits; bits &= bits - 1) visit(__ffs(bits) - 1);
}

// In the order of the block's threads, those that `keep` call put(place) with places from 0.
// Returns how many did. All threads must call it, and then see what was put.
template <class F>
TFOPS_KERNEL_CODE int ListInBlock(bool keep, F&& put) {
  __shared__ unsigned kept[kMostThreads / kWarp];
  const unsigned own = __ballot_sync(kAllLanes, keep);
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  if (lane == 0) kept[warp] = own;
  __syncthreads();
  if (keep) {
    int place = __popc(own & ((1u << lane) - 1));
    for (int earlier = 0; earlier < warp; ++earlier) place += __popc(kept[earlier]);
    put(place);
  }
  return __syncthreads_count(keep);
}

// A block for each image, and one more that finds where the last ends.
template <class S>
__global__ void __launch_bounds__(kMostThreads)
    SortByImage(const RegionTables<S> tables, const __grid_constant__ RegionSettings settings) {
  const auto image_of = [&](int64_t box) {
    return box < settings.boxes ? __ldg(&tables.footprints[box].image) : -1;
  };
  for (int64_t image = blockIdx.x; image <= settings.images; image += gridDim.x) {
    int64_t next = 0;
    for (int64_t first = 0; first < settings.boxes; first += blockDim.x) {
      const int64_t other = image_of(first + threadIdx.x);
      next += __syncthreads_count(other >= 0 && other < image);
    }
    if (threadIdx.x == 0) tables.image_starts[image] = next;
    for (int64_t first = 0; first < settings.boxes; first += blockDim.x) {
      const int64_t box = first + threadIdx.x;
      const int count = ListInBlock(image_of(box) == image, [&](int place) {
        tables.by_image[next + place] = tables.footprints[box];
      });
      next += count;
    }
  }
}

template <class S>
RegionTables<S> DescribeBoxesByImage(const CallOf<RegionPlan>& call) {
  const RegionSettings settings = call.plan;
  const auto tables = DescribeBoxes<S>(call);
  const int threads = Min<int64_t>((settings.boxes / kWarp + 1) * kWarp, kMostThreads);
  SortByImage<S>
      <<<Min(settings.images + 1, kIntRange), threads, 0, call.stream>>>(tables, settings);
  Check(cudaGetLastError());
  return tables;
}

}  // namespace tfops::cuda

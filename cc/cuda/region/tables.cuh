// What the GPU's region kernels share: the boxes' tables, and a thread's channels in either layout.
#pragma once

#include "cuda/window/site.cuh"
#include "ops/region.h"

namespace tfops::cuda {

template <class S>
__global__ void DescribeEachBox(const S* corners, const int64_t* images,
                                const RegionTables<S> tables,
                                const __grid_constant__ RegionSettings settings) {
  const auto box = ThreadIndex<int64_t>();
  if (box < settings.boxes) tables.Describe(settings, box, corners + 4 * box, images[box]);
}

template <class S>
RegionTables<S> DescribeBoxes(const CallOf<RegionPlan>& call) {
  const RegionSettings settings = call.plan;
  const RegionTables<S> tables(settings, call.buffers.scratch);
  Launch(DescribeEachBox<S>, settings.boxes, call.stream,
         call.buffers.Input<S>(settings.BoxesInput()),
         call.buffers.Input<int64_t>(settings.BoxesInput() + 1), tables, settings);
  return tables;
}

template <class T>
inline constexpr int kRegionLanes = 16 / sizeof(T);

// `N` adjacent channels of one image, or of one box's result. With `kPacked` they are one load.
template <int N, bool kPacked>
class ChannelsOf {
 public:
  TFOPS_KERNEL_CODE ChannelsOf(const RegionSettings& settings, int64_t image, int64_t positions,
                               int64_t channel)
      : lanes_(static_cast<int>(Min<int64_t>(settings.channels - channel, N))) {
    const bool planar = !kPacked && settings.channels_first;
    lane_step_ = planar ? positions : 1, position_step_ = planar ? 1 : settings.channels;
    first_ = image * positions * settings.channels + channel * lane_step_;
  }

  template <class T>
  TFOPS_KERNEL_CODE Pack<T, N> LoadIf(bool condition, const T* tensor, int64_t position,
                                      T fill) const {
    const T* const source = tensor + first_ + position * position_step_;
    if constexpr (kPacked) return LoadPackIf<N>(condition && lanes_ > 0, source, fill);
    return Generate<N>([&](int i) {
      return LoadPackIf<1>(condition && i < lanes_, source + i * lane_step_, fill)[0];
    });
  }

  template <class T>
  TFOPS_KERNEL_CODE void Store(T* tensor, int64_t position, const Pack<T, N>& values) const {
    T* const target = tensor + first_ + position * position_step_;
    if (kPacked && lanes_ > 0) StorePack(target, values);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (!kPacked && i < lanes_) target[i * lane_step_] = values[i];
    }
  }

 private:
  int lanes_;  // None for a thread past the last channel.
  int64_t first_, lane_step_, position_step_;
};

// Calls launch(TypeTag<T>{}, whether the channels are packed).
template <class F>
void WithChannels(const RegionPlan& plan, F&& launch) {
  WithFloatType(plan.value_type, [&](auto tag) {
    const bool packed = plan.aligned && !plan.channels_first &&
                        plan.channels % kRegionLanes<typename decltype(tag)::Type> == 0;
    packed ? launch(tag, std::true_type{}) : launch(tag, std::false_type{});
  });
}

}  // namespace tfops::cuda

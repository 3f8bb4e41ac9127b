// Stochastic pooling on tiles. With stride 1, only inference is faster than a walk.
#include "cuda/window/loaded_tile.cuh"
#include "ops/stochastic.h"

namespace tfops::cuda {
namespace {

template <class T, class Tile>
__global__ void __launch_bounds__(kBlockThreads, 3)
    TrainingTiles(const T* x, const float* draws, T* y, std::uint8_t* offsets,
                  const __grid_constant__ TileGrid grid) {
  ForEachLoadedWindow<Tile, true>(x, y, offsets, grid, [&](const auto& window, const auto& place) {
    StochasticPool<T, std::uint8_t>{{}, x, draws + place.output_image, y, offsets}(window);
  });
}

bool Covers(const StochasticPlan& plan) {
  const bool strided = plan.geometry.SquareWindow().stride > 1;
  return plan.HasByteOffsets() && (strided || plan.kind == StochasticPlan::kInference) &&
         ReductionTilesCover<Arithmetic::kMuch>(plan, plan.kind == StochasticPlan::kInferenceGrad);
}

void Run(const CallOf<StochasticPlan>& call) {
  if (call.plan.kind != StochasticPlan::kTraining) {
    return LaunchReductionTiles<Arithmetic::kMuch, WeightedMean>(
        call, call.plan.kind != StochasticPlan::kInference);
  }
  WithLoadedTile<Arithmetic::kMuch>(call.plan, [&](auto tag, auto tile) {
    using T = typename decltype(tag)::Type;
    using Tile = decltype(tile);
    if constexpr (Tile::kStride > 1) {
      LaunchTiles<Tile, Direction::kForward>(
          TrainingTiles<T, Tile>, call, {}, call.buffers.Input<T>(0), call.buffers.Input<float>(1),
          call.buffers.Output<T>(0), call.buffers.Output<std::uint8_t>(1));
    }
    return true;
  });
}

}  // namespace

extern const Kernel<StochasticPlan> kStochasticTiled{"tiled", Run, TFOPS_DENSE_WINDOW, Covers};

}  // namespace tfops::cuda

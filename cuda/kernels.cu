// Spreads our own kernels over threads. What each thread computes is in src/target/cuda/kernels.

#include <algorithm>

#include "kernels.h"

namespace equigraph::cuda {
namespace {

constexpr int warp_threads = 32, block_threads = 256;

unsigned blocks_for(Index items, int per_block) { return (items + per_block - 1) / per_block; }

template <class Record>
__global__ void each_element(const __grid_constant__ Record record, const __grid_constant__ Addresses x) {
  const Index position = blockIdx.x * block_threads + threadIdx.x;
  if (position < record.count) compute(record, x, position);
}

constexpr int elements_per_thread = 4;

/// The commonest maps, without the branches on formula and type, and with several loads in flight in each thread.
template <Formula formula>
__global__ void map_float32(const __grid_constant__ Map map, const __grid_constant__ Addresses x) {
  const Index first = blockIdx.x * (block_threads * elements_per_thread) + threadIdx.x;
  float values[elements_per_thread];
#pragma unroll
  for (int i = 0; i < elements_per_thread; ++i) {
    const Index position = first + i * block_threads;
    if (position < map.count) values[i] = mapped<float>(map, x, position, formula, true);
  }
#pragma unroll
  for (int i = 0; i < elements_per_thread; ++i) {
    const Index position = first + i * block_threads;
    if (position < map.count) static_cast<float*>(x.at[0])[position] = values[i];
  }
}

/// One warp, or one whole block.
template <int threads>
struct Team {
  static constexpr int size = threads;
  int lane;

  template <class T, class Function>
  __device__ T combine(T value, Function function) const {
    for (int distance = warp_threads / 2; distance > 0; distance /= 2)
      value = function(value, __shfl_xor_sync(0xffffffff, value, distance));
    if constexpr (threads > warp_threads) {
      __shared__ T partial[threads / warp_threads];
      __syncthreads();  // The last call's values may still be being read.
      if (lane % warp_threads == 0) partial[lane / warp_threads] = value;
      __syncthreads();
      value = partial[0];
      for (int warp = 1; warp < threads / warp_threads; ++warp) value = function(value, partial[warp]);
    }
    return value;
  }
};

/// All threads of a team have the same row, so they take every branch here together.
template <class Record, int threads>
__global__ void each_row(const __grid_constant__ Record record, const __grid_constant__ Addresses x) {
  const Index row = blockIdx.x * (block_threads / threads) + threadIdx.x / threads;
  if (row < record.rows) compute(record, x, row, Team<threads>{static_cast<int>(threadIdx.x % threads)});
}

template <class Record>
struct Grid {
  void (*kernel)(Record, Addresses);
  unsigned blocks;
};

template <Formula... formulas>
Grid<Map> grid_for_map(const Map& map) {
  Grid<Map> grid{each_element<Map>, blocks_for(map.count, block_threads)};
  const auto fits = [](DataType dtype) { return dtype == DataType::f32 || dtype == DataType::unknown; };
  if (!fits(map.result) || !std::all_of(map.inputs, map.inputs + 3, fits)) return grid;
  const unsigned blocks = blocks_for(map.count, block_threads * elements_per_thread);
  for (const auto& [formula, kernel] : {std::pair{formulas, &map_float32<formulas>}...}) {
    if (formula == map.formula) grid = {kernel, blocks};
  }
  return grid;
}

template <class Record>
Grid<Record> grid_for(const Record& record) {
  constexpr Index longest_for_a_warp = 256;
  if constexpr (std::is_same_v<Record, Map>) {
    return grid_for_map<Formula::add, Formula::sub, Formula::mul, Formula::div, Formula::relu, Formula::clip,
                        Formula::sigmoid, Formula::tanh, Formula::swish, Formula::gated_swish, Formula::gelu>(record);
  } else if constexpr (requires { record.count; }) {
    return {each_element<Record>, blocks_for(record.count, block_threads)};
  } else {
    if (record.length > longest_for_a_warp) return {each_row<Record, block_threads>, blocks_for(record.rows, 1)};
    return {each_row<Record, warp_threads>, blocks_for(record.rows, block_threads / warp_threads)};
  }
}

}  // namespace

cudaError_t launch(const OwnKernel& kernel, const Addresses& addresses, cudaStream_t stream) {
  return std::visit(
      [&](const auto& record) {
        const auto grid = grid_for(record);
        const void* arguments[] = {&record, &addresses};
        return cudaLaunchKernel(reinterpret_cast<const void*>(grid.kernel), grid.blocks, block_threads,
                                const_cast<void**>(arguments), 0, stream);
      },
      kernel);
}

}  // namespace equigraph::cuda

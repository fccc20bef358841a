#pragma once

// The threads of a CUDA grid, on one thread of the host.

#include <cstdint>
#include <functional>

namespace equigraph::testing {

struct ThreadIndex {
  unsigned x;
};
/// CUDA's `blockIdx` and `threadIdx` for the thread that is running.
inline ThreadIndex block_index, thread_index;

/// Runs each thread to its end. Threads that `cooperate` are fibers, and may call the two functions below. A warp runs
/// as far as it can before the next one starts, so a missing barrier gives a wrong answer. Throws `std::logic_error` if
/// the threads of a warp or block do not all reach the same shuffle or barrier.
void run_grid(unsigned blocks, unsigned threads, bool cooperate, const std::function<void()>& kernel);

/// Returns the bits that another lane of the warp passes to the same call.
std::uint64_t shuffle(std::uint64_t bits, unsigned from_lane);
void barrier();

}  // namespace equigraph::testing

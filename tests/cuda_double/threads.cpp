#include "cuda_double/threads.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <span>
#include <vector>

#include "cuda/library_calls.h"

namespace equigraph::testing {
namespace {

constexpr unsigned warp_size = 32, most_threads = 1024;

enum class Stop : std::uint8_t { end, shuffle, barrier };

/// `swapcontext` makes a system call, so it only starts a fiber. Later switches are jumps.
struct Fiber {
  std::vector<char> stack;
  std::jmp_buf place;
  Stop stop = Stop::end;
  std::uint64_t bits = 0;
  unsigned from_lane = 0;
};

std::array<Fiber, most_threads> fibers;
std::jmp_buf scheduler;
const std::function<void()>* running = nullptr;  ///< Null unless the threads are fibers.

[[gnu::noinline]] void pause_at(Stop stop) {
  insist(running != nullptr, "only the row kernels' threads cooperate");
  Fiber& self = fibers[thread_index.x];
  self.stop = stop;
  if (_setjmp(self.place) == 0) _longjmp(scheduler, 1);
}

[[noreturn]] void serve_grids() {
  for (;;) {
    (*running)();
    pause_at(Stop::end);
  }
}

[[gnu::noinline]] void resume(unsigned thread) {
  constexpr std::size_t stack_bytes = 1 << 16;
  thread_index.x = thread;
  if (_setjmp(scheduler) != 0) return;
  Fiber& fiber = fibers[thread_index.x];
  if (!fiber.stack.empty()) _longjmp(fiber.place, 1);
  fiber.stack.resize(stack_bytes);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = stack_bytes};
  makecontext(&start, serve_grids, 0);
  setcontext(&start);
}

bool stopped_together(std::span<const Fiber> group) {
  return std::ranges::all_of(group, [&](const Fiber& fiber) { return fiber.stop == group[0].stop; });
}

/// Runs a warp through its shuffles, up to a barrier or its end.
void run_warp(unsigned first) {
  const auto warp = std::span(fibers).subspan(first, warp_size);
  for (;;) {
    for (unsigned lane = 0; lane < warp_size; ++lane) resume(first + lane);
    insist(stopped_together(warp), "all threads of a warp reach each shuffle and barrier");
    if (warp[0].stop != Stop::shuffle) return;
    std::array<std::uint64_t, warp_size> passed{};
    std::ranges::transform(warp, passed.begin(), &Fiber::bits);
    for (Fiber& fiber : warp) fiber.bits = passed.at(fiber.from_lane);
  }
}

void run_block(unsigned threads) try {
  do {
    for (unsigned first = 0; first < threads; first += warp_size) run_warp(first);
    insist(stopped_together(std::span(fibers).first(threads)), "all threads of a block reach each barrier");
  } while (fibers[0].stop == Stop::barrier);
} catch (const std::logic_error&) {
  for (Fiber& fiber : fibers) fiber.stack.clear();  // They are in the middle of the kernel, and must start anew.
  throw;
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, bool cooperate, const std::function<void()>& kernel) {
  insist(threads % warp_size == 0 && threads <= most_threads, "a block has up to 32 whole warps");
  running = cooperate ? &kernel : nullptr;
  for (block_index.x = 0; block_index.x < blocks; ++block_index.x) {
    if (cooperate) {
      run_block(threads);
    } else {
      for (thread_index.x = 0; thread_index.x < threads; ++thread_index.x) kernel();
    }
  }
}

std::uint64_t shuffle(std::uint64_t bits, unsigned from_lane) {
  Fiber& self = fibers[thread_index.x];
  self.bits = bits;
  self.from_lane = from_lane;
  pause_at(Stop::shuffle);
  return self.bits;
}

void barrier() { pause_at(Stop::barrier); }

}  // namespace equigraph::testing

#pragma once

// The double's device memory. Work on it is put off until the host reads it, and work whose results are all overwritten
// by then is dropped. So a thousand timed runs compute nothing, and the host still sees what it would see on a GPU.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

namespace equigraph::testing {

/// The bytes of one operand. An absent one has a null `start`.
struct Region {
  const void* start;
  std::int64_t bytes;
  std::int64_t alignment = 1;

  std::uintptr_t first() const { return reinterpret_cast<std::uintptr_t>(start); }
  std::uintptr_t end() const { return first() + bytes; }
};

/// One kernel or library call. All of its regions lie in one allocation.
struct Task {
  std::vector<Region> reads{}, writes{};
  std::vector<Region> updates{};  ///< Read and written, or written only in part.
  std::function<void()> compute{};
  std::chrono::nanoseconds duration{};
};
using Tasks = std::vector<std::shared_ptr<const Task>>;

/// Every method throws `std::logic_error` at a broken rule.
class Memory {
 public:
  /// Null if the host has no room. The bytes start as NaNs.
  void* allocate(std::size_t bytes);
  void release(void* start);
  std::size_t used() const { return used_; }

  /// The region must be aligned, and inside an allocation.
  void check(const Region& region) { owner(region); }
  /// So must a task's regions, and what it writes may overlap nothing else that it touches.
  void check(const Task& task);
  void defer(std::shared_ptr<const Task> task);
  /// Does the work that is pending on the allocation around a region.
  void settle(const Region& region);

 private:
  struct Allocation {
    Region whole;
    Tasks pending{};
    std::size_t prune_at = 0;
  };

  Allocation& owner(const Region& region);

  std::map<std::uintptr_t, Allocation> allocations_;
  std::size_t used_ = 0;
};

}  // namespace equigraph::testing

#include "cuda_double/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>

#include "cuda/library_calls.h"

namespace equigraph::testing {
namespace {

/// A set of addresses.
class Ranges {
 public:
  void add(const Region& region) {
    remove(region);
    ends_[region.first()] = region.end();
  }

  void remove(const Region& region) {
    split_at(region.first());
    split_at(region.end());
    ends_.erase(ends_.lower_bound(region.first()), ends_.lower_bound(region.end()));
  }

  bool covers(const Region& region) {
    split_at(region.first());
    std::uintptr_t reached = region.first();
    for (auto next = ends_.find(reached); next != ends_.end() && next->first == reached && reached < region.end();)
      reached = next++->second;
    return reached >= region.end();
  }

 private:
  void split_at(std::uintptr_t address) {
    const auto after = ends_.lower_bound(address);
    if (after == ends_.begin()) return;
    std::uintptr_t& end = std::prev(after)->second;
    if (end > address) ends_[address] = std::exchange(end, address);
  }

  std::map<std::uintptr_t, std::uintptr_t> ends_;  ///< By start.
};

std::vector<Region> results_of(const Task& task) {
  std::vector<Region> results = task.writes;
  results.insert(results.end(), task.updates.begin(), task.updates.end());
  return results;
}

/// Drops each task whose results are overwritten before anything reads them.
void prune(Tasks& tasks) {
  Ranges overwritten;
  for (auto& task : tasks | std::views::reverse) {
    if (std::ranges::all_of(results_of(*task), [&](const Region& result) { return overwritten.covers(result); })) {
      task.reset();
      continue;
    }
    for (const Region& region : task->writes) overwritten.add(region);
    for (const Region& region : task->reads) overwritten.remove(region);
    for (const Region& region : task->updates) overwritten.remove(region);
  }
  std::erase(tasks, nullptr);
}

/// The bytes between each result and the place where the next tensor can start.
std::string padding_after_results(const Task& task) {
  std::string padding;
  for (const Region& result : results_of(task))
    padding.append(static_cast<const char*>(result.start) + result.bytes, -result.end() % cuda::alignment);
  return padding;
}

}  // namespace

void* Memory::allocate(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const Region whole{start, static_cast<std::int64_t>(bytes)};
  allocations_.emplace(whole.first(), Allocation{whole});
  used_ += bytes;
  defer(std::make_shared<Task>(Task{.writes = {whole}, .compute = [=] { std::memset(start, 0xFF, bytes); }}));
  return start;
}

void Memory::release(void* start) {
  const auto allocation = allocations_.extract(reinterpret_cast<std::uintptr_t>(start));
  insist(!allocation.empty(), "only what was allocated is freed, and only once");
  used_ -= allocation.mapped().whole.bytes;
  munmap(start, allocation.mapped().whole.bytes);
}

Memory::Allocation& Memory::owner(const Region& region) {
  insist(region.first() % region.alignment == 0, "an operand is aligned");
  const auto after = allocations_.upper_bound(region.first());
  insist(after != allocations_.begin() && region.end() <= std::prev(after)->second.whole.end(),
         "an operand lies inside allocated device memory");
  return std::prev(after)->second;
}

void Memory::check(const Task& task) {
  std::vector<Region> others = results_of(task);
  const std::size_t results = others.size();
  others.insert(others.end(), task.reads.begin(), task.reads.end());
  insist(results > 0, "a call has a result");
  const Allocation& home = owner(others[0]);
  for (std::size_t i = 0; i < others.size(); ++i) {
    insist(&owner(others[i]) == &home, "the double takes a call's tensors from one allocation");
    for (const Region& result : std::span(others).first(std::min(i, results)))
      insist(result.end() <= others[i].first() || others[i].end() <= result.first(), "a result overlaps no operand");
  }
}

void Memory::defer(std::shared_ptr<const Task> task) {
  constexpr std::size_t batch = 1024;
  Allocation& home = owner(task->writes.empty() ? task->updates.at(0) : task->writes[0]);
  home.pending.push_back(std::move(task));
  if (home.pending.size() < home.prune_at + batch) return;
  prune(home.pending);
  home.prune_at = 2 * home.pending.size();
}

void Memory::settle(const Region& region) {
  Tasks tasks = std::exchange(owner(region).pending, {});
  prune(tasks);
  for (const auto& task : tasks) {
    const std::string before = padding_after_results(*task);
    task->compute();
    insist(padding_after_results(*task) == before, "a kernel writes nothing past its result");
  }
}

}  // namespace equigraph::testing

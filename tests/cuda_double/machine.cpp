#include "cuda_double/machine.h"

#include <fnmatch.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <span>

namespace equigraph::testing {
namespace {

using namespace std::chrono_literals;

// Made-up figures. They only have to make launches, traffic and arithmetic all matter to the search.
constexpr Nanos call_time = 4us, shortest_kernel = 2us, wake_up_time = 1us;
constexpr double bytes_per_nanosecond = 1000, multiplications_per_nanosecond = 10'000;

/// To 10 bits after the point, with ties away from zero.
float to_tf32(float value) {
  constexpr std::uint32_t last_place = 1U << 13;
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + last_place / 2) & -last_place);
}

}  // namespace

Machine& machine() {
  static auto* const only = new Machine;  // Never destroyed, since a device may be closed at exit.
  return *only;
}

void Machine::open() {
  faults = {};
  if (const char* glob = std::getenv("EQUIGRAPH_DOUBLE_REFUSE")) faults.refused = glob;
  if (const char* bytes = std::getenv("EQUIGRAPH_DOUBLE_MEMORY")) faults.memory = std::stoull(bytes);
  if (const char* count = std::getenv("EQUIGRAPH_DOUBLE_LOST_AFTER")) faults.lost_after = std::stoll(count);
  lost.clear();
  launches = 0;
}

bool Machine::refuses(const std::function<std::string()>& describe) const {
  return !faults.refused.empty() && fnmatch(faults.refused.c_str(), describe().c_str(), FNM_EXTMATCH) == 0;
}

void Machine::launch(cudaStream_t stream, Task task) {
  insist(stream != nullptr, "nothing goes to the default stream, which cannot be captured");
  double bytes = 0;
  for (std::vector<Region>* regions : {&task.reads, &task.writes, &task.updates}) {
    std::erase_if(*regions, [](const Region& region) { return !region.start || region.bytes == 0; });
    for (const Region& region : *regions) bytes += static_cast<double>(region.bytes);
  }
  memory.check(task);
  task.duration += shortest_kernel + Nanos(std::llround(bytes / bytes_per_nanosecond));
  host_time += call_time;
  auto shared = std::make_shared<const Task>(std::move(task));
  if (stream->capture) return stream->capture->push_back(std::move(shared));
  run(shared);
}

void Machine::replay(cudaStream_t stream, const Tasks& graph) {
  insist(stream && !stream->capture, "a graph is launched on a stream that is not capturing");
  host_time += call_time;
  for (const auto& task : graph) run(task);
}

void Machine::run(const std::shared_ptr<const Task>& task) {
  // As on a GPU, the launch itself succeeds, and a later call reports the loss.
  if (launches++ == faults.lost_after) lost = "the test double lost the device, as it was asked to";
  device_time = std::max(device_time, host_time) + task->duration;
  memory.defer(task);
}

void Machine::wait_until(Nanos time) {
  insist(captures == 0, "nothing waits for the device during a capture");
  host_time = std::max(host_time, time) + wake_up_time;
}

Nanos arithmetic_time(double multiplications, DataType dtype, bool on_tensor_cores) {
  const double gain = !on_tensor_cores ? 1 : dtype == DataType::f16 ? 8 : 4;
  // Tensor cores win at every size, so that the smallest test is rounded as a whole model is.
  return (on_tensor_cores ? 0ns : 100ns) +
         Nanos(std::llround(multiplications / (gain * multiplications_per_nanosecond)));
}

std::function<void()> in_tf32(std::function<void(const cuda::Addresses&)> compute, const cuda::Addresses& operands,
                              const std::array<Region, 2>& factors) {
  return [compute = std::move(compute), operands, factors] {
    cuda::Addresses rounded = operands;
    std::array<std::vector<float>, 2> copies;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const std::span exact(static_cast<const float*>(factors[i].start), factors[i].bytes / sizeof(float));
      copies[i].resize(exact.size());
      std::ranges::transform(exact, copies[i].begin(), to_tf32);
      rounded.at[i + 1] = copies[i].data();
    }
    compute(rounded);
  };
}

}  // namespace equigraph::testing

/// The linker sends the plugin's calls of `std::chrono::steady_clock::now()` here.
std::chrono::steady_clock::time_point simulated_now() asm("__wrap__ZNSt6chrono3_V212steady_clock3nowEv");
std::chrono::steady_clock::time_point simulated_now() {
  const std::scoped_lock lock(equigraph::testing::machine().lock);
  return std::chrono::steady_clock::time_point(equigraph::testing::machine().host_time);
}

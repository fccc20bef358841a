#include "select/baseline.h"

#include <fmt/format.h>

namespace equigraph {
namespace {

Checker::Device device_of(Target& target) {
  return [&target](const fs::path& file, const std::vector<Feed>& feeds) {
    std::vector<Outputs> results;
    for (const auto& loaded : target.load_for_each(file, feeds)) results.push_back(loaded->run_as_deployed());
    return results;
  };
}

}  // namespace

Baseline measure_baseline(Target& target, StagedModel file, const Workloads& workloads, Checker& checker,
                          Narrator& narrator) {
  constexpr Seconds long_run{0.2};  // A first run adds little to one that is this long.
  Baseline baseline{std::move(file)};
  if (!target.measures()) return baseline;
  for (std::size_t i = 0; i < workloads.size(); ++i) {
    if (!workloads[i].is_timed || !checker.obstacle_to_timing(i).empty()) continue;
    baseline.workloads.push_back(i);
    baseline.feeds.push_back(workloads[i].feed);
  }
  std::string obstacle = checker.obstacle_to_timing(0);
  if (baseline.is_timed()) try {
      narrator.warn(target.admit(*baseline.file, baseline.feeds[0]));
      const Instant start = now();
      const auto loaded = target.load_for_each(*baseline.file, baseline.feeds);
      baseline.load = now() - start;
      for (const auto& model : loaded) {
        const Micros first = model->time(1);
        baseline.latencies.push_back(first > long_run && !target.has_own_kernels() ? first
                                                                                   : std::min(first, model->time(1)));
      }
      if (target.has_own_kernels()) checker.add_device(device_of(target), target.identity().executor);
      return baseline;
    } catch (const CannotRun& failure) {
      obstacle = fmt::format("{} cannot run the original: {}", target.identity().executor, failure.what());
    }
  narrator.warn("nothing was timed as a whole, so only portable rules were used, because " + obstacle);
  return {std::move(baseline.file)};
}

}  // namespace equigraph

#include "equigraph/bench.h"

#include <fmt/format.h>

#include <algorithm>

#include "check/repeatable.h"
#include "driver/destinations.h"
#include "driver/inputs.h"
#include "driver/opset.h"
#include "driver/summary.h"
#include "driver/workbench.h"
#include "support/output_file.h"
#include "target/timing.h"

namespace equigraph {
namespace {

BenchReport time_files(const std::vector<fs::path>& files, const BenchOptions& options) {
  BenchReport report;
  std::vector<Model> models;
  std::int64_t bytes = 0;
  for (const fs::path& file : files) {
    models.push_back(load_model(file, options));
    bytes += report.models.emplace_back(summary_of(file)).bytes;
  }
  Workbench workbench(options, bytes);
  std::vector<StagedModel> repeatable;
  std::vector<fs::path> timed;
  std::vector<const Model*> profiled;
  for (std::size_t side = 0; side < files.size(); ++side) {
    if (const std::string too_old = too_old_for(models[side], workbench); !too_old.empty()) throw DeviceError(too_old);
    timed.push_back(*repeatable.emplace_back(repeatable_file(models[side], files[side], workbench.stage)));
    profiled.push_back(&models[side]);
  }
  const Workloads workloads = workloads_for(files[0], models[0].graph, options, workbench.runtime);
  if (std::ranges::count(workloads, true, &Workload::is_timed) > 1)
    tell(options,
         fmt::format("Timing the first workload, '{}'. Give another by itself to time that.", workloads[0].name));
  Target& target = *workbench.target;
  report.platform = platform_of(target);
  const Timings timings = time_models(target, timed, {&workloads[0].feed, 1}, Seconds(options.time_budget));
  if (files.size() == 2) report.speedup = timings.workloads[0].speedup;
  auto kernels = options.per_kernel ? time_kernels(target, profiled, workloads[0].feed)
                                    : std::vector<std::vector<KernelTime>>(files.size());
  for (std::size_t side = 0; side < files.size(); ++side) {
    report.models[side].latency_ms = timings.workloads[0].latencies[side].count() / 1000;
    report.models[side].nodes_on_cpu = timings.nodes_on_cpu[side];
    report.models[side].kernels = std::move(kernels[side]);
  }
  return report;
}

}  // namespace

BenchReport bench(const std::vector<fs::path>& files, const BenchOptions& options) {
  if (!(options.time_budget >= 0)) throw InputError("the time budget cannot be negative");
  if (files.empty() || files.size() > 2) throw InputError("bench takes one model or two");
  for (const fs::path& file : files) {
    std::vector<fs::path> read = files_read(file, options);
    read.push_back(file);
    require_distinct_and_writable({options.json}, read);
  }
  require_not_newer(options.json);
  BenchReport report = retrying_once(options, [&] { return time_files(files, options); });
  if (options.json.empty()) return report;
  for (const std::string& warning : write_output(options.json, FileKind::report, to_json(report)))
    tell(options, "warning: " + warning);
  return report;
}

}  // namespace equigraph

#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace equigraph {

/// A measured ratio with its 95% confidence interval.
struct Interval {
  double median = 0, low = 0, high = 0;
};

/// What figures were measured on.
struct Platform {
  std::string target;     ///< `cuda`, `cpu`, `provider`, `static` or `static-cuda`.
  std::string device;     ///< The GPU or processor.
  std::string libraries;  ///< With their versions.
  std::string settings;   ///< Threads and precision.
  std::string executor;   ///< What ran whole models. Empty if nothing did.
};

/// The time of one kernel in one run of a model.
struct KernelTime {
  std::string op_type;
  std::string node;  ///< The first output of the model's node that it belongs to, or empty.
  double ms = 0;
};

/// One of the two models of a report.
struct ModelSummary {
  std::filesystem::path file;
  std::int64_t bytes = 0;                ///< With external data.
  std::map<std::string, int> operators;  ///< How many nodes of each type the main graph has.
  std::optional<double> latency_ms;      ///< Unset unless measured.
  std::vector<KernelTime> kernels;       ///< Empty unless measured.
  std::optional<int> nodes_on_cpu;       ///< How many nodes a provider left to the CPU. Unset without a provider.
  std::optional<int> launches;           ///< A count of GPU kernels in one run, by estimate. Only on `static-cuda`.
  std::optional<int> transfers;          ///< The same for copies between the host and the GPU.
};

struct Rewrite {
  /// Where it applied. A node goes by the name of its first output.
  struct Region {
    std::vector<std::string> before;  ///< Nodes of the original that it replaced.
    std::vector<std::string> after;   ///< Nodes of the result that came of it.
  };
  std::string rule;
  std::vector<Region> sites;
  std::string verdict;             ///< `proved` or `checked`. Empty for the simplifier's own steps, such as folding.
  std::optional<double> saved_ms;  ///< From kernel times. Unset unless measured.
};

struct Rejection {
  std::string rule;
  std::string reason;  ///< `slower`, `size`, `precision`, `outliers`, `runtime` or `mismatch`.
  int sites = 0;
};

/// One set of input sizes that a model was tuned, timed and checked on.
struct WorkloadReport {
  std::string name;                                         ///< Like `decode step`, or the file that it came from.
  std::map<std::string, std::vector<std::int64_t>> shapes;  ///< By input name.
  std::optional<Interval> speedup;                          ///< Unset unless measured.
  std::optional<double> max_error;                          ///< Unset unless checked.
  std::optional<double> original_ms, optimized_ms;          ///< Unset unless measured.
};

/// What `optimize` did and measured.
struct Report {
  Platform platform;
  ModelSummary original, optimized;
  std::optional<Interval> speedup;  ///< Unset unless measured.
  std::optional<double> max_error;  ///< The largest absolute output error. Unset if the outputs could not be checked.
  std::vector<Rewrite> rewrites;
  std::vector<Rejection> rejected;
  std::string stop_reason;  ///< Why the search ended: `exhausted`, `budget`, or `plan` if one was replayed.
  int moves_priced = 0;
  double search_seconds = 0, total_seconds = 0;
  std::vector<std::string> warnings;
  std::vector<WorkloadReport> workloads;  ///< `speedup` is the first one's, and `max_error` the largest of all.
  std::vector<std::string> notes;         ///< How the result was judged, and why there is no gain if there is none.
  std::optional<bool> can_be_captured;    ///< Whether the result can run as a CUDA graph. Only on `static-cuda`.
};

/// The report in the JSON format of docs/usage.md.
std::string to_json(const Report& report);

}  // namespace equigraph

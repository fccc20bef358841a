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
  std::string verdict;              ///< `proved`, `checked` or `lossy`. Empty for the simplifier's own steps.
  std::optional<double> saved_ms;   ///< From kernel times. Unset unless measured.
  std::string summary;              ///< What the rule does, and why that can be faster.
  std::vector<std::string> layers;  ///< The modules that it touched, or the nodes where the model names no modules.
};

/// A share of the time that the result still takes.
struct RemainingTime {
  std::string op_type;
  double ms = 0;
  std::string cause;  ///< `arithmetic`, `memory`, `quantizer`, `foreign` or `overhead`.
};

/// The flag that would help most.
struct Suggestion {
  std::string flag;
  std::optional<double> speedup;  ///< On top of the result's. Unset if there is nothing to estimate it from.
  std::string reason;
};

/// A layer whose precision was lowered.
struct LoweredLayer {
  std::string node;                ///< The first output of the original's layer.
  std::string form;                ///< The name of the lossy rule.
  std::string precision;           ///< `int16`, `int8`, `int4` or `float16`.
  std::vector<std::string> nodes;  ///< Those of the result that compute it.
};

/// What an error would buy, from the times and errors of single layers.
struct TradePoint {
  double error = 0, speedup = 1;
};

/// What `max_error` did. Errors are the root mean square of an output's error over that of the output.
struct PrecisionReport {
  struct Input {
    std::string name;
    double error = 0;
    bool is_held_back = false;  ///< The forms were fitted and ranked without it.
  };
  double budget = 0;
  double error = 0;  ///< The largest on any given input.
  std::vector<Input> inputs;
  std::vector<LoweredLayer> layers;
  int candidates = 0;             ///< How many layers could have been lowered.
  std::vector<TradePoint> trade;  ///< Estimates, by rising error. Empty if nothing was timed.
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
  std::vector<RemainingTime> remaining;   ///< The largest first. Empty unless kernels were timed.
  std::optional<Suggestion> suggestion;
  std::optional<PrecisionReport> precision;  ///< Set if the options have a `max_error`.
  std::map<std::string, bool> conditions;    ///< Of each If on the first workload, by its first output.
  std::string unmet;  ///< The requirement that the result missed, so that no model was written. Usually empty.
};

/// What `optimize_folder` did.
struct FolderReport {
  struct Entry {
    std::filesystem::path name;    ///< Within the folder.
    std::optional<Report> report;  ///< Unset if the work on it did not come that far.
    std::string failure;           ///< Why it was copied as it is. Empty if it was optimized.
  };
  std::filesystem::path input, output;
  std::vector<Entry> models;
  int other_files = 0;
  double total_seconds = 0;
  std::vector<std::string> warnings;
};

/// The report in the JSON format of docs/usage.md.
std::string to_json(const Report& report);
std::string to_json(const FolderReport& report);

}  // namespace equigraph

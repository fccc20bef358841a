#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace equigraph {

/// Where models run, and on what inputs. Each field is the command line's flag of that name: see docs/usage.md.
struct RunOptions {
  std::string target = "auto";
  std::filesystem::path ort_library;
  int threads = 0;  ///< 0 is the runtime's own choice.
  int device = 0;
  bool tf32 = true;
  bool cuda_graph = false;
  std::map<std::string, std::vector<std::int64_t>> input_shapes;
  std::vector<std::string> inputs;  ///< Each an `.npz` file, a folder, or `NAME:FILE.npy`.
  std::optional<double> rtol, atol;
  /// Receives lines of progress, and notes on choices that were made for the user.
  std::function<void(const std::string&)> progress;
  std::string provider;  ///< An execution provider of the runtime, like `openvino`. Empty leaves it to `target`.
  std::map<std::string, std::string> provider_options;
  std::filesystem::path provider_library;
  std::vector<std::map<std::string, std::int64_t>> axes;  ///< A workload each: the sizes of dynamic axes, by name.
  /// Further workloads like `input_shapes`, which is the first.
  std::vector<std::map<std::string, std::vector<std::int64_t>>> more_input_shapes;
};

struct OptimizeOptions : RunOptions {
  double time_budget = 60;  ///< In seconds.
  bool portable = false;
  double max_size_growth = 1.5;
  std::vector<std::filesystem::path> rules;
  std::vector<std::string> skip_rules;
  std::filesystem::path plan, save_plan;
  std::filesystem::path cache;         ///< Empty is the file in the user's cache folder.
  std::filesystem::path json, report;  ///< Empty writes none.
  std::optional<int> opset;            ///< Unset keeps the model's.
  bool allow_contrib = false;
  bool require_check = false;
  std::optional<double> min_speedup;
  bool fast_math = false;
};

}  // namespace equigraph

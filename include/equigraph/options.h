#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace equigraph {

/// The size of a dynamic axis, or a range of sizes with both its ends.
struct AxisSizes {
  AxisSizes(std::int64_t size = 0) : low(size), high(size) {}
  AxisSizes(std::int64_t from, std::int64_t to) : low(from), high(to) {}

  std::int64_t low, high;
};

/// Workloads, each as shapes by input name. It can be given one, as in `{{"x", {1, 3}}}`, or a vector of them.
struct ShapeSets : std::vector<std::map<std::string, std::vector<std::int64_t>>> {
  ShapeSets() = default;
  ShapeSets(vector sets) : vector(std::move(sets)) {}
  ShapeSets(const value_type& shapes) : vector(shapes.empty() ? 0 : 1, shapes) {}
  ShapeSets(std::initializer_list<value_type::value_type> shapes) : ShapeSets(value_type(shapes)) {}

  using vector::operator[];
  /// An input's shape in the first workload.
  std::vector<std::int64_t>& operator[](const std::string& input) {
    return (empty() ? emplace_back() : front())[input];
  }
};

/// Where models run, and on what inputs. Each field is the command line's flag of that name: see docs/usage.md.
struct RunOptions {
  std::string target = "auto";
  std::filesystem::path ort_library;
  int threads = 0;  ///< 0 is the runtime's own choice.
  int device = 0;
  bool tf32 = true;
  bool cuda_graph = false;
  ShapeSets input_shapes;
  std::vector<std::string> inputs;  ///< Each an `.npz` file, a folder, or `NAME:FILE.npy`.
  std::optional<double> rtol, atol;
  /// Receives lines of progress, and notes on choices that were made for the user.
  std::function<void(const std::string&)> progress;
  std::string provider;  ///< An execution provider of the runtime, like `openvino`. Empty leaves it to `target`.
  std::map<std::string, std::string> provider_options;
  std::filesystem::path provider_library;
  /// The sizes of dynamic axes, by name. Each entry is a workload, or three if it has a range.
  std::vector<std::map<std::string, AxisSizes>> axes;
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
  bool freeze_weights = false;
  std::optional<double> max_error;  ///< Unset lowers no precision.
  bool assume_vnni = false;
  /// Is told the stage of the work, and about how long the model will still take, a few times a second. Without it,
  /// `progress` gets a line for each stage.
  std::function<void(const std::string& stage, double seconds_left)> on_stage;
};

}  // namespace equigraph

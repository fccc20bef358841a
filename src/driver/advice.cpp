#include "driver/advice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace equigraph {
namespace {

/// Like `MatMul (81%) and Softmax (9%)`.
std::string hottest_operators(const std::vector<KernelTime>& kernels) {
  constexpr std::size_t most = 3;
  constexpr double least_share = 0.05;
  std::map<std::string, double> by_type;
  double total = 0;
  for (const KernelTime& kernel : kernels) {
    by_type[kernel.op_type] += kernel.ms;
    total += kernel.ms;
  }
  std::vector<std::pair<std::string, double>> types(by_type.begin(), by_type.end());
  std::ranges::stable_sort(types, std::greater(), [](const auto& type) { return type.second; });
  std::vector<std::string> named;
  for (const auto& [type, ms] : types) {
    if (named.size() < most && ms > least_share * total)
      named.push_back(fmt::format("{} ({:.0f}%)", type, 100 * ms / total));
  }
  return fmt::to_string(fmt::join(named, ", "));
}

/// The operators that no rule can match, if much of the time is theirs.
std::set<std::string> hot_foreign_operators(const std::vector<KernelTime>& kernels, const Graph& graph) {
  constexpr double least_share = 0.15;
  std::map<std::string, double> foreign;
  double total = 0;
  for (const KernelTime& kernel : kernels) {
    total += kernel.ms;
    const auto value = graph.find(kernel.node);
    const NodeId id = value ? graph[*value].producer : no_node;
    if (id != no_node && !graph[id].op) foreign[graph[id].op_type] += kernel.ms;
  }
  std::set<std::string> hot;
  for (const auto& [type, ms] : foreign) {
    if (ms > least_share * total) hot.insert(type);
  }
  return hot;
}

int sites_rejected_for(const std::string& reason, const Report& report) {
  int sites = 0;
  for (const Rejection& each : report.rejected) sites += each.reason == reason ? each.sites : 0;
  return sites;
}

/// The weights that are in memory once the runtime has folded the constants.
std::int64_t loaded_bytes(const Graph& graph) {
  std::set<ValueId> folded, held;
  const auto is_constant = [&](ValueId id) { return id == no_value || graph[id].constant || folded.contains(id); };
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    // The runtime keeps quantized weights packed.
    if (!node.inputs.empty() && node.op_type != "DequantizeLinear" && std::ranges::all_of(node.inputs, is_constant)) {
      folded.insert(node.outputs.begin(), node.outputs.end());
    } else {
      std::ranges::copy_if(node.inputs, std::inserter(held, held.end()), is_constant);
    }
  }
  std::int64_t bytes = 0;
  for (const ValueId id : held)
    bytes +=
        id != no_value && graph[id].type.is_known() && is_static(graph[id].type.shape) ? graph[id].type.bytes() : 0;
  return bytes;
}

}  // namespace

std::vector<std::string> why_no_gain(const Report& report, const Graph& original, const OptimizeOptions& options) {
  std::vector<std::string> causes;
  if (std::ranges::any_of(original.inputs(), [](const Port& port) { return port.fallback != nullptr; }))
    causes.emplace_back("weights that are listed as inputs cannot be folded (--freeze-weights allows that)");
  if (const auto hot = hot_foreign_operators(report.original.kernels, original); !hot.empty())
    causes.push_back(fmt::format("no rule looks into {}", fmt::join(hot, " or ")));
  if (const int sites = sites_rejected_for("precision", report); sites > 0)
    causes.push_back(
        fmt::format("{} rewrites would change the answers too much (--rtol and --atol allow more)", sites));
  if (const int sites = sites_rejected_for("outliers", report); sites > 0)
    causes.push_back(fmt::format("{} rewrites would spread a NaN or an outlier (--fast-math allows that)", sites));
  if (const int sites = sites_rejected_for("size", report); sites > 0)
    causes.push_back(fmt::format("{} rewrites would make the file too large (raise --max-size-growth)", sites));
  if (report.stop_reason == "budget") causes.emplace_back("the search ran out of time (raise --time-budget)");
  if (options.portable) causes.emplace_back("--portable left the tuned rules out");
  if (causes.empty()) causes.emplace_back("no rule makes those kernels faster here");
  std::vector<std::string> lines;
  if (const std::string hottest = hottest_operators(report.original.kernels); !hottest.empty())
    lines.push_back(fmt::format("Most of the time is in {}.", hottest));
  lines.push_back(fmt::format("There is little or no gain, because {}.", fmt::join(causes, "; and ")));
  return lines;
}

std::string freezing_note(std::int64_t weights, const std::optional<Timings>& frozen) {
  std::string gain = frozen ? "that alone showed no sure gain" : "what that gains was not measured";
  if (frozen && frozen->speed == Speed::faster)
    gain = fmt::format("that alone makes the original {:.2f}x as fast", frozen->speedup.median);
  return fmt::format(
      "Weights that are listed as inputs, here {}, stay overridable. --freeze-weights makes them constants; {}.",
      weights, gain);
}

std::string load_memory_note(const Graph& original, const Graph& result) {
  constexpr double mib = 1 << 20;
  const std::int64_t growth = loaded_bytes(result) - loaded_bytes(original);
  if (static_cast<double>(growth - std::max<std::int64_t>(result.weight_bytes() - original.weight_bytes(), 0)) < mib)
    return "";
  return fmt::format(
      "The runtime transforms some weights when it loads this model, which then takes {:.0f} MiB more memory than the "
      "original. --skip-rules 'winograd-*' avoids that.",
      static_cast<double>(growth) / mib);
}

std::string busy_machine_warning(const Report& report) {
  constexpr double widest = 1.25;
  if (!report.speedup || report.speedup->high <= widest * report.speedup->low) return "";
  return fmt::format(
      "the machine is too busy to measure on, or the time too short: the speed-up is anywhere from {:.2f} to {:.2f}; "
      "run again when nothing else does, or raise --time-budget",
      report.speedup->low, report.speedup->high);
}

}  // namespace equigraph

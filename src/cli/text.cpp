#include "cli/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "render/labels.h"

namespace equigraph::cli {
namespace {

using view::printable;

std::string size_text(std::int64_t bytes) {
  const auto kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? fmt::format("{:.1f} KiB", kib) : fmt::format("{:.1f} MiB", kib / 1024);
}

std::string latency_text(double ms) { return fmt::format("{:.{}f} ms", ms, ms < 0.1 ? 4 : ms < 10 ? 3 : 2); }

std::string speedup_text(const Interval& speedup) {
  return fmt::format("{:.2f}x (95% interval {:.2f} to {:.2f}){}", speedup.median, speedup.low, speedup.high,
                     speedup.low <= 1 && 1 <= speedup.high ? ", which is within the noise" : "");
}

std::string speedup_line(const Interval& speedup) { return fmt::format("Speed-up       {}\n", speedup_text(speedup)); }

/// Empty for a single workload, whose figures are the model's.
std::string workload_table(const std::vector<WorkloadReport>& workloads) {
  if (workloads.size() < 2) return "";
  std::size_t width = 28;
  for (const WorkloadReport& each : workloads) width = std::max(width, printable(each.name).size());
  const auto line = [&](const std::string& name, const std::string& before, const std::string& after,
                        const std::string& error, const std::string& speedup) {
    return fmt::format("{:<{}}{:>12}{:>12}{:>13}  {}\n", name, width, before, after, error, speedup);
  };
  std::string text = line("Workloads", "original", "optimized", "error", "speed-up");
  for (const WorkloadReport& each : workloads) {
    text += line(printable(each.name), each.speedup ? latency_text(*each.original_ms) : "",
                 each.speedup ? latency_text(*each.optimized_ms) : "",
                 each.max_error ? fmt::format("{:.2g}", *each.max_error) : "not checked",
                 each.speedup ? speedup_text(*each.speedup) : "not measured");
  }
  return text + "\n";
}

/// Like `x [1..8,3,64..640,64..640]`, for the first few inputs. Those whose sizes vary go first.
std::string sizes_line(const std::vector<WorkloadReport>& workloads) {
  constexpr std::size_t most_listed = 3;
  std::map<std::string, std::vector<std::set<std::int64_t>>> sizes;
  for (const WorkloadReport& workload : workloads) {
    for (const auto& [name, dims] : workload.shapes) {
      sizes[name].resize(std::max(sizes[name].size(), dims.size()));
      for (std::size_t axis = 0; axis < dims.size(); ++axis) sizes[name][axis].insert(dims[axis]);
    }
  }
  std::vector<std::string> entries;
  for (const auto& [name, axes] : sizes) {
    std::vector<std::string> ranges;
    for (const auto& axis : axes)
      ranges.push_back(axis.size() == 1 ? std::to_string(*axis.begin())
                                        : fmt::format("{}..{}", *axis.begin(), *axis.rbegin()));
    entries.push_back(fmt::format("{} [{}]", printable(name), fmt::join(ranges, ",")));
  }
  std::ranges::stable_partition(entries,
                                [](const std::string& entry) { return entry.find("..") != std::string::npos; });
  if (entries.size() > most_listed + 1) {
    entries.resize(most_listed);
    entries.push_back(fmt::format("and {} more", sizes.size() - most_listed));
  }
  return entries.empty() ? "" : fmt::format("Tuned for      {}\n", fmt::join(entries, ", "));
}

std::string platform_lines(const Platform& platform) {
  return fmt::format("Measured on    {}: {}, {}\n               {}, {}\n", platform.target, platform.device,
                     platform.settings, platform.executor, platform.libraries);
}

std::string row(const std::string& label, const auto& before, const auto& after) {
  return fmt::format("{:<28}{:>12}{:>12}\n", label, before, after);
}

std::string operator_table(const Report& report) {
  std::map<std::string, std::pair<int, int>> counts;
  for (const auto& [type, count] : report.original.operators) counts[type].first = count;
  for (const auto& [type, count] : report.optimized.operators) counts[type].second = count;
  counts.erase("Constant");  // It is a weight, as in the pictures.
  std::string text = row("", "original", "optimized");
  int before = 0, after = 0, unchanged = 0;
  for (const auto& [type, count] : counts) {
    before += count.first;
    after += count.second;
    if (count.first == count.second) {
      unchanged += count.first;
    } else {
      text += row(printable(type), count.first, count.second);
    }
  }
  if (unchanged > 0 && unchanged < std::max(before, after)) text += row("Other operators", unchanged, unchanged);
  return text + row("All nodes", before, after) +
         row("File size", size_text(report.original.bytes), size_text(report.optimized.bytes));
}

std::string rewrite_table(const Report& report) {
  if (report.rewrites.empty()) return "No rewrite was worth making.\n";
  std::string text = fmt::format("{:<40}{:>12}\n", "Rewrites", "sites");
  for (const Rewrite& rewrite : report.rewrites)
    text += fmt::format("{:<40}{:>12}\n", rewrite.rule, rewrite.sites.size());
  return text;
}

std::string kernel_table(const ModelSummary& model) {
  constexpr std::size_t listed = 15;
  std::map<std::string, std::pair<double, int>> by_type;
  double total = 0;
  for (const KernelTime& kernel : model.kernels) {
    by_type[kernel.op_type].first += kernel.ms;
    ++by_type[kernel.op_type].second;
    total += kernel.ms;
  }
  std::vector<KernelTime> types, slowest = model.kernels;
  for (const auto& [type, sum] : by_type)
    types.push_back({type, fmt::format("{} kernel{}", sum.second, sum.second == 1 ? "" : "s"), sum.first});
  const auto table = [&](std::vector<KernelTime>& rows, std::size_t most) {
    std::ranges::stable_sort(rows, std::greater(), &KernelTime::ms);
    rows.resize(std::min(most, rows.size()));
    std::string text;
    for (const KernelTime& each : rows)
      text += fmt::format("{:>12}{:>7.1f}%  {:<26}{}\n", latency_text(each.ms), 100 * each.ms / total,
                          printable(each.op_type), printable(each.node));
    return text;
  };
  return fmt::format("\n{}, by operator\n{}\nThe slowest kernels\n{}", model.file.string(), table(types, types.size()),
                     table(slowest, listed));
}

}  // namespace

std::string to_text(const Report& report) {
  std::string text = operator_table(report);
  if (report.speedup)
    text += row("Latency", latency_text(*report.original.latency_ms), latency_text(*report.optimized.latency_ms));
  if (report.original.nodes_on_cpu && report.optimized.nodes_on_cpu)
    text += row("Nodes left to the CPU", *report.original.nodes_on_cpu, *report.optimized.nodes_on_cpu);
  if (report.original.launches && report.optimized.launches)
    text += row("Launches, by estimate", *report.original.launches, *report.optimized.launches);
  if (report.original.transfers && report.optimized.transfers)
    text += row("Transfers, by estimate", *report.original.transfers, *report.optimized.transfers);
  text += "\n" + rewrite_table(report) + "\n" + workload_table(report.workloads);
  text += report.speedup ? speedup_line(*report.speedup)
                         : fmt::format("Speed-up       not measured (target {})\n", report.platform.target);
  text += report.max_error ? fmt::format("Largest error  {:.2g}, within tolerance\n", *report.max_error)
                           : "Largest error  not checked\n";
  if (report.stop_reason != "plan") text += sizes_line(report.workloads);
  if (report.speedup) text += platform_lines(report.platform);
  for (const std::string& note : report.notes)
    text += fmt::format("{:<15}{}\n", &note == report.notes.data() ? "Notes" : "", printable(note));
  return text + fmt::format("Wrote          {}\n", report.optimized.file.string());
}

std::string to_text(const BenchReport& report) {
  std::string text;
  for (const ModelSummary& model : report.models) {
    text += fmt::format(
        "Latency        {}  {}{}\n", latency_text(*model.latency_ms), model.file.string(),
        model.nodes_on_cpu.value_or(0) > 0 ? fmt::format(", with {} nodes left to the CPU", *model.nodes_on_cpu) : "");
  }
  if (report.speedup) text += speedup_line(*report.speedup);
  text += platform_lines(report.platform);
  for (const ModelSummary& model : report.models) text += model.kernels.empty() ? "" : kernel_table(model);
  return text;
}

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const auto line : std::views::split(text, '\n')) lines.push_back(printable({line.begin(), line.end()}));
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace equigraph::cli

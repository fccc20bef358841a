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

/// Like `3.9% on 5 inputs`, for those that were held back or for the others.
std::string errors_text(const PrecisionReport& precision, bool held_back) {
  std::vector<double> errors;
  for (const PrecisionReport::Input& input : precision.inputs) {
    if (input.is_held_back == held_back) errors.push_back(input.error);
  }
  if (errors.empty()) return "none was held back";
  return fmt::format("{:.3g}% on {} {}", 100 * std::ranges::max(errors), errors.size(),
                     held_back            ? "held back"
                     : errors.size() == 1 ? "input"
                                          : "inputs");
}

std::string error_lines(const Report& report) {
  if (!report.max_error) return "Largest error  not checked\n";
  if (!report.precision || report.precision->layers.empty())
    return fmt::format("Largest error  {:.2g}, within tolerance\n", *report.max_error);
  const PrecisionReport& precision = *report.precision;
  std::map<std::string, int> counts;
  for (const LoweredLayer& layer : precision.layers) ++counts[layer.precision];
  std::vector<std::string> parts;
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{} in {}", count, name));
  return fmt::format(
      "Error          at most {}, and {}; {:.3g}% are allowed\nLayers         {}, of {} that could be lowered\n",
      errors_text(precision, false), errors_text(precision, true), 100 * precision.budget, fmt::join(parts, " and "),
      precision.candidates);
}

std::string advice_lines(const Report& report) {
  std::vector<std::string> others;
  for (const auto& [error, speedup] : report.precision ? report.precision->trade : std::vector<TradePoint>{}) {
    if (error == report.precision->budget / 2 || error == report.precision->budget * 2)
      others.push_back(fmt::format("{:.3g}% would give {:.2f}x", 100 * error, speedup));
  }
  std::string text = others.empty() ? "" : fmt::format("Other budgets  by estimate, {}\n", fmt::join(others, ", and "));
  if (report.suggestion && report.suggestion->speedup)
    text += fmt::format("To gain more   {} could give up to {:.2f}x on top, by estimate\n", report.suggestion->flag,
                        *report.suggestion->speedup);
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
  text += error_lines(report) + advice_lines(report);
  if (report.stop_reason != "plan") text += sizes_line(report.workloads);
  if (report.speedup) text += platform_lines(report.platform);
  for (const std::string& note : report.notes)
    text += fmt::format("{:<15}{}\n", &note == report.notes.data() ? "Notes" : "", printable(note));
  return text + fmt::format("Wrote          {}\n", report.optimized.file.string());
}

std::string to_text(const FolderReport& report) {
  std::size_t width = 28;
  for (const auto& model : report.models) width = std::max(width, printable(model.name.string()).size());
  const auto line = [&](const std::string& name, const std::string& before, const std::string& after,
                        const std::string& error, const std::string& verdict) {
    return fmt::format("{:<{}}{:>12}{:>12}{:>13}  {}\n", name, width, before, after, error, verdict);
  };
  std::string text = line("Models", "original", "optimized", "error", "speed-up"), platform;
  int copied = 0;
  for (const auto& [name, own, failure] : report.models) {
    if (!failure.empty()) {
      text += fmt::format("{:<{}}  copied as it is: {}\n", printable(name.string()), width, printable(failure));
      ++copied;
      continue;
    }
    const auto figure = [&](const ModelSummary& model) {
      if (model.latency_ms) return latency_text(*model.latency_ms);
      return model.launches ? fmt::format("{} launches", *model.launches) : size_text(model.bytes);
    };
    const bool is_lowered = own->precision && !own->precision->layers.empty();
    text += line(printable(name.string()), figure(own->original), " " + figure(own->optimized),
                 is_lowered       ? fmt::format("{:.3g}%", 100 * own->precision->error)
                 : own->max_error ? fmt::format("{:.2g}", *own->max_error)
                                  : "not checked",
                 own->speedup ? speedup_text(*own->speedup) : "not measured");
    if (own->speedup) platform = platform_lines(own->platform);
  }
  return fmt::format("{}\n{}Wrote          {}: {} of {} models optimized, and {} other files copied\n", text, platform,
                     report.output.string(), std::ssize(report.models) - copied, report.models.size(),
                     report.other_files);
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

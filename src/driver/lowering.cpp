#include "driver/lowering.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <cmath>

#include "driver/sizes.h"
#include "precision/prices.h"
#include "target/static/static_target.h"
#include "workload/sources.h"

namespace equigraph {
namespace {

/// A provider's window is one kernel, which does not show what its conversions cost. So there the estimate prices the
/// forms, and whole models are timed.
std::unique_ptr<Target> estimator_for(const Target& target, const Runtime& runtime) {
  return target.identity().name == "provider" || !target.measures() ? make_static_cuda_target(runtime.version())
                                                                    : nullptr;
}

/// The first, the quickest and the slowest. With an estimator, their latencies are its own.
std::vector<SizedWorkload> workloads_to_price(std::vector<SizedWorkload> all, const Graph& graph,
                                              const Target* estimator) {
  for (SizedWorkload& each : estimator ? std::span(all) : std::span<SizedWorkload>())
    each.latency = estimated_time(graph, *estimator, {each});
  const auto [quickest, slowest] = std::ranges::minmax_element(all, {}, &SizedWorkload::latency);
  std::vector<SizedWorkload> chosen;
  for (const auto& each : std::set{all.begin(), quickest, slowest}) {
    const auto is_alike = [&](const SizedWorkload& other) {
      return other.sizes == each->sizes && other.conditions == each->conditions;
    };
    if (std::ranges::none_of(chosen, is_alike)) chosen.push_back(*each);
  }
  return chosen;
}

/// The estimates are bent so that they meet the two points that were measured: the exact result, and the lowered one.
std::vector<TradePoint> trade_of(const PrecisionSearch& search, double budget, double speedup, double over_exact) {
  constexpr double least_time = 0.1;
  const std::optional<double> chosen = search.gain_at(1);
  if (!chosen) return {};
  const double exact_time = over_exact / speedup, saved = exact_time - 1 / speedup;
  const double scale = saved > 0 && *chosen > 0 ? std::min(saved / *chosen, 2.0) : 1;
  std::vector<TradePoint> trade{{0, 1 / exact_time}};
  for (const double multiple : {0.125, 0.25, 0.5, 1.0, 2.0, 4.0}) {
    const double time = 1 / speedup - scale * (search.gain_at(multiple).value() - *chosen);
    trade.push_back({multiple * budget, 1 / std::clamp(time, least_time * exact_time, 1 / trade.back().speedup)});
  }
  return trade;
}

}  // namespace

std::vector<Form> choose_forms(const Target& target, const OptimizeOptions& options) {
  std::vector<Form> forms{half_form()};
  if (target.identity().name == "cpu") {
    forms = byte_product_forms(options.assume_vnni);
    std::ranges::move(byte_conv_forms(options.assume_vnni), std::back_inserter(forms));
    if (options.allow_contrib) std::ranges::move(block_product_forms(), std::back_inserter(forms));
  }
  for (const std::string& glob : options.skip_rules)
    std::erase_if(forms, [&](const Form& form) { return fnmatch(glob.c_str(), form.rule.c_str(), 0) == 0; });
  return forms;
}

std::vector<std::size_t> real_workloads(const Workloads& workloads, const Workloads& real, const Graph& graph) {
  std::vector<std::size_t> numbers;
  for (const Workload& given : real) {
    const auto found = std::ranges::find(workloads, given.feed, &Workload::feed);
    if (is_whole_feed(given.feed, graph) && found != workloads.end() &&
        std::ranges::count(numbers, found - workloads.begin()) == 0)
      numbers.push_back(found - workloads.begin());
  }
  if (numbers.empty())
    throw InputError(
        "--max-error needs real values for all of the model's inputs, and each of the --inputs leaves some out");
  return numbers;
}

Micros estimated_time(const Graph& graph, const Target& target, const std::vector<SizedWorkload>& workloads) {
  Micros time{};
  for (const SizedWorkload& workload : workloads) {
    const Graph taken = with_branches_taken({graph}, workload.conditions).graph;
    time += MoveEstimate(taken, target.estimated_providers()).total(taken, workload.sizes);
  }
  return time;
}

LoweringStage::LoweringStage(const Parts& parts, ErrorBudget budget, const std::vector<SizedWorkload>& workloads,
                             const Plan& plan, Instant deadline)
    : budget_(std::move(budget)),
      forms_(choose_forms(parts.target, parts.options)),
      estimator_(estimator_for(parts.target, parts.workbench.runtime)),
      search_({parts.replay, budget_, forms_, estimator_ ? *estimator_ : parts.target, parts.workbench.runtime,
               parts.workbench.stage, parts.narrator},
              workloads_to_price(workloads, parts.replay.cleaned(), estimator_.get()),
              parts.options.plan.empty() ? std::nullopt : std::optional(plan.lowerings),
              {deadline, Seconds(parts.options.time_budget) / 3}) {
  if (const std::string caveat = budget_.caveat(); !caveat.empty()) parts.narrator.warn(caveat);
}

void LoweringStage::report_on(const Outcome& outcome, Report& report) const {
  PrecisionReport& precision = report.precision.emplace(
      PrecisionReport{.budget = budget_.budget(), .inputs = outcome.errors, .candidates = search_.candidates()});
  for (const PrecisionReport::Input& input : outcome.errors) precision.error = std::max(precision.error, input.error);
  for (const Lowering& each : outcome.lowerings) {
    const Form& form = *each.form;
    precision.layers.push_back({scoped_name(each.layer.scope, each.layer.name),
                                form.variant.empty() ? form.rule : fmt::format("{} ({})", form.rule, form.variant),
                                form.precision, each.nodes});
    const auto rewrite = std::ranges::find(report.rewrites, form.rule, &Rewrite::rule);
    if (rewrite == report.rewrites.end()) continue;
    rewrite->verdict = "lossy";
    rewrite->summary = form.summary;
    if (report.speedup && !estimator_) rewrite->saved_ms = rewrite->saved_ms.value_or(0) + each.gain.count() / 1000;
  }
  if (const auto carried = std::ranges::find(report.rewrites, carrying_step, &Rewrite::rule);
      carried != report.rewrites.end())
    carried->verdict = "lossy";
  if (report.speedup)
    precision.trade = trade_of(search_, precision.budget, report.speedup->median, outcome.speedup_over_exact);
  if (!outcome.lowerings.empty()) return;
  report.notes.emplace_back(precision.candidates == 0
                                ? "No precision was lowered: no product or convolution of float32 has constant weights "
                                  "and feeds no discrete choice, size or quantizer."
                                : "No precision was lowered: no choice within --max-error was faster here.");
  if (precision.candidates > 0 && outcome.rewritten.model.graph.opset() < 11)
    report.notes.emplace_back("The operators on bytes need opset 11; --opset 13 converts the model.");
}

double gain_at_any_error(const LoweringStage::Parts& parts, const Moves& moves, const SizedWorkload& workload,
                         Instant deadline) {
  std::vector<Form> forms = choose_forms(parts.target, parts.options);
  std::erase_if(forms, [](const Form& form) { return !form.is_stock; });
  const Assembler assembler(parts.replay, moves, false);
  const std::vector<FloatLayer> layers = lowerable_layers(assembler.base().graph);
  std::vector<Item> items = price_forms(parts.target, assembler, layers, forms, {workload}, deadline);
  link_chains(assembler.base().graph, layers, forms, items);
  return gain_of(items, best_within(items, 1));
}

}  // namespace equigraph

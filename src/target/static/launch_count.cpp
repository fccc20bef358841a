#include "target/static/launch_count.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <tuple>

#include "ops/numeric.h"
#include "target/static/charges.h"

namespace equigraph {
namespace {

std::optional<bool> condition_of(const Graph& graph, const Node& node, const Circumstances& circumstances) {
  if (node.op_type != "If" || node.output() == no_value) return std::nullopt;
  if (const std::optional<double> fixed = uniform_value(graph[node.input()])) return *fixed != 0;
  const auto found = circumstances.conditions.find(graph[node.output()].name);
  return found == circumstances.conditions.end() ? std::nullopt : std::optional(found->second);
}

/// How often a body runs: a Loop's trip count, or the length of what a Scan reads. Once, if only a run would tell.
int passes_of(const Graph& graph, const Node& node, const Sizes& sizes) {
  constexpr std::int64_t most_passes = 10000;  // A larger trip count stands for none, and a condition ends the loop.
  std::optional<std::int64_t> passes;
  if (node.op_type == "Loop" && node.input() != no_value) {
    const Value& trips = graph[node.input()];
    if (trips.contents && trips.contents->size() == 1) passes = trips.contents->front().size_at(sizes);
    if (const std::optional<Ints> fixed = known_ints(trips); fixed && fixed->size() == 1) passes = fixed->front();
  } else if (node.op_type == "Scan") {
    const Type& scanned = graph[node.input(node.inputs.size() - node.captures.size() - 1)].type;
    const auto* axes = node.attributes.get_if<Ints>("scan_input_axes");
    if (scanned.rank() > 0) passes = scanned.dim(axes && !axes->empty() ? axes->back() : 0).size_at(sizes);
  }
  return passes && *passes >= 0 && *passes <= most_passes ? static_cast<int>(*passes) : 1;
}

LaunchCount count_in_bodies(const Graph& graph, const Node& node, const Circumstances& circumstances) {
  const std::optional<bool> known = condition_of(graph, node, circumstances);
  LaunchCount most;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<Body>(&attribute);
    if (!body || (known && *known != (name == "then_branch"))) continue;
    LaunchCount count = count_launches(**body, circumstances);
    if (std::tie(count.launches, count.transfers) >= std::tie(most.launches, most.transfers)) most = std::move(count);
    most.capture_obstacle = fmt::format("it has control flow ({})", node.op_type);
  }
  return most;
}

}  // namespace

LaunchCount count_launches(const Graph& graph, const Circumstances& circumstances) {
  if (!circumstances.shapes) {
    const ShapeKnowledge shapes = ShapeKnowledge::of(graph);
    return count_launches(graph, {circumstances.provider, circumstances.sizes, circumstances.conditions, &shapes});
  }
  LaunchCount count;
  std::set<std::string> uploaders;
  for (const Charge& charge : charges_of(
           RuntimeGraph(graph, graph.sorted(), circumstances.sizes, *circumstances.shapes), circumstances.provider)) {
    count.launches += charge.traffic.launches;
    count.transfers += charge.traffic.transfers;
    if (charge.traffic.launches > 0) count.by_operator[charge.type] += charge.traffic.launches;
    if (charge.lacks_kernel) count.without_kernel.insert(charge.type);
    if (!charge.node) continue;
    if (charge.traffic.transfers > 0) uploaders.insert(charge.type);
    LaunchCount inner = count_in_bodies(graph, *charge.node, circumstances);
    const int passes = passes_of(graph, *charge.node, circumstances.sizes);
    count.launches += passes * inner.launches;
    count.transfers += passes * inner.transfers;
    count.constant_outputs += passes * inner.constant_outputs;
    for (const auto& [type, launches] : inner.by_operator) count.by_operator[type] += passes * launches;
    count.without_kernel.merge(inner.without_kernel);
    if (count.capture_obstacle.empty()) count.capture_obstacle = inner.capture_obstacle;
  }
  // An output that no node computes is copied: a constant from the host, and an input within the device.
  for (const Port& port : graph.outputs()) {
    const Value& value = graph[port.value];
    if (value.constant || value.producer == no_node) ++(value.constant ? count.transfers : count.launches);
    if (value.constant) ++count.constant_outputs;
  }
  if (!count.without_kernel.empty())
    count.capture_obstacle = fmt::format("the provider has no kernel for {}", fmt::join(count.without_kernel, ", "));
  if (count.capture_obstacle.empty() && count.transfers > 0) {
    count.capture_obstacle = uploaders.empty()
                                 ? "values are copied between the host and the device"
                                 : fmt::format("{} copies between the host and the device", *uploaders.begin());
  }
  return count;
}

}  // namespace equigraph

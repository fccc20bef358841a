#include "check/blind_spots.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "check/census.h"
#include "workload/clues.h"

namespace equigraph {
namespace {

using Names = Census::Names;

/// So few numbers are scales or thresholds. More are data, or weights.
constexpr std::int64_t most_settings = 4;

/// Other values for the inputs of floats, from those that they have.
struct Revaluation {
  const char* name;
  double (*of)(double);
};
constexpr std::array revaluations{
    Revaluation{"positive values", [](double x) { return std::abs(x) + 0.1; }},
    Revaluation{"larger values", [](double x) { return 8 * x; }},
    Revaluation{"values from 0 to 1", [](double x) { return 0.5 + 0.45 * std::tanh(x); }},
    Revaluation{"large positive values", [](double x) { return 128 + 120 * std::tanh(x); }},
    Revaluation{"much larger values", [](double x) { return 100 * x; }},
    Revaluation{"smaller values", [](double x) { return x / 100; }},
    Revaluation{"negative values", [](double x) { return -std::abs(x) - 0.1; }}};

/// The workload with other values: first in all its data at once, and then in one input at a time.
Workloads revaluations_of(const Workload& base) {
  constexpr std::size_t most_alone = 4;
  std::vector<Names> groups(1);
  for (const auto& [name, tensor] : base.feed) {
    if (!is_float(tensor.dtype()) || suggests(name, Clue::mask)) continue;
    if (tensor.count() > most_settings) groups[0].insert(name);
    if (groups.size() <= most_alone) groups.push_back({name});
  }
  Workloads others;
  for (const Names& group : groups) {
    if (group.empty() || (&group != groups.data() && group == groups[0])) continue;
    const std::string where = &group == groups.data() ? "" : fmt::format(" in {}", *group.begin());
    for (const Revaluation& revaluation : revaluations) {
      others.push_back({fmt::format("{}, with {}{}", base.name, revaluation.name, where), base.feed, false});
      for (const std::string& name : group) {
        Tensor& tensor = others.back().feed[name];
        std::vector<double> values = tensor.values<double>();
        std::ranges::transform(values, values.begin(), revaluation.of);
        tensor = Tensor::of(tensor.dtype(), tensor.dims(), std::move(values));
      }
    }
  }
  return others;
}

/// Whether an output says nothing. One may be empty whatever the values are, as the cache of a branch that is not
/// taken is, so an empty one counts only if all are, or if a selection found nothing.
bool is_blind(const Output& output, const Outputs& all, bool found_nothing) {
  return has_no_number(output) || (is_empty(output) && (found_nothing || std::ranges::all_of(all, is_empty)));
}

/// What one run showed, and what it hid. Outputs have `output_mark` before their names.
struct Sight {
  inline static const std::string output_mark = "the output ";

  explicit Sight(const Census& census) : seen(census.found), blind(census.found_nothing) {
    blind.insert(census.tainted.begin(), census.tainted.end());
    // One NaN can hide what comes of all the other values.
    if (census.tainted.empty()) seen.insert(census.finite.begin(), census.finite.end());
    for (const Output& output : census.outputs) {
      if (is_blind(output, census.outputs, !census.found_nothing.empty())) blind.insert(output_mark + output.name);
      if (!has_no_number(output) && !is_empty(output)) seen.insert(output_mark + output.name);
    }
  }

  Names seen, blind;
};

Names without(Names names, const Names& others) {
  std::erase_if(names, [&](const std::string& name) { return others.contains(name); });
  return names;
}

/// The nodes that have nothing to work on: all that come of a value with no number, and those that pass on what a
/// selection left empty. Nothing if such a value lies in a body.
std::optional<std::vector<NodeId>> hidden_nodes(const Graph& graph, const Census& census, const Names& found_nothing) {
  std::set<ValueId> spoiled, emptied;
  for (const Names* names : {&census.no_number, &found_nothing}) {
    for (const std::string& name : *names) {
      const std::optional<ValueId> value = graph.find(name);
      if (!value) return std::nullopt;
      (names == &found_nothing ? emptied : spoiled).insert(*value);
    }
  }
  std::vector<NodeId> hidden;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    const auto touches = [&](const std::set<ValueId>& values) {
      const auto is_in = [&](ValueId value) { return values.contains(value); };
      return std::ranges::any_of(node.inputs, is_in) || std::ranges::any_of(node.outputs, is_in);
    };
    const bool is_spoiled = touches(spoiled);
    if (!is_spoiled && !touches(emptied)) continue;
    hidden.push_back(id);
    for (const ValueId output : node.outputs) {
      if (output != no_value && (is_spoiled || census.empty.contains(graph[output].name)))
        (is_spoiled ? spoiled : emptied).insert(output);
    }
  }
  return hidden;
}

bool is_weight(const Value& value) {
  return value.constant && (is_float(value.type.dtype) || bit_width(value.type.dtype) <= 8) &&
         product(sizes(value.type.shape)) > most_settings;
}

/// Whether a node holds more than a few numbers that nothing would test. What is only picked from is no layer.
bool holds_a_layer(const Graph& graph, const Node& node) {
  const auto reads_weight = [&](ValueId id) { return id != no_value && is_weight(graph[id]); };
  return !node.captures.empty() ||
         (!node.op_type.starts_with("Gather") && std::ranges::any_of(node.inputs, reads_weight));
}

/// The last computed floats before these nodes.
std::vector<std::string> witnesses_of(const Graph& graph, const std::vector<NodeId>& hidden) {
  std::set<ValueId> visited{no_value};
  std::vector<ValueId> pending;
  for (const NodeId id : hidden) {
    visited.insert(graph[id].outputs.begin(), graph[id].outputs.end());
    pending.insert(pending.end(), graph[id].inputs.begin(), graph[id].inputs.end());
  }
  std::vector<std::string> witnesses;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    if (!visited.insert(pending[next]).second) continue;
    const Value& value = graph[pending[next]];
    if (value.constant || value.producer == no_node) continue;
    const std::vector<ValueId>& sources = graph[value.producer].inputs;
    is_float(value.type.dtype) ? witnesses.push_back(value.name)
                               : void(pending.insert(pending.end(), sources.begin(), sources.end()));
  }
  return witnesses;
}

/// For the `spots` that no inputs cleared. `census` is of all values, on the inputs that left the fewest.
void look_before(const Names& spots, const Names& seen, const Census& census, const Graph& graph, Coverage& coverage) {
  const auto is_output = [](const std::string& name) { return name.starts_with(Sight::output_mark); };
  const auto output = std::ranges::find_if(spots, is_output);
  const Names found_nothing = without(census.found_nothing, seen);
  const bool is_nan = !census.no_number.empty();
  if (output == spots.end() && !is_nan && found_nothing.empty()) return;  // Enough numbers get past the NaNs.
  const auto hidden = hidden_nodes(graph, census, found_nothing);
  if (hidden && !hidden->empty() &&
      std::ranges::none_of(*hidden, [&](NodeId id) { return holds_a_layer(graph, graph[id]); })) {
    // A detector need not find every class.
    if (output == spots.end() && !is_nan && !census.found.empty()) return;
    coverage.witnesses = witnesses_of(graph, *hidden);
    if (!coverage.witnesses.empty() || (!is_nan && std::ranges::any_of(seen, is_output))) return;
  }
  const std::string what = output != spots.end()
                               ? fmt::format("the output '{}'", output->substr(Sight::output_mark.size()))
                               : fmt::format("the value '{}'", *(is_nan ? census.no_number : found_nothing).begin());
  coverage.obstacle = fmt::format("{} is {} on all the inputs that were tried; give real ones with --inputs", what,
                                  is_nan ? "NaN or infinite" : "empty");
}

bool may_hide_something(const Graph& graph, const std::vector<Observation>& observations) {
  const auto has_blind_output = [](const Observation& each) {
    return std::ranges::any_of(*each.outputs,
                               [&](const Output& output) { return is_blind(output, *each.outputs, false); });
  };
  return std::ranges::any_of(observations, has_blind_output) ||
         has_node(graph, [](const Graph& scope, const Node& node) {
           return !selections_at(scope, node).empty() || !suspects_at(scope, node).empty();
         });
}

}  // namespace

Coverage cover_blind_spots(const Model& model, std::vector<Observation> observations, Runtime& runtime, Stage& stage,
                           Seconds allowance) {
  constexpr std::size_t most_workloads = 8;
  std::erase_if(observations, [](const Observation& each) { return !each.workload->is_timed; });
  observations.resize(std::min(observations.size(), most_workloads));
  if (!may_hide_something(model.graph, observations)) return {};

  Coverage coverage;
  Names seen;
  std::vector<std::pair<Workload, Names>> views;  // The best values for each workload, and what they leave blind.
  {
    CensusTaker take_census(model, suspects_at, runtime, stage);
    const Instant start = now();
    for (const Observation& each : observations) {
      // A later workload matters only if it shows what the earlier ones hid, or takes another branch.
      const bool is_clear = !views.empty() && std::ranges::all_of(views, [&](const auto& view) {
        return without(view.second, seen).empty();
      });
      if (is_clear && now() > start + allowance) break;
      Sight sight(take_census(each.workload->feed).value_or(Census{*each.outputs}));
      seen.merge(sight.seen);
      views.emplace_back(*each.workload, sight.blind);
    }
    const Seconds patience = allowance + 4 * (now() - start);
    const Instant end = now() + patience;
    for (auto& [workload, blind] : views) {
      for (const Workload& other : without(blind, seen).empty() ? Workloads{} : revaluations_of(workload)) {
        if (without(blind, seen).empty() || now() > end) break;
        const std::optional<Census> census = take_census(other.feed, patience);
        Sight sight(census.value_or(Census{}));
        if (without(blind, seen).size() == without(without(blind, seen), sight.seen).size()) continue;
        seen.merge(sight.seen);
        coverage.more.push_back(other);
        if (sight.blind.size() < blind.size()) std::tie(workload, blind) = std::tie(other, sight.blind);
      }
    }
  }
  for (const auto& [workload, blind] : views) {
    const Names spots = without(blind, seen);
    if (spots.empty()) continue;
    const Census census = CensusTaker(model, results_at, runtime, stage)(workload.feed).value_or(Census{});
    look_before(spots, seen, census, model.graph, coverage);
    break;
  }
  return coverage;
}

}  // namespace equigraph

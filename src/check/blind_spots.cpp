#include "check/blind_spots.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "check/repeatable.h"
#include "check/taps.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "workload/clues.h"

namespace equigraph {
namespace {

using Names = std::set<std::string>;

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

Feed revalued(Feed feed, const Revaluation& revaluation) {
  const auto is_data = [](const auto& input) { return input.second.count() > most_settings; };
  const bool has_data = std::ranges::any_of(feed, is_data);
  for (auto& input : feed) {
    auto& [name, tensor] = input;
    if (!is_float(tensor.dtype()) || mentions(name, {"mask"}) || (has_data && !is_data(input))) continue;
    std::vector<double> values = tensor.values<double>();
    std::ranges::transform(values, values.begin(), revaluation.of);
    tensor = Tensor::of(tensor.dtype(), tensor.dims(), std::move(values));
  }
  return feed;
}

/// Whether a value is plainly a sum of squares or the like, as under the root of a normalization.
bool is_never_negative(const Graph& graph, ValueId id, int depth = 6) {
  if (graph[id].constant) return uniform_value(graph[id]).value_or(-1) >= 0;
  if (graph[id].contents) return true;
  if (graph[id].producer == no_node || depth == 0) return false;
  const Node& node = graph[graph[id].producer];
  if (node.is("Mul") && node.input(0) == node.input(1)) return true;
  if (node.is("Pow")) return uniform_value(graph[node.input(1)]) == 2;
  if (node.is("Sqrt") || node.is("Exp") || node.is("Abs")) return true;
  const bool keeps_sign = node.is("Add") || node.is("ReduceMean") || node.is("ReduceSum") || node.is("Cast");
  return keeps_sign &&
         std::ranges::all_of(node.inputs, [&](ValueId input) { return is_never_negative(graph, input, depth - 1); });
}

/// Whether noise is likely to lie outside the operator's domain.
bool may_make_nan(const Graph& graph, const Node& node) {
  static const Names partial{"Acos", "Acosh", "Asin", "Atanh", "Log", "Pow", "Sqrt"};
  if (node.input() == no_value || !node.domain.empty() || !is_float(graph[node.input()].type.dtype)) return false;
  if (node.is("Div")) return !graph[node.input(1)].constant && !is_never_negative(graph, node.input(1));
  if (!partial.contains(node.op_type) || graph[node.input()].constant) return false;
  const std::optional<double> power = node.is("Pow") ? uniform_value(graph[node.input(1)]) : std::nullopt;
  if (power && *power == std::floor(*power)) return false;
  return node.op_type.starts_with('A') || !is_never_negative(graph, node.input());
}

/// Whether the data decides how many elements the result has.
bool selects(const Graph& graph, const Node& node) {
  return (node.op_type == "NonZero" || node.op_type == "Compress" || node.op_type == "NonMaxSuppression") &&
         is_computable(graph[node.output()].type.dtype);
}

bool is_empty(const Output& output) {
  return std::ranges::all_of(output.parts, [](const Tensor& part) { return part.count() == 0; });
}

bool is_all_nan(const Output& output) {
  return !is_empty(output) && std::ranges::all_of(output.parts, [](const Tensor& part) {
    return is_float(part.dtype()) && std::ranges::all_of(part.values<float>(), [](float x) { return std::isnan(x); });
  });
}

/// A list of two numbers: how many elements a value has, and how many of those are not NaN.
ValueId add_census(Graph& graph, ValueId value) {
  constexpr DataType real = DataType::f32, flag = DataType::boolean;
  const auto number = [&](float x) { return add_stored(graph, Tensor::of(real, {1}, std::vector{x})); };
  const auto joined = [&](ValueId a, ValueId b) {
    return add_untyped(graph, "Concat", {a, b}, real, {{"axis", std::int64_t{0}}});
  };
  const ValueId list = add_flattened(graph, add_cast(graph, value, real));
  const ValueId is_number = add_untyped(
      graph, "Or",
      {add_untyped(graph, "Less", {list, number(1)}, flag), add_untyped(graph, "Greater", {list, number(0)}, flag)},
      flag);
  return joined(add_cast(graph, add_untyped(graph, "Shape", {list}, DataType::i64), real),
                add_untyped(graph, "ReduceSum", {joined(add_cast(graph, is_number, real), number(0))}, real));
}

/// What one run showed, by the names of outputs and of inner values.
struct Survey {
  Names seen, blind;
  Names all_nan{}, found_nothing{};  ///< Inner values alone.
};

/// Runs a model with a census of some of its values.
class Surveyor {
 public:
  Surveyor(const Model& model, const std::function<bool(const Graph&, const Node&)>& is_counted, Runtime& runtime,
           Stage& stage)
      : own_outputs_(model.graph.outputs().size()),
        session_(runtime, stage.write(tapped(model, [&](Graph& graph) { return censuses(graph, is_counted); })),
                 Level::none, has_random_operators(model.graph)) {}

  std::optional<Survey> operator()(const Feed& feed, std::optional<Seconds> patience = {}) {
    const std::optional<Outputs> outputs = session_.attempt(feed, patience);
    if (!outputs) return std::nullopt;
    Survey survey;
    Names clean;
    for (const Output& census : std::span(*outputs).subspan(own_outputs_)) {
      const bool is_selection = census.name.starts_with(selected);
      const std::string name = census.name.substr((is_selection ? selected : computed).size());
      const std::vector<double> counts = census.parts.at(0).values<double>();
      std::array<double, 2> sums{};
      for (std::size_t i = 0; i < counts.size(); ++i) sums.at(i % 2) += counts[i];
      const auto [elements, numbers] = sums;
      if (is_selection && elements == 0 && !counts.empty()) survey.found_nothing.insert(name);
      // Counts in float32 are exact only so far.
      if (elements > 0) (numbers < elements * (1 - 1e-6) ? survey.blind : clean).insert(name);
      if (elements > 0 && numbers == 0) survey.all_nan.insert(name);
    }
    if (survey.blind.empty()) survey.seen = clean;  // One NaN can hide what comes of all the others.
    const auto own = std::span(*outputs).first(own_outputs_);
    // An output may be empty whatever the values are, as the cache of a branch that is not taken is.
    const bool hides = !survey.found_nothing.empty() || std::ranges::all_of(own, is_empty);
    for (const Output& output : own) {
      if (is_all_nan(output) || (is_empty(output) && hides)) survey.blind.insert(shown + output.name);
      if (!is_all_nan(output) && !is_empty(output)) survey.seen.insert(shown + output.name);
    }
    return survey;
  }

  inline static const std::string shown = "the output ";

 private:
  inline static const std::string selected = "the selection ", computed = "the value ";

  static Taps censuses(Graph& graph, const std::function<bool(const Graph&, const Node&)>& is_counted) {
    Taps taps;
    for (const NodeId id : graph.sorted()) {
      const Node& node = graph[id];
      const bool is_selection = selects(graph, node);
      if (!is_selection && !is_counted(graph, node)) continue;
      for (const ValueId value : node.outputs) {
        if (value != no_value && !graph[value].constant && (is_selection || is_float(graph[value].type.dtype)))
          taps.outputs.push_back(
              {(is_selection ? selected : computed) + graph[value].name, add_census(graph, value), true});
      }
    }
    return taps;
  }

  std::size_t own_outputs_;
  RepeatableSession session_;
};

Names without(Names names, const Names& others) {
  std::erase_if(names, [&](const std::string& name) { return others.contains(name); });
  return names;
}

/// The last values of floats before the `blind` ones. None if weights come after those, which nothing would test.
std::vector<std::string> witnesses_of(const Graph& graph, const Names& blind) {
  std::set<ValueId> hidden;
  for (const std::string& name : blind) {
    const std::optional<ValueId> value = graph.find(name);
    if (!value) return {};  // It lies in a body.
    hidden.insert(*value);
  }
  const auto is_hidden = [&](ValueId id) { return hidden.contains(id); };
  std::vector<ValueId> pending;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (std::ranges::none_of(node.inputs, is_hidden) && std::ranges::none_of(node.outputs, is_hidden)) continue;
    if (!node.captures.empty()) return {};
    std::ranges::copy_if(node.outputs, std::inserter(hidden, hidden.end()), [](ValueId id) { return id != no_value; });
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  std::vector<std::string> witnesses;
  for (std::size_t next = 0; next < pending.size(); ++next) {
    const ValueId id = pending[next];
    if (id == no_value || !hidden.insert(id).second) continue;
    const Value& value = graph[id];
    if (value.constant && is_float(value.type.dtype) && product(sizes(value.type.shape)) > most_settings) return {};
    if (value.constant || value.producer == no_node) continue;
    const std::vector<ValueId>& sources = graph[value.producer].inputs;
    is_float(value.type.dtype) ? witnesses.push_back(value.name)
                               : void(pending.insert(pending.end(), sources.begin(), sources.end()));
  }
  return witnesses;
}

/// For the spots that no inputs cleared, of which `feed` leaves the fewest.
void look_before(const Names& spots, const Feed& feed, Surveyor everything, const Graph& graph, Coverage& coverage) {
  const auto output = std::ranges::find_if(spots, [](const auto& name) { return name.starts_with(Surveyor::shown); });
  Survey survey = everything(feed).value_or(Survey{});
  if (output == spots.end() && survey.all_nan.empty()) return;  // Enough numbers get past the NaNs.
  const bool is_nan = !survey.all_nan.empty();
  const std::string what = output != spots.end()
                               ? fmt::format("the output '{}'", output->substr(Surveyor::shown.size()))
                               : fmt::format("the value '{}'", *survey.all_nan.begin());
  if (output != spots.end()) survey.all_nan.merge(survey.found_nothing);
  const std::vector<std::string> witnesses = witnesses_of(graph, survey.all_nan);
  coverage.witnesses.insert(coverage.witnesses.end(), witnesses.begin(), witnesses.end());
  if (witnesses.empty()) {
    coverage.obstacle = fmt::format("{} is {} on all the inputs that were tried; give real ones with --inputs", what,
                                    is_nan ? "NaN" : "empty or NaN");
  }
}

}  // namespace

Coverage cover_blind_spots(const Model& model, const std::vector<Observation>& observations, Runtime& runtime,
                           Stage& stage, Seconds allowance) {
  constexpr std::size_t most_workloads = 8;
  const bool can_select = has_node(model.graph, selects);
  const auto looks_blind = [&](const Observation& each) {
    return std::ranges::any_of(*each.outputs, is_all_nan) || std::ranges::all_of(*each.outputs, is_empty) ||
           (can_select && std::ranges::any_of(*each.outputs, is_empty));
  };
  const auto is_timed = [](const Observation& each) { return each.workload->is_timed; };
  std::vector<Observation> surveyed;
  std::ranges::copy_if(observations, std::back_inserter(surveyed), is_timed);
  if (std::ranges::none_of(surveyed, looks_blind) && !has_node(model.graph, may_make_nan)) return {};
  surveyed.resize(std::min(surveyed.size(), most_workloads));

  Coverage coverage;
  Names seen;
  std::vector<std::pair<Workload, Names>> views;  // The best values for each workload, and what they leave blind.
  {
    Surveyor survey(model, may_make_nan, runtime, stage);
    const Instant start = now();
    for (const Observation& each : surveyed) {
      Survey found = survey(each.workload->feed).value_or(Survey{});
      if (found.seen.empty() && found.blind.empty() && looks_blind(each) && !model.graph.outputs().empty())
        found.blind = {Surveyor::shown + model.graph.outputs()[0].name};
      seen.merge(found.seen);
      views.emplace_back(*each.workload, found.blind);
    }
    const Seconds patience = allowance + 4 * (now() - start);
    const Instant end = now() + patience;
    for (auto& [workload, blind] : views) {
      const Workload base = workload;
      for (const Revaluation& revaluation : revaluations) {
        if (without(blind, seen).empty() || now() > end) break;
        Workload other{fmt::format("{}, with {}", base.name, revaluation.name), revalued(base.feed, revaluation),
                       false};
        std::optional<Survey> found = other.feed == base.feed ? std::nullopt : survey(other.feed, patience);
        if (!found || without(found->seen, seen).empty()) continue;
        seen.merge(found->seen);
        coverage.more.push_back(other);
        if (found->blind.size() < blind.size()) std::tie(workload, blind) = std::tie(other, found->blind);
      }
    }
  }
  for (const auto& [workload, blind] : views) {
    const Names spots = without(blind, seen);
    if (spots.empty()) continue;
    const auto any = [](const Graph&, const Node&) { return true; };
    look_before(spots, workload.feed, Surveyor(model, any, runtime, stage), model.graph, coverage);
    break;
  }
  return coverage;
}

}  // namespace equigraph

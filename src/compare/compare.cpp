#include "equigraph/compare.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>

#include "check/probes.h"
#include "compare/per_node.h"
#include "driver/destinations.h"
#include "driver/inputs.h"
#include "onnx/import.h"
#include "ops/numeric.h"
#include "support/fail.h"

namespace equigraph {
namespace {

/// Where the options say that a model runs, or `otherwise` if they do not.
std::string place_for(const RunOptions& options, const std::string& otherwise) {
  return !options.provider.empty() ? provider_place : options.target == "auto" ? otherwise : options.target;
}

/// Keeps the largest error, and the first cause.
void record(const Outputs& want, const Outputs& got, const std::vector<double>& floors, const RunOptions& options,
            Comparison& result) {
  const Difference found = difference(want, got, {options.rtol, options.atol}, floors);
  ++result.input_sets;
  result.max_error = std::max(result.max_error, found.error);
  if (result.same) result.cause = found.cause;
  result.same = result.cause.empty();
}

/// The folder's `test_data_set_*`, or itself if it is one.
std::vector<fs::path> data_sets(const fs::path& folder) {
  std::vector<fs::path> sets;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_directory() && entry.path().filename().string().starts_with("test_data_set_")) sets.push_back(entry);
  }
  std::ranges::sort(sets);
  return sets.empty() ? std::vector{folder} : sets;
}

Comparison compare_with_test_data(const fs::path& file, const fs::path& folder, CompareOptions options) {
  if (options.per_node || !options.against.empty() || !options.inputs.empty())
    throw InputError(
        "a test-data folder holds the inputs and only the outputs: leave out --per-node, --save-node, "
        "--against and --inputs");
  const Graph graph = import_onnx(file).graph;
  for (const Port& port : graph.inputs()) {
    if (graph[port.value].type.dtype == DataType::unknown)
      fail<InputError>("the input '{}' is not a tensor, and only tensors are read from a test-data folder", port.name);
  }
  Runner runner(file, place_for(options, reference_place), options);
  Comparison result;
  for (const fs::path& set : data_sets(folder)) {
    Outputs expected;
    for (const Port& port : graph.outputs()) {
      const fs::path tensor = set / fmt::format("output_{}.pb", expected.size());
      if (!fs::exists(tensor))
        fail<InputError>("'{}' is not a test-data folder for this model: it has no {}", set.string(),
                         tensor.filename().string());
      try {
        expected.push_back({port.name, {import_tensor(tensor)}});
      } catch (const InputError& error) {
        fail<InputError>("cannot read '{}' as a tensor: {}", tensor.string(), error.what());
      }
    }
    if (std::ranges::any_of(graph.inputs(), [](const Port& port) { return !port.fallback; })) options.inputs = {set};
    const bool was_same = result.same;
    const Feed feed = runner.workloads(graph, options).at(0).feed;
    const Outputs found = runner.run(feed);
    record(expected, found, runner.rounding_floors(graph, feed, found), options, result);
    if (was_same && !result.same) result.cause += fmt::format(", in '{}'", set.string());
  }
  return result;
}

std::vector<std::string> required_inputs(const Graph& graph) {
  std::vector<std::string> names;
  for (const Port& port : graph.inputs()) {
    if (!port.fallback) names.push_back(port.name);
  }
  return names;
}

/// Inputs and outputs correspond by name where both models have the same names, and otherwise by position.
class Pairing {
 public:
  Pairing(const Graph& first, const Graph& second) : inputs_{required_inputs(first), required_inputs(second)} {}

  /// Empty if the inputs can be paired.
  std::string mismatch() const {
    if (inputs_[0].size() == inputs_[1].size()) return "";
    return fmt::format("the inputs [{}] became [{}]", fmt::join(inputs_[0], ", "), fmt::join(inputs_[1], ", "));
  }

  bool renames_inputs() const { return !std::ranges::is_permutation(inputs_[0], inputs_[1]); }

  Feed feed_for_second(const Feed& feed) const {
    if (!renames_inputs()) return feed;
    Feed renamed;
    for (const auto& [name, tensor] : feed) {
      const auto position = std::ranges::find(inputs_[0], name);
      renamed[position == inputs_[0].end() ? name : inputs_[1][position - inputs_[0].begin()]] = tensor;
    }
    return renamed;
  }

  static Outputs in_order_of(const Outputs& want, const Outputs& got) {
    if (!std::ranges::is_permutation(want, got, {}, &Output::name, &Output::name)) return got;
    Outputs ordered;
    for (const Output& output : want) ordered.push_back(*std::ranges::find(got, output.name, &Output::name));
    return ordered;
  }

 private:
  std::array<std::vector<std::string>, 2> inputs_;
};

std::string sizes_text(const Feed& feed) {
  std::vector<std::string> texts;
  for (const auto& [name, tensor] : feed) texts.push_back(name + " " + tensor.type().text());
  return fmt::to_string(fmt::join(texts, ", "));
}

/// The nodes that come of these values, each with its attributes and constants, in no order.
std::multiset<std::string> nodes_after(const Graph& graph, const std::vector<std::string>& names) {
  std::set<ValueId> reached;
  for (const std::string& name : names) reached.insert(graph.find(name).value_or(no_value));
  std::multiset<std::string> nodes;
  for (const NodeId id : graph.sorted()) {
    const Node& node = graph[id];
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return input != no_value && reached.contains(input); }))
      continue;
    reached.insert(node.outputs.begin(), node.outputs.end());
    std::string text = node.op_type + to_text(node.attributes);
    for (const ValueId input : node.inputs)
      text += input != no_value && graph[input].constant ? evaluate(*graph[input].constant).bytes() : ",";
    nodes.insert(std::move(text));
  }
  return nodes;
}

/// Runs two models on the same inputs, and adds what it finds to a comparison.
struct OutputComparison {
  Runner &first, &second;
  const Model &model, &other;  ///< The first's and the second's.
  const Pairing& pairing;
  const RunOptions& options;
  Comparison& result;

  /// Stops at the first set of inputs on which the outputs differ, and returns that; else the first set. Returns
  /// nothing if the second model cannot run a set.
  std::optional<Feed> run(const Workloads& workloads) {
    std::deque<Outputs> outputs;
    std::vector<Observation> observations;
    for (const Workload& workload : workloads) {
      std::optional<Outputs> want = compare_on(workload);
      if (!result.same) return want ? std::optional(workload.feed) : std::nullopt;
      if (want) observations.push_back({&workload, &outputs.emplace_back(std::move(*want))});
    }
    const Coverage coverage = first.coverage(model, observations);
    for (const Workload& workload : coverage.more) {
      const bool has_run = compare_on(workload).has_value();
      if (!result.same) return has_run ? std::optional(workload.feed) : std::nullopt;
    }
    result.cause = coverage.obstacle.empty() ? doubt_about(coverage.witnesses, workloads[0].feed) : coverage.obstacle;
    result.same = result.checked = result.cause.empty();
    return workloads[0].feed;
  }

  /// Returns the first model's outputs, unless one of the two did not run.
  std::optional<Outputs> compare_on(const Workload& workload) {
    const Feed& feed = workload.feed;
    Outputs want;
    try {
      want = first.run(feed);
    } catch (const RuntimeFailure& failure) {
      if (!workload.is_timed) return std::nullopt;  // The model may not take the other sizes that were drawn.
      fail<DeviceError>(
          "cannot run {}: {}{}", first.describe(), failure.what(),
          options.inputs.empty() ? "; if the drawn inputs are at fault, give real ones with --inputs" : "");
    }
    const std::vector<double> floors = first.rounding_floors(model.graph, feed, want);
    try {
      record(want, Pairing::in_order_of(want, second.run(pairing.feed_for_second(feed))), floors, options, result);
    } catch (const RuntimeFailure& failure) {
      if (first.file() == second.file()) fail<DeviceError>("cannot run {}: {}", second.describe(), failure.what());
      result.same = false;
      result.cause = fmt::format("{} fails on {}: {}", second.describe(), sizes_text(feed), failure.what());
      return std::nullopt;
    }
    if (!result.same && !difference(want, first.run(feed), {options.rtol, options.atol}).agrees())
      tell(options,
           fmt::format("warning: {} differs from itself between runs, as with a random operator", first.describe()));
    return want;
  }

  /// Empty if both models agree on these values, and do the same with them. They may differ there and still be equal.
  std::string doubt_about(const std::vector<std::string>& witnesses, const Feed& feed) {
    if (witnesses.empty()) return "";
    const Watch watch{.witnesses = witnesses};
    const Outputs want = first.run(with_probes(model, watch), feed);
    const Outputs got =
        Pairing::in_order_of(want, second.run(with_probes(other, watch), pairing.feed_for_second(feed)));
    const std::size_t own = model.graph.outputs().size();
    const Difference found = probed_difference(want, got, {options.rtol, options.atol}, std::vector<double>(own));
    if (found.agrees() && want.size() == own + witnesses.size() &&
        nodes_after(model.graph, witnesses) == nodes_after(other.graph, witnesses))
      return "";
    return "values are NaN or empty on all the inputs that were tried, and the two do not share those before them; "
           "give real inputs with --inputs";
  }
};

Comparison compare_models(const fs::path& first_file, const fs::path& second_file, const CompareOptions& options) {
  const bool is_alone = second_file.empty();
  const std::string place = place_for(options, is_alone ? "auto" : reference_place);
  const Model model = load_model(first_file, options), other = is_alone ? model : import_onnx(second_file);
  const Pairing pairing(model.graph, other.graph);
  if (!pairing.mismatch().empty()) return {.same = false, .cause = pairing.mismatch()};
  if (pairing.renames_inputs()) tell(options, "The inputs have other names; pairing them by position.");

  Runner first(first_file, !options.against.empty() ? options.against : is_alone ? reference_place : place, options);
  Runner second(is_alone ? first_file : second_file, place, options);
  const Workloads workloads = first.workloads(model.graph, options);
  tell(options, fmt::format("Comparing {} with {}", first.describe(), second.describe()));
  Comparison result;
  const std::optional<Feed> feed =
      OutputComparison{first, second, model, other, pairing, options, result}.run(workloads);
  if (feed && options.per_node)
    compare_per_node({first, *feed}, {second, pairing.feed_for_second(*feed)}, options, result);
  return result;
}

}  // namespace

Comparison compare(const fs::path& first, const fs::path& second, const CompareOptions& options) {
  CompareOptions complete = options;
  if (!options.save_node.empty()) {
    complete.per_node = true;
    std::vector<fs::path> read{first, second};
    for (const fs::path& model : {first, second}) {
      if (fs::is_regular_file(model)) std::ranges::copy(files_read(model, options), std::back_inserter(read));
    }
    require_distinct_and_writable({options.save_node}, read);
  }
  return retrying_once(options, [&] {
    return fs::is_directory(second) ? compare_with_test_data(first, second, complete)
                                    : compare_models(first, second, complete);
  });
}

}  // namespace equigraph

#include "compare/per_node.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "onnx/export.h"
#include "onnx/import.h"
#include "ops/numeric.h"
#include "render/labels.h"
#include "render/view.h"
#include "support/output_file.h"

namespace equigraph {
namespace {

/// What a model's tensors held in one run. A sequence has several parts.
using Values = std::map<ValueId, Output>;

/// A model as its file spells it, whose inner tensors can be read.
class Probe {
 public:
  explicit Probe(Subject subject) : subject_(subject) {
    ImportOptions options{.keep_spelling = true};
    for (const auto& [name, tensor] : subject.feed) options.input_shapes[name] = tensor.dims();
    side = view::make_side(import_onnx(subject.runner.file(), options), subject.runner.file());
  }

  const Graph& graph() const { return side.model->graph; }

  /// Computed tensors are made outputs of the model, whose memory a runtime may not give to a later node.
  Values read(const std::set<ValueId>& wanted) const {
    Model model = *side.model;
    Values values;
    std::map<ValueId, std::size_t> positions;
    for (const ValueId id : wanted) {
      const Value& value = graph()[id];
      const auto port = std::ranges::find(graph().inputs(), id, &Port::value);
      if (value.producer != no_node) {
        const bool is_output = !value.uses.empty() && value.uses.back().node == no_node;
        positions[id] = is_output ? value.uses.back().slot : model.graph.outputs().size();
        if (!is_output) model.graph.add_output({value.name, id});
      } else if (subject_.feed.contains(value.name)) {
        values[id] = {value.name, {subject_.feed.at(value.name)}};
      } else if (const ConstantPtr weight = port == graph().inputs().end() ? value.constant : port->fallback) {
        values[id] = {value.name, {evaluate(*weight)}};
      }
    }
    const Outputs outputs = subject_.runner.run(model, subject_.feed);
    for (const auto& [id, position] : positions) values[id] = outputs.at(position);
    return values;
  }

  bool can_run(const Model& model) const {
    try {
      return !subject_.runner.run(model, {}).empty();
    } catch (const RuntimeFailure&) {
      return false;
    }
  }

  view::Side side;

 private:
  Subject subject_;
};

Difference difference_of(const Output& want, const Output& got, const Tolerance& tolerance) {
  if (want.parts.size() == 1 && got.parts.size() == 1) return difference(want.parts[0], got.parts[0], tolerance);
  return difference(Outputs{want}, Outputs{got}, tolerance);
}

std::string attributes_text(const Node& node) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : view::attribute_labels({.node = &node})) texts.push_back(name + "=" + value);
  return fmt::to_string(fmt::join(texts, ", "));
}

/// The node alone. Its weights stay weights, and its other inputs have the values that it saw as their defaults, so the
/// model runs with no feed. Nothing if an input or output is a sequence of several tensors.
std::optional<Model> isolate(const Model& model, Node node, const Values& values) {
  Model result{Graph(model.graph.opset()), model.envelope};
  std::map<ValueId, ValueId> copies{{no_value, no_value}};
  for (std::vector<ValueId>* list : {&node.inputs, &node.outputs}) {
    for (ValueId& id : *list) {
      if (!copies.contains(id)) {
        const Value& value = model.graph[id];
        if (!values.contains(id) || values.at(id).parts.size() != 1) return std::nullopt;
        const ConstantPtr seen = Constant::stored(values.at(id).parts.at(0));
        const bool is_weight = list == &node.inputs && value.constant;
        copies[id] = result.graph.add_value({value.name, seen->type, is_weight ? seen : nullptr});
        if (list == &node.outputs) result.graph.add_output({value.name, copies[id]});
        if (list == &node.inputs && !is_weight) result.graph.add_input({value.name, copies[id], "", seen});
      }
      id = copies[id];
    }
  }
  result.graph.add_node(std::move(node));
  return result;
}

class Tracer {
 public:
  Tracer(Subject first, Subject second, const CompareOptions& options)
      : first_(first), second_(second), options_(options), tolerance_{options.rtol, options.atol} {
    pair_by_name();
    if (std::ranges::none_of(counterparts_, [&](const auto& pair) { return is_inner(pair.first); }))
      pair_by_structure();
    for (std::size_t i = 0; i < std::min(first_.graph().inputs().size(), second_.graph().inputs().size()); ++i)
      counterparts_.emplace(second_.graph().inputs()[i].value, first_.graph().inputs()[i].value);
  }

  /// Reads as many tensors at a time as fit in memory with ease.
  void run(Comparison& result) const {
    constexpr std::int64_t batch_bytes = std::int64_t{512} << 20;
    std::vector<ValueId> batch;
    std::int64_t bytes = 0;
    for (const NodeId id : second_.graph().sorted()) {
      for (const ValueId output : second_.graph()[id].outputs) {
        if (!counterparts_.contains(output)) continue;
        batch.push_back(output);
        bytes += second_.graph()[output].type.bytes();
      }
      if (bytes < batch_bytes) continue;
      compare_batch(std::exchange(batch, {}), result);
      if (result.divergence) return;
      bytes = 0;
    }
    if (!batch.empty()) compare_batch(batch, result);
    if (!result.same && !result.divergence) find_fused_fault(result);
  }

 private:
  bool is_inner(ValueId id) const {
    const Value& value = second_.graph()[id];
    return value.producer != no_node && !value.uses.empty() && value.uses.back().node != no_node;
  }

  void pair_by_name() {
    for (const view::ViewTensor& tensor : second_.side.tensors) {
      const auto own = second_.graph().find(tensor.name), other = first_.graph().find(tensor.name);
      if (own && other) counterparts_[*own] = *other;
    }
  }

  void pair_by_structure() {
    view::match_by_structure(first_.side, second_.side);
    for (const view::ViewNode& node : second_.side.nodes) {
      if (!node.node || node.is_in_body() || node.partner == view::none) continue;
      const view::ViewNode& partner = first_.side.nodes[node.partner];
      if (!partner.node || partner.is_in_body()) continue;
      for (std::size_t i = 0; i < std::min(node.outputs.size(), partner.outputs.size()); ++i) {
        const ValueId own = node.node->outputs[i], other = partner.node->outputs[i];
        if (own != no_value && other != no_value) counterparts_.emplace(own, other);
      }
    }
  }

  void compare_batch(const std::vector<ValueId>& batch, Comparison& result) const {
    std::set<ValueId> others;
    for (const ValueId id : batch) others.insert(counterparts_.at(id));
    const Values wanted = first_.read(others), found = second_.read({batch.begin(), batch.end()});
    for (const ValueId id : batch) {
      if (!wanted.contains(counterparts_.at(id))) continue;
      ++result.tensors;
      const Difference gap = difference_of(wanted.at(counterparts_.at(id)), found.at(id), tolerance_);
      if (gap.agrees()) continue;
      result.divergence = explain(id, gap);
      return;
    }
  }

  Difference difference_alone(ValueId id) const {
    const Values wanted = first_.read({counterparts_.at(id)});
    return wanted.empty() ? Difference{} : difference_of(wanted.begin()->second, second_.read({id}).at(id), tolerance_);
  }

  bool differs_alone(ValueId id) const {
    return counterparts_.contains(id) && second_.graph()[id].producer != no_node && !difference_alone(id).agrees();
  }

  /// The computed tensors with a counterpart that `id` is computed from, in execution order.
  std::vector<ValueId> sources_of(ValueId id) const {
    const Graph& graph = second_.graph();
    std::set<ValueId> needed{id};
    std::vector<ValueId> sources;
    const std::vector<NodeId> order = graph.sorted();
    for (const NodeId each : order | std::views::reverse) {
      for (const ValueId output : graph[each].outputs) {
        if (output == no_value || !needed.contains(output)) continue;
        needed.insert(graph[each].inputs.begin(), graph[each].inputs.end());
        if (output != id && counterparts_.contains(output)) sources.push_back(output);
      }
    }
    std::ranges::reverse(sources);
    return sources;
  }

  /// A runtime cannot fuse across a tensor that is read, so reading them all hides a wrong fusion. This reads one at a
  /// time, and bisects from a wrong output to a wrong tensor whose node's inputs are right.
  void find_fused_fault(Comparison& result) const {
    const auto differs = [&](ValueId id) { return differs_alone(id); };
    std::vector<ValueId> suspects;
    for (const Port& port : second_.graph().outputs()) suspects.push_back(port.value);
    ValueId wrong = no_value;
    for (auto next = suspects.begin(); (next = std::ranges::find_if(suspects, differs)) != suspects.end();) {
      wrong = *next;
      const std::vector<ValueId> sources = sources_of(wrong);
      for (std::size_t low = 0, high = sources.size(); low < high;) {
        const std::size_t middle = std::midpoint(low, high);
        if (differs(sources[middle])) {
          wrong = sources[middle];
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      suspects = second_.graph()[second_.graph()[wrong].producer].inputs;
    }
    if (wrong == no_value) return;
    result.divergence = explain(wrong, difference_alone(wrong));
    result.divergence->only_when_fused = true;
  }

  /// What each input of `node` is compared with. Where both models have the same operator, a weight's name is no
  /// matter.
  std::map<ValueId, ValueId> input_pairs(const Node& node, const Node* former) const {
    std::map<ValueId, ValueId> pairs;
    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const ValueId own = node.inputs[slot];
      const ValueId other = former && former->op_type == node.op_type ? former->input(slot) : no_value;
      if (own == no_value) continue;
      if (other != no_value && second_.graph()[own].constant) pairs.emplace(own, other);
      if (counterparts_.contains(own)) pairs.emplace(own, counterparts_.at(own));
    }
    return pairs;
  }

  Divergence::Input judge_input(const std::string& name, const Output& want, const Output& got) const {
    const Difference gap = difference_of(want, got, tolerance_);
    if (!gap.agrees()) return {name, false, "differs: " + gap.cause};
    return {name, true, gap.error == 0 ? "equal" : fmt::format("within tolerance, with an error of {:.3g}", gap.error)};
  }

  Divergence explain(ValueId id, const Difference& gap) const {
    const Graph& graph = second_.graph();
    const Node& node = graph[graph[id].producer];
    Divergence result{graph[id].name, gap.cause, node.name, node.op_type, attributes_text(node)};
    const NodeId source = first_.graph()[counterparts_.at(id)].producer;
    const Node* former = source == no_node ? nullptr : &first_.graph()[source];
    if (former && (former->op_type != node.op_type || attributes_text(*former) != result.attributes))
      result.former_operator = fmt::format("{}({})", former->op_type, attributes_text(*former));

    const auto pairs = input_pairs(node, former);
    std::set<ValueId> own(node.inputs.begin(), node.inputs.end()), others;
    own.insert(node.outputs.begin(), node.outputs.end());
    own.erase(no_value);
    for (const auto& pair : pairs) others.insert(pair.second);
    const Values wanted = first_.read(others), found = second_.read(own);
    for (const ValueId input : node.inputs) {
      if (input == no_value) continue;
      const bool is_paired = pairs.contains(input) && wanted.contains(pairs.at(input)) && found.contains(input);
      result.inputs.push_back(is_paired ? judge_input(graph[input].name, wanted.at(pairs.at(input)), found.at(input))
                                        : Divergence::Input{graph[input].name, {}, "not in the first model"});
    }
    if (!options_.save_node.empty()) result.saved = save(node, found);
    return result;
  }

  bool save(const Node& node, const Values& values) const {
    const auto model = isolate(*second_.side.model, node, values);
    if (!model || !second_.can_run(*model)) {
      tell(options_, "warning: the node was not saved: it does not run alone on tensors, as with a sequence");
      return false;
    }
    OutputFile file(options_.save_node, FileKind::node);
    export_onnx(*model, file.path());
    for (const std::string& warning : file.commit()) tell(options_, "warning: " + warning);
    return true;
  }

  Probe first_, second_;
  const CompareOptions& options_;
  Tolerance tolerance_;
  std::map<ValueId, ValueId> counterparts_;  ///< From the second model to the first.
};

}  // namespace

void compare_per_node(Subject first, Subject second, const CompareOptions& options, Comparison& result) {
  Tracer(first, second, options).run(result);
}

}  // namespace equigraph

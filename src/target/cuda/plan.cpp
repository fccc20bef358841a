#include "target/cuda/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ops/known_values.h"
#include "ops/spelling.h"
#include "support/fail.h"
#include "target/cuda/lowering/site.h"

namespace equigraph::cuda {
namespace {

constexpr const char* unknown_size = "it reads something that is not a tensor of numbers of a known size";

const Lowering& lowering_of(const Node& node) {
  static const Lowerings all = [] {
    Lowerings merged;
    for (const auto family : {elementwise_lowerings, movement_lowerings, resampling_lowerings, window_lowerings,
                              product_lowerings, row_lowerings, attention_lowerings}) {
      merged.merge(family());
    }
    return merged;
  }();
  const auto found = all.find(node.domain.empty() ? node.op_type : node.domain + "." + node.op_type);
  require(found != all.end(), "the operator is not covered");
  return found->second;
}

/// The CPU provider lacks most float16 kernels, and casts to float32 and back around them. A GPU does not.
/// Only their names tell those casts from the model's own: the test Float16IsNotWidened fails if the names change.
bool is_inserted_widening(const Node& node) {
  return node.op_type == "Cast" && node.name.starts_with("InsertedPrecisionFreeCast_") &&
         node.attributes.integer("to") == static_cast<int>(DataType::f32);
}

/// The CPU provider also lacks HardSwish, and runs its definition: a HardSigmoid and a Mul. A GPU has one kernel for
/// it. Again only a name tells them from the model's own, which the test HardSwishIsOneKernel watches.
bool is_gate_of_hard_swish(const Graph& graph, const Node& node) {
  if (node.op_type != "HardSigmoid" || graph[node.output()].name.find("_inlfunc_HardSwish") == std::string::npos)
    return false;
  const NodeId reader = graph.sole_reader(node.output());
  return reader != no_node && graph[reader].op_type == "Mul" &&
         graph[reader].inputs == std::vector{node.input(), node.output()};
}

/// The node as a GPU would be given it.
Node with_hard_swish_restored(const Graph& graph, const Node& node) {
  const NodeId gate = node.input(1) == no_value ? no_node : graph[node.input(1)].producer;
  if (gate == no_node || !is_gate_of_hard_swish(graph, graph[gate])) return node;
  return {.op_type = "HardSwish", .inputs = {node.input()}, .outputs = node.outputs};
}

/// Walks the lowered graph and gives each value fixed sizes. What depends on sizes alone becomes a constant.
class Planner {
 public:
  Planner(const Graph& lowered, const Graph& source) : lowered_(lowered), source_(source), fixed_(lowered.opset()) {}

  Plan run() && {
    for (const Port& port : lowered_.inputs()) add_input(port);
    const std::vector<NodeId> order = lowered_.sorted();
    trace_to_source(order);
    for (const NodeId id : order) {
      if (!is_gate_of_hard_swish(lowered_, lowered_[id])) add_node(with_hard_swish_restored(lowered_, lowered_[id]));
    }
    for (const Port& port : lowered_.outputs()) {
      ValueId output = fixed(port.value);
      if (is_widened(port.value)) output = converted(output, DataType::f32, port.name);
      if (!operands_[output]) add_obstacle({port.name, "Output"}, unknown_size);
      plan_.outputs.push_back({port.name, operands_[output]});
    }
    return std::move(plan_);
  }

 private:
  /// A value that the runtime made up stands for the nearest value of the source that is computed from it.
  void trace_to_source(const std::vector<NodeId>& order) {
    for (const NodeId id : order | std::views::reverse) {
      const Node& node = lowered_[id];
      if (node.outputs.empty() || node.output() == no_value) continue;
      std::string& origin = origins_[node.output()];
      if (source_.find(lowered_[node.output()].name)) origin = lowered_[node.output()].name;
      for (const ValueId input : node.inputs) origins_[input] = origin;
    }
  }

  ValueId define(const std::string& name, const Operand& operand, bool is_foldable = true) {
    ConstantPtr constant = operand && is_foldable ? plan_.buffers[operand.buffer].constant : nullptr;
    if (constant && constant->type != operand.type()) constant = nullptr;
    const ValueId id = fixed_.add_value({name, operand ? operand.type() : Type::unknown(), std::move(constant)});
    operands_[id] = operand;
    return id;
  }

  /// Absent if the type has no sizes.
  Operand allocate(const Type& type, ConstantPtr constant = nullptr) {
    const auto dims = type.is_known() && bit_width(type.dtype) > 0 ? sample_sizes(type.shape) : std::nullopt;
    if (!dims) return {};
    plan_.buffers.push_back({{type.dtype, to_shape(*dims)}, std::move(constant)});
    return {std::ssize(plan_.buffers) - 1, type.dtype, *dims};
  }

  /// The type that a value has without our planning it: in the source, or else where it is static in the lowered graph.
  Type stated_type(const Value& value) const {
    const auto original = source_.find(value.name);
    if (original && source_[*original].type.is_known()) return source_[*original].type;
    return is_static(value.type.shape) ? value.type : Type::unknown();
  }

  void add_input(const Port& port) {
    const auto original = source_.find(port.name);
    const Type type = port.fallback ? port.fallback->type : stated_type(lowered_[port.value]);
    ConstantPtr constant = port.fallback;
    // A window's input may be a list of sizes that the rest of its model computes.
    const auto contents =
        original && source_[*original].contents ? sample_sizes(*source_[*original].contents) : std::nullopt;
    if (contents) constant = Constant::stored(Tensor::of(type.dtype, sizes(type.shape), *contents));
    const Operand operand = allocate(type, constant);
    values_[port.value] = define(port.name, operand, !port.fallback);
    plan_.inputs.push_back({port.name, operand});
  }

  ValueId fixed(ValueId id) {
    if (id == no_value) return no_value;
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    const Value& weight = lowered_[id];
    return values_[id] = define(weight.name, weight.constant ? allocate(weight.type, weight.constant) : Operand{});
  }

  /// Whether the lowered graph has float32 where we kept float16.
  bool is_widened(ValueId id) {
    return id != no_value && stated_type(lowered_[id]).dtype == DataType::f32 &&
           operands_[fixed(id)].dtype == DataType::f16;
  }

  ValueId converted(ValueId x, DataType to, const std::string& origin) {
    Node cast{.op_type = "Cast", .inputs = {x}, .attributes = {{"to", static_cast<std::int64_t>(to)}}};
    cast.outputs = {ValueId{}};
    return define(origin, lower(std::move(cast), origin).at(0));
  }

  /// The runtime cancels its own casts against the model's. Where that leaves a node with both kinds of float, one of
  /// the model's is put back: to float16 if the node read float16 through the runtime's cast, and else to float32.
  void match_precisions(const Node& spelled, Node& node, const std::string& origin) {
    const auto has = [&](DataType dtype) {
      return std::ranges::any_of(node.inputs,
                                 [&](ValueId id) { return id != no_value && operands_[id].dtype == dtype; });
    };
    if (!has_widenings_ || node.op_type == "Resize" || !has(DataType::f16) || !has(DataType::f32)) return;
    const bool was_half = std::ranges::any_of(spelled.inputs, [&](ValueId id) {
      return id != no_value && lowered_[id].producer != no_node &&
             is_inserted_widening(lowered_[lowered_[id].producer]);
    });
    for (ValueId& input : node.inputs) {
      if (input != no_value && operands_[input].dtype == (was_half ? DataType::f32 : DataType::f16))
        input = converted(input, was_half ? DataType::f16 : DataType::f32, origin);
    }
  }

  void add_node(const Node& spelled) {
    if (is_inserted_widening(spelled)) {
      has_widenings_ = true;
      values_[spelled.output()] = fixed(spelled.input());
      return;
    }
    Node node = spelled;
    if (!node.domain.empty()) {  // The lowerings take a vendor's node in all its forms, as a file spells it.
      node.inputs = spelled_inputs(spelled);
      node.outputs = spelled_outputs(spelled);
      node.op = nullptr;
    }
    for (ValueId& input : node.inputs) input = fixed(input);
    for (ValueId& output : node.outputs) {  // The runtime names some outputs that nothing reads.
      if (output != node.output() && output != no_value && lowered_[output].uses.empty() && !node.op &&
          node.op_type != "Split")
        output = no_value;
    }
    const std::string origin = node.outputs.empty() ? "" : origins_[node.output()];
    match_precisions(spelled, node, origin);
    const std::size_t steps_before = plan_.steps.size();
    const Operands results = lower(node, origin);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == no_value) continue;
      const Value& output = lowered_[node.outputs[i]];
      const Operand result = i < results.size() ? results[i] : allocate(stated_type(output));
      values_[node.outputs[i]] = define(output.name, result);
      if (plan_.steps.size() > steps_before) plan_.steps.back().results.push_back({output.name, result});
    }
  }

  /// Brings a node into normal form at its inputs' fixed sizes, if it has one there, and returns its results' types.
  std::vector<Type> settle(Node& node) const {
    if (!node.op) {
      // The lowerings read operands and results in the places where a file has them.
      const Op* op = find_op(qualified_name(node));
      const auto call = op && op->slots.empty() && op->result_slots.empty() ? adopt(fixed_, node) : std::nullopt;
      return call ? call->results : std::vector<Type>{};
    }
    std::vector<Type> inputs;
    for (const ValueId input : node.inputs) inputs.push_back(fixed_[input].type);
    try {
      Call call = make_call(*node.op, std::move(inputs), node.attributes, {fixed_.opset(), node.outputs.size()});
      node.attributes = std::move(call.attributes);
      return call.results;
    } catch (const IllFormed&) {  // It may have a normal form in float32 alone, to which the runtime had widened it.
      node.op = nullptr;
      return {};
    }
  }

  /// Adds the step of a node whose inputs are fixed values. Without a kernel, it returns what results have known types.
  Operands lower(Node node, const std::string& origin) {
    std::vector<Type> types;
    Operands results;
    try {
      for (const ValueId input : node.inputs) require(input == no_value || operands_[input], unknown_size);
      types = settle(node);
      if (node.op) {
        for (const ConstantPtr& folded : foldable_outputs(fixed_, node, types))
          results.push_back(allocate(folded->type, folded));
        if (!results.empty()) return results;
      }
      Operands inputs;
      for (const ValueId input : node.inputs) inputs.push_back(operands_[input]);
      Site site(plan_.buffers, node, fixed_.opset(), std::move(inputs), types);
      results = lowering_of(node)(site);
      for (std::size_t i = 0; i < node.outputs.size(); ++i)
        require(!site.wants(i) || (i < results.size() && results[i]), "an optional output is not covered");
      if (auto launches = site.take_launches(); !launches.empty())
        plan_.steps.push_back({{signature(node, results), node.op_type, origin}, std::move(launches)});
    } catch (const IllFormed& reason) {
      results.clear();
      for (const Type& type : types) results.push_back(allocate(type));
      add_obstacle({signature(node, results), node.op_type, origin}, reason.what());
    }
    return results;
  }

  void add_obstacle(Kernel kernel, const char* reason) {
    plan_.steps.push_back({.kernel = std::move(kernel), .obstacle = reason});
  }

  std::string signature(const Node& node, const Operands& results) const {
    std::vector<std::string> inputs, outputs;
    for (const ValueId input : node.inputs) inputs.push_back(input == no_value ? "" : fixed_[input].type.text());
    for (const Operand& result : results) outputs.push_back(result ? result.type().text() : "");
    return fmt::format("{}({}; {}) -> {}", node.op_type, fmt::join(inputs, ", "), to_text(node.attributes),
                       fmt::join(outputs, ", "));
  }

  const Graph &lowered_, &source_;
  Graph fixed_;  ///< Values alone, with fixed sizes.
  Plan plan_;
  std::unordered_map<ValueId, ValueId> values_;       ///< From the lowered graph's to the fixed ones.
  std::unordered_map<ValueId, Operand> operands_;     ///< Of fixed values. Absent if the size is unknown.
  std::unordered_map<ValueId, std::string> origins_;  ///< Of the lowered graph's values.
  bool has_widenings_ = false;
};

}  // namespace

std::vector<std::string> Plan::obstacles() const {
  std::vector<std::string> lines;
  for (const Step& step : steps) {
    // An unknown size is mostly the consequence of an earlier obstacle.
    if (step.obstacle.empty() || (step.obstacle == unknown_size && !lines.empty())) continue;
    std::string line = fmt::format("{} has no CUDA kernel: {}", step.kernel.op_type, step.obstacle);
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  return lines;
}

Plan make_plan(const Graph& lowered, const Graph& source) { return Planner(lowered, source).run(); }

}  // namespace equigraph::cuda

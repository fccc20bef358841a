#include "rewrite/rules/recurrent/loop.h"

#include <algorithm>
#include <set>

#include "ops/known_values.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

std::int64_t entry_of(const Node& node, std::string_view list, std::size_t index) {
  const Ints* entries = node.attributes.get_if<Ints>(list);
  return entries && index < entries->size() ? (*entries)[index] : 0;
}

void state_layout(Node& node, const std::string& prefix, const std::vector<Loop::Sequence>& sequences) {
  Ints axes, directions;
  for (const Loop::Sequence& each : sequences) {
    axes.push_back(each.axis);
    directions.push_back(each.direction);
  }
  if (axes != Ints(axes.size())) node.attributes[prefix + "_axes"] = axes;
  if (directions != Ints(axes.size())) node.attributes[prefix + "_directions"] = directions;
}

/// The value before any casts that keep every length that a sequence can have.
ValueId before_casts(const Graph& graph, ValueId value) {
  constexpr int wide = 32;
  for (const Node* node = nullptr;
       (node = graph.producer(value, "Identity")) || (node = graph.producer(value, "Cast"));) {
    if (bit_width(graph[value].type.dtype) < wide) break;
    value = node->input();
  }
  return value;
}

/// The one whole number that a value holds. Some exporters compare their counts as floats, and so with a zero of
/// floats.
std::optional<Dim> number_in(const Graph& graph, ValueId id) {
  const Value& value = graph[before_casts(graph, id)];
  if (value.contents) return value.contents->size() == 1 ? std::optional(value.contents->front()) : std::nullopt;
  if (value.constant && product(value.type.shape) == 1 && uniform_value(value) == 0) return 0;
  const auto known = known_ints(value);
  return known && known->size() == 1 ? std::optional<Dim>(known->front()) : std::nullopt;
}

/// The nodes that the outputs need, and those that may have effects.
std::set<NodeId> needed_nodes(const Graph& body, const std::vector<Port>& outputs) {
  std::set<NodeId> needed;
  for (const Port& port : outputs) needed.insert(body[port.value].producer);
  const std::vector<NodeId> order = body.sorted();
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (!needed.contains(*id) && is_pure(body[*id])) continue;
    needed.insert(*id);
    for (const ValueId input : body[*id].inputs) {
      if (input != no_value) needed.insert(body[input].producer);
    }
  }
  return needed;
}

}  // namespace

Loop::Loop(const Graph& around, NodeId id) : graph(around), node(around[id]), is_scan(node.op_type == "Scan") {
  const Body* given = node.attributes.get_if<Body>("body");
  require(given && graph.opset() >= 9, "this is no loop");
  body = **given;
  const std::size_t operands = node.inputs.size() - node.captures.size(), skipped = is_scan ? 0 : 2;
  const auto sequences = static_cast<std::size_t>(is_scan ? node.attributes.integer("num_scan_inputs") : 0);
  require(operands == body.inputs().size() && sequences <= operands && skipped <= operands &&
              body.outputs().size() + skipped / 2 >= operands - sequences &&
              node.outputs.size() + skipped / 2 <= body.outputs().size(),
          "the body does not fit");
  const auto result = [&](std::size_t slot) { return slot < node.outputs.size() ? node.outputs[slot] : no_value; };
  for (std::size_t slot = skipped; slot < operands; ++slot) {
    const ValueId operand = node.inputs[slot];
    require(operand != no_value, "an operand is omitted");
    if (slot + sequences < operands) {
      states.push_back({operand, result(slot - skipped), body.inputs()[slot], body.outputs()[slot - skipped / 2]});
    } else {
      scanned.push_back({operand, body.inputs()[slot], entry_of(node, "scan_input_axes", scanned.size()),
                         entry_of(node, "scan_input_directions", scanned.size())});
    }
  }
  for (std::size_t slot = states.size(); slot + skipped / 2 < body.outputs().size(); ++slot) {
    stacked.push_back({result(slot), body.outputs()[slot + skipped / 2],
                       entry_of(node, "scan_output_axes", stacked.size()),
                       entry_of(node, "scan_output_directions", stacked.size())});
  }
  for (const Port& port : body.captures()) {
    const auto name = std::ranges::find(node.captures, port.name);
    require(name != node.captures.end() || body[port.value].uses.empty(), "the body has a sparse weight");
    if (name != node.captures.end()) captured[port.value] = node.inputs[operands + (name - node.captures.begin())];
  }
}

ValueId Loop::source(ValueId inner) const {
  for (NodeId id = body[inner].producer; id != no_node; id = body[inner].producer) {
    if (qualified_name(body[id]) != "Identity" || body[id].input() == no_value) break;
    inner = body[id].input();
  }
  return inner;
}

const Node* Loop::producer(ValueId inner) const {
  const NodeId id = body[source(inner)].producer;
  return id != no_node && body[id].op ? &body[id] : nullptr;
}

ValueId Loop::outside(ValueId inner) const {
  inner = source(inner);
  for (const State& state : states) {
    if (state.before.value == inner && is_unchanging(state)) return state.first;
  }
  return captured.contains(inner) ? captured.at(inner) : no_value;
}

ConstantPtr Loop::constant(ValueId inner) {
  inner = source(inner);
  if (body[inner].constant) return body[inner].constant;
  if (const ValueId outer = outside(inner); outer != no_value) return graph[outer].constant;
  const Node* maker = producer(inner);
  if (!maker || has_trait(*maker, Trait::quantized)) return nullptr;
  if (!constants_.try_emplace(inner).second) return constants_[inner];
  std::vector<ConstantPtr> operands;
  std::vector<Type> types;
  for (const ValueId input : maker->inputs) {
    if (!operands.emplace_back(constant(input))) return nullptr;
    types.push_back(operands.back()->type);
  }
  const Call call = make_call(*maker->op, std::move(types), maker->attributes, {body.opset(), maker->outputs.size()});
  return constants_[inner] =
             derive_constants(call, operands)[std::ranges::find(maker->outputs, inner) - maker->outputs.begin()];
}

/// Whether the value is `from` on the first pass, and one more on each that follows.
bool Loop::counts_passes(ValueId inner, std::int64_t from) {
  inner = before_casts(body, inner);
  const auto before_increment = [&](ValueId value) {
    const Node* sum = producer(value);
    for (std::size_t side = 0; sum && sum->is("Add") && side < 2; ++side) {
      const ConstantPtr step = constant(sum->inputs[side]);
      if (step && uniform_value({"", step->type, step}) == 1) return source(sum->inputs[1 - side]);
    }
    return no_value;
  };
  if (const ValueId earlier = before_increment(inner); earlier != no_value) return counts_passes(earlier, from - 1);
  if (inner == body.inputs()[0].value) return from == 0;
  return std::ranges::any_of(states, [&](const State& state) {
    return state.before.value == inner && before_increment(state.after.value) == inner &&
           bit_width(body[inner].type.dtype) >= 32 && number_in(graph, state.first) == Dim(from);
  });
}

/// The counts of passes at which a condition ends the loop, if nothing else makes it false.
std::optional<std::vector<Dim>> Loop::bounds_in(ValueId condition, bool is_inner) {
  const Graph& scope = is_inner ? body : graph;
  if (is_inner) condition = source(condition);
  if (condition == no_value || (is_inner && condition == body.inputs()[1].value) ||
      uniform_value(scope[condition]) == 1)
    return std::vector<Dim>{};
  if (const Node* both = scope.producer(condition, "And")) {
    auto first = bounds_in(both->input(0), is_inner), second = bounds_in(both->input(1), is_inner);
    if (!first || !second) return std::nullopt;
    first->insert(first->end(), second->begin(), second->end());
    return first;
  }
  const Node* less = scope.producer(condition, "Less");
  if (!less || !(is_inner ? counts_passes(less->input(), 1) : number_in(graph, less->input()) == Dim(0)))
    return std::nullopt;
  const ValueId limit = before_casts(scope, less->input(1)), outer = is_inner ? outside(limit) : limit;
  const std::optional<Dim> bound = outer == no_value ? number_in(body, limit) : number_in(graph, outer);
  return bound ? std::optional(std::vector{*bound}) : std::nullopt;
}

std::optional<Loop::Sequence> Loop::sequence_of(ValueId inner) {
  inner = source(inner);
  for (Sequence each : scanned) {
    if (each.each.value != inner || !graph[each.whole].type.is_known()) continue;
    each.axis = normal_axis(each.axis, graph[each.whole].type.rank());
    return each;
  }
  const Node* pick = producer(inner);
  if (is_scan || !pick || !pick->is("Gather") || body[pick->input(1)].type.rank() > 0) return std::nullopt;
  const ValueId whole = outside(pick->input());
  if (whole == no_value || !graph[whole].type.is_known() || !counts_passes(pick->input(1), 0)) return std::nullopt;
  const std::int64_t axis = pick->attributes.integer("axis");
  const Dim& length = graph[whole].type.dim(axis);
  const auto at_start = bounds_in(node.input(1), false);
  auto bounds = bounds_in(body.outputs()[0].value, true);
  if (!at_start || !bounds) return std::nullopt;
  // A Loop that is given no condition may ignore that of its body.
  bool ends_there = node.input(1) != no_value && std::ranges::count(*bounds, length) > 0;
  if (node.input(0) != no_value) {
    const auto most = number_in(graph, node.input(0));
    if (!most) return std::nullopt;
    ends_there = ends_there || *most == length;
    bounds->push_back(*most);
  }
  bounds->insert(bounds->end(), at_start->begin(), at_start->end());
  const auto is_no_sooner = [&](const Dim& bound) {
    return bound == length || (bound.is_static() && bound.size() >= (length.is_static() ? length.size() : INT32_MAX));
  };
  if (!ends_there || !std::ranges::all_of(*bounds, is_no_sooner)) return std::nullopt;
  return Sequence{whole, {body[inner].name, inner}, axis};
}

ValueId Loop::capture(ValueId outer, const std::string& name) {
  const ValueId inner = body.add_value({name, graph[outer].type});
  captured[inner] = outer;
  return inner;
}

void Loop::write(Builder& b) const {
  Node loop{.op_type = node.op_type, .name = node.name};
  std::vector<Port> inputs, outputs;
  std::vector<ValueId> results;
  if (!is_scan) {
    loop.inputs = {node.input(0), node.input(1)};
    inputs = {body.inputs()[0], body.inputs()[1]};
    outputs = {body.outputs()[0]};
  }
  for (const State& state : states) {
    loop.inputs.push_back(state.first);
    inputs.push_back(state.before);
    outputs.push_back(state.after);
    results.push_back(state.last);
  }
  for (const Sequence& each : scanned) {
    loop.inputs.push_back(each.whole);
    inputs.push_back(each.each);
  }
  for (const Sequence& each : stacked) {
    outputs.push_back(each.each);
    results.push_back(each.whole);
  }
  require(!results.empty() && std::ranges::count(results, no_value) == 0, "a result is omitted");
  require(is_scan || !states.empty() || graph.opset() >= 11, "a Loop without a state needs opset 11");

  Graph fresh(body.opset());
  fresh.envelope = body.envelope;
  std::map<ValueId, ValueId> copies{{no_value, no_value}};
  const auto copy_of = [&](ValueId id) {
    const auto [copy, is_new] = copies.try_emplace(id);
    return is_new ? copy->second = fresh.add_value(body[id]) : copy->second;
  };
  for (const Port& port : inputs) fresh.add_input({port.name, copy_of(port.value), port.declaration});
  const std::set<NodeId> needed = needed_nodes(body, outputs);
  for (const NodeId id : body.sorted()) {
    if (!needed.contains(id)) continue;
    Node copy = body[id];
    std::ranges::transform(copy.inputs, copy.inputs.begin(), copy_of);
    std::ranges::transform(copy.outputs, copy.outputs.begin(), copy_of);
    fresh.add_node(std::move(copy));
  }
  for (const Port& port : outputs) fresh.add_output({port.name, copy_of(port.value), port.declaration});
  std::map<std::string, ValueId> by_name;
  for (const auto& [inner, outer] : captured) {
    if (!copies.contains(inner)) continue;
    fresh.add_capture({body[inner].name, copies[inner]});
    by_name[body[inner].name] = outer;
  }
  for (const auto& [name, outer] : by_name) {
    loop.captures.push_back(name);
    loop.inputs.push_back(outer);
  }
  loop.attributes["body"] = std::make_shared<const Graph>(std::move(fresh));
  if (is_scan) {
    loop.attributes["num_scan_inputs"] = std::ssize(scanned);
    state_layout(loop, "scan_input", scanned);
    state_layout(loop, "scan_output", stacked);
  }
  for (const ValueId result : results) loop.outputs.push_back(b.editable().add_value(graph[result]));
  const Node& added = graph[b.editable().add_node(std::move(loop))];
  for (std::size_t i = 0; i < results.size(); ++i) {
    b.replace_everywhere(results[i], added.outputs[i]);
    b.editable().swap_names(results[i], added.outputs[i]);
  }
}

void replace_retyped(Builder& b, ValueId from, ValueId to) {
  if (from == no_value || b.graph()[from].uses.empty()) return;
  if (b.type(from) == b.type(to)) return b.replace(from, to);
  const ValueId copy = b.editable().add_value(b.graph()[from]);
  b.editable().add_node({.op_type = "Identity", .inputs = {to}, .outputs = {copy}});
  b.replace(from, copy);
  b.editable().swap_names(from, copy);
}

void sample_loop(Sketch& s, ValueId sequence, std::int64_t axis, const std::vector<ValueId>& states,
                 const std::function<void(Sketch& body, ValueId x, std::vector<ValueId>& states)>& step) {
  const bool is_scan = s.one_in(2);
  const Type whole = s.type(sequence);
  Graph body(s.graph().opset());
  Sketch inner(body, static_cast<std::uint32_t>(s.between(0, INT32_MAX)), whole.dtype);
  Node loop{.op_type = is_scan ? "Scan" : "Loop"};
  std::int64_t passes = whole.dim(axis).size();
  if (!is_scan) {
    if (passes > 1 && s.one_in(8)) --passes;
    loop.inputs = {s.constant(Tensor::scalar(DataType::i64, static_cast<double>(passes))),
                   s.constant(Tensor::scalar(DataType::boolean, 1))};
    inner.input("pass", {DataType::i64, {}});
    inner.output(inner.op("Identity", {inner.input("goes_on", {DataType::boolean, {}})}));
  }
  std::vector<ValueId> carried;
  for (const ValueId state : states) carried.push_back(inner.input("state", s.type(state)));
  loop.inputs.insert(loop.inputs.end(), states.begin(), states.end());
  loop.inputs.push_back(sequence);
  ValueId x = no_value;
  if (is_scan) {
    Type place = whole;
    place.shape.erase(place.shape.begin() + axis);
    x = inner.input("place", place);
    loop.attributes = {
        {"num_scan_inputs", 1}, {"scan_input_axes", Ints{axis}}, {"scan_input_directions", Ints{s.one_in(8)}}};
  } else {
    body.add_capture({loop.captures.emplace_back("sequence"), body.add_value({"sequence", whole})});
    x = inner.op("Gather", {body.captures()[0].value, body.inputs()[0].value}, {{"axis", axis}});
  }
  step(inner, x, carried);
  carried.push_back(carried[0]);
  for (const ValueId result : carried) {
    inner.output(inner.op("Identity", {result}));
    Type type = body[result].type;
    if (loop.outputs.size() == states.size()) type.shape.insert(type.shape.begin(), passes);
    loop.outputs.push_back(s.editable().add_value({"result", type}));
  }
  loop.attributes["body"] = std::make_shared<const Graph>(std::move(body));
  for (const ValueId result : s.graph()[s.editable().add_node(std::move(loop))].outputs) s.output(result);
}

}  // namespace equigraph

#include "workload/clues.h"

#include <algorithm>
#include <map>
#include <set>

namespace equigraph {
namespace {

bool passes_elements_on(const Node& node, std::uint32_t slot) {
  return has_trait(node, Trait::passes_on) && (slot == 0 || node.op_type == "Concat");
}

std::vector<const Graph*> bodies_of(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<Body>(&attribute)) bodies.push_back(body->get());
  }
  return bodies;
}

}  // namespace

const Value& Reading::operand(std::size_t number) const {
  static const Value absent{"", Type::unknown()};
  return node->input(number) == no_value ? absent : (*graph)[node->input(number)];
}

std::vector<Reading> readings_of(const Graph& graph, ValueId value) {
  using Place = std::pair<const Graph*, ValueId>;
  std::vector<Reading> readings;
  std::set<Place> seen;
  for (std::vector<Place> pending{{&graph, value}}; !pending.empty();) {
    const auto [scope, id] = pending.back();
    pending.pop_back();
    if (id == no_value || !seen.emplace(scope, id).second) continue;
    for (const Use use : (*scope)[id].uses) {
      if (use.node == no_node) continue;
      const Node& node = (*scope)[use.node];
      if (const std::size_t operands = node.inputs.size() - node.captures.size(); use.slot >= operands) {
        for (const Graph* body : bodies_of(node)) {
          const auto capture = std::ranges::find(body->captures(), node.captures[use.slot - operands], &Port::name);
          if (capture != body->captures().end()) pending.emplace_back(body, capture->value);
        }
      } else if (passes_elements_on(node, use.slot)) {
        for (const ValueId output : node.outputs) pending.emplace_back(scope, output);
      } else {
        readings.push_back({scope, &node, use.slot});
        // A vendor's node hands an operand on to the input of that name, as a beam search does its tokens.
        for (const Graph* body : node.domain.empty() ? std::vector<const Graph*>{} : bodies_of(node)) {
          const auto input = std::ranges::find(body->inputs(), (*scope)[id].name, &Port::name);
          if (input != body->inputs().end()) pending.emplace_back(body, input->value);
        }
      }
    }
  }
  return readings;
}

bool is_recurrent_state(const Graph& graph, const Port& port) {
  const Shape& shape = graph[port.value].type.shape;
  if (!shape.empty() && shape.front().is_static() && suggests(port.name, Clue::state)) return true;
  return std::ranges::count(readings_of(graph, port.value), OperandRole::state, &Reading::role) > 0;
}

void for_each_nested_node(const Graph& graph, const std::function<void(const Graph&, const Node&)>& visit) {
  for (const NodeId id : graph.sorted()) {
    visit(graph, graph[id]);
    for (const Graph* body : bodies_of(graph[id])) for_each_nested_node(*body, visit);
  }
}

bool suggests(std::string name, Clue clue) {
  // Parts of a name, in any case. A part in brackets is the whole name.
  static const std::map<Clue, std::vector<std::string_view>> parts{
      {Clue::mask, {"mask"}},
      {Clue::bias, {"bias"}},
      {Clue::positions, {"position"}},
      {Clue::cache, {"past", "cache"}},
      {Clue::state, {"state"}},
      {Clue::length, {"len"}},
      {Clue::total, {"total"}},
      {Clue::context, {"encoder", "cross"}},
      {Clue::sample_rate, {"[sr]", "sample_rate", "sampling_rate", "samplerate"}},
      {Clue::image_size, {"size", "shape"}},
      {Clue::threshold, {"thresh"}},
      {Clue::factor, {"scale", "speed", "temperature", "penalty"}},
      {Clue::batch, {"batch"}},
      {Clue::height, {"height"}},
      {Clue::width, {"width"}},
      {Clue::sequence, {"seq", "len", "time", "frame", "token"}},
  };
  name = "[" + name + "]";
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::any_of(parts.at(clue),
                             [&](std::string_view part) { return name.find(part) != std::string::npos; });
}

}  // namespace equigraph

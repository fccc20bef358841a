// The steps for tensors that are only put into something and taken out again.

#include <algorithm>

#include "ops/numeric.h"
#include "ops/op.h"
#include "simplify/steps.h"

namespace equigraph {
namespace {

bool is_plain(const Node& node, std::string_view op_type) {
  return node.op_type == op_type && node.domain.empty() && node.outputs.size() == 1 && node.output() != no_value &&
         node.input() != no_value;
}

std::int64_t integer_or(const Node& node, std::string_view name, std::int64_t fallback) {
  const auto* value = node.attributes.get_if<std::int64_t>(name);
  return value ? *value : fallback;
}

/// The lengths of the parts of a SplitToSequence, or none if they are not known.
Ints lengths_of(const Graph& graph, const Node& split) {
  constexpr std::int64_t most_parts = 1024;
  const Type& type = graph[split.input()].type;
  const std::int64_t axis = integer_or(split, "axis", 0);
  if (!type.is_known() || axis < -type.rank() || axis >= type.rank() || !type.dim(axis).is_static()) return {};
  const auto given = split.input(1) == no_value ? Ints{1} : known_ints(graph[split.input(1)]);
  if (!given || (split.input(1) != no_value && graph[split.input(1)].type.rank() > 0)) return given.value_or(Ints{});
  const std::int64_t extent = type.dim(axis).size(), length = given->front();
  if (length <= 0 || extent / length > most_parts) return {};
  Ints lengths(extent / length, length);
  if (extent % length > 0) lengths.push_back(extent % length);
  return lengths;
}

}  // namespace

std::optional<Site> unpack_sequence(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const bool is_split = is_plain(node, "SplitToSequence");
  if (!is_split && !is_plain(node, "SequenceConstruct")) return std::nullopt;
  const Ints lengths = is_split ? lengths_of(graph, node) : Ints{};
  const std::int64_t count = is_split ? std::ssize(lengths) : std::ssize(node.inputs);
  std::vector<NodeId> nodes{id};
  Ints places;
  for (const auto [reader, slot] : graph[node.output()].uses) {
    if (reader == no_node || !is_plain(graph[reader], "SequenceAt") || graph[reader].input(1) == no_value)
      return std::nullopt;
    const auto place = known_ints(graph[graph[reader].input(1)]);
    if (!place || place->size() != 1 || place->front() < -count || place->front() >= count) return std::nullopt;
    nodes.push_back(reader);
    places.push_back((place->front() + count) % count);
  }
  return Site{
      nodes, [=](Builder& b) {
        const Node& source = b.graph()[id];
        const std::int64_t axis = integer_or(source, "axis", 0);
        const bool drops_axis = is_split && source.input(1) == no_value && integer_or(source, "keepdims", 1) == 0;
        const std::vector<ValueId> parts = !is_split    ? source.inputs
                                           : drops_axis ? std::vector<ValueId>{}
                                                        : b.split(source.input(), axis, lengths);
        for (std::size_t i = 0; i < places.size(); ++i) {
          const Tensor place = Tensor::ints({places[i]}).reshaped({});
          const ValueId part =
              drops_axis ? b.op("Gather", {source.input(), b.constant(place)}, {{"axis", axis}}) : parts[places[i]];
          // What comes out of a sequence has no known type, so `replace` would not take the part.
          for (const Use use : std::vector(b.graph()[b.graph()[nodes[i + 1]].output()].uses))
            b.editable().redirect(use, part);
        }
      }};
}

std::optional<Site> remove_whole_scatter(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (!is_plain(node, "ScatterND") || node.input(1) == no_value || node.input(2) == no_value) return std::nullopt;
  const auto* reduction = node.attributes.get_if<std::string>("reduction");
  const Type &data = graph[node.input()].type, &indices = graph[node.input(1)].type;
  if ((reduction && *reduction != "none") || !data.is_known() || graph[node.input(2)].type != data) return std::nullopt;
  // The indices name the places along the first few axes, and must be laid out as those are.
  const int depth = indices.rank() - 1;
  if (depth < 1 || depth > data.rank() || !graph[node.input(1)].constant || indices.dim(-1) != depth ||
      !std::equal(indices.shape.begin(), indices.shape.end() - 1, data.shape.begin()))
    return std::nullopt;
  const Ints places = known_ints(graph[node.input(1)]).value_or(Ints{});
  for (std::int64_t at = 0; at < std::ssize(places); at += depth) {
    for (std::int64_t axis = depth - 1, rest = at / depth; axis >= 0; rest /= data.dim(axis--).size()) {
      if (places[at + axis] != rest % data.dim(axis).size()) return std::nullopt;
    }
  }
  return Site{{id}, [=](Builder& b) { b.replace(b.graph()[id].output(), b.graph()[id].input(2)); }};
}

}  // namespace equigraph

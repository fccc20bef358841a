// Rotary positions: `x * cos + Concat(-second half of x, first half of x) * sin`.

#include <algorithm>
#include <unordered_map>

#include "ops/numeric.h"
#include "rewrite/computed_shapes.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

/// `Concat(-a, b) * table`, as rotary positions are written.
struct Rotation {
  NodeId product, join;
  ValueId table;
};

std::optional<Rotation> rotation_at(const Graph& graph, NodeId id) {
  const Node& product = graph[id];
  for (std::size_t slot = 0; slot < 2 && product.is("Mul"); ++slot) {
    const ValueId joined = product.input(slot), table = product.input(1 - slot);
    const Node* join = graph.producer(joined, "Concat");
    const Type& type = graph[joined].type;
    if (!join || graph.sole_reader(joined) != id || join->attributes.integer("axis") != type.rank() - 1 ||
        !type.dim(-1).is_static() || graph[table].type.rank() == 0 || graph[table].type.dim(-1) != type.dim(-1) ||
        !is_float(type.dtype))
      continue;
    if (std::ranges::any_of(join->inputs, [&](ValueId part) { return graph.producer(part, "Neg") != nullptr; }))
      return Rotation{id, graph[joined].producer, table};
  }
  return std::nullopt;
}

void move_signs(Builder& b, const Rotation& rotation) {
  const Graph& graph = b.graph();
  std::vector<ValueId> parts = graph[rotation.join].inputs;
  std::vector<float> signs;
  for (ValueId& part : parts) {
    const Node* negation = graph.producer(part, "Neg");
    signs.insert(signs.end(), b.type(part).dim(-1).size(), negation ? -1 : 1);
    if (negation) part = negation->input();
  }
  const ValueId table =
      b.mul(rotation.table, b.constant(Tensor::of(b.type(rotation.table).dtype, {std::ssize(signs)}, signs)));
  b.replace(graph[rotation.product].output(), b.mul(b.concat(parts, -1), table));
}

/// All the layers share the table, so they are rewritten together, and it is signed once.
void match_rotations(const Graph& graph, NodeId root, Sites& sites) {
  const auto first = rotation_at(graph, root);
  if (!first) return;
  std::vector<Rotation> rotations;
  std::vector<NodeId> nodes;
  for (const NodeId id : graph.readers(first->table)) {
    const auto rotation = rotation_at(graph, id);
    if (!rotation || rotation->table != first->table) continue;
    if (rotations.empty() && id != root) return;
    rotations.push_back(*rotation);
    nodes.insert(nodes.end(), {id, rotation->join});
  }
  sites.push_back({rooted(root, nodes), [=](Builder& b) {
                     for (const Rotation& rotation : rotations) move_signs(b, rotation);
                   }});
}

void sample_rotations(Sketch& s) {
  const std::int64_t first = s.between(1, 2), second = s.between(1, 2);
  const ValueId table = s.data({2, s.one_in(6) ? 1 : first + second});
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    const auto part = [&](std::int64_t width) {
      const ValueId x = s.data({2, 2, width});
      return s.one_in(2) ? s.op("Neg", {x}) : x;
    };
    const ValueId joined = s.concat({part(first), part(second)}, s.one_in(6) ? 0 : 2);
    s.output(s.one_in(2) ? s.mul(joined, table) : s.mul(table, joined));
  }
}

/// Whether the second half of an axis surely repeats the first.
bool has_equal_halves(const Graph& graph, ValueId table, int axis, int depth = 8) {
  const Value& value = graph[table];
  if (value.constant) {
    const std::vector<double> all = evaluate(*value.constant).values<double>();
    const std::int64_t half = product(std::span(value.type.shape).subspan(axis)).size() / 2;
    for (auto row = all.begin(); row != all.end(); row += 2 * half) {
      if (!std::equal(row, row + half, row + half)) return false;
    }
    return true;
  }
  if (value.producer == no_node || depth == 0) return false;
  const Node& node = graph[value.producer];
  if (node.is("Concat") && node.attributes.integer("axis") == axis)
    return node.inputs.size() == 2 && node.input(0) == node.input(1);
  const OperandAxes axes = operand_axes(graph, value.producer, axis);
  for (std::size_t slot = 0; axes && slot < axes->size(); ++slot) {
    if ((*axes)[slot] != whole && !has_equal_halves(graph, node.inputs[slot], (*axes)[slot], depth - 1)) return false;
  }
  return axes && std::ranges::any_of(*axes, [](int each) { return each != whole; });
}

/// The tensor whose first (0) or second (1) half along its last axis `part` is, or `no_value`.
ValueId whole_of_half(const Graph& graph, ValueId part, std::int64_t which) {
  if (graph[part].producer == no_node) return no_value;
  const Node& node = graph[graph[part].producer];
  const auto kept = selection_of(graph, node, std::ranges::find(node.outputs, part) - node.outputs.begin());
  if (!kept) return no_value;
  const Type& all = graph[node.input()].type;
  const std::int64_t half = std::ssize(kept->indices);
  Ints wanted = iota(half);
  for (std::int64_t& index : wanted) index += which * half;
  const bool fits = kept->axis == all.rank() - 1 && graph[part].type.rank() == all.rank() && half > 0 &&
                    all.dim(-1) == 2 * half && kept->indices == wanted;
  return fits ? node.input() : no_value;
}

/// The whole formula, on an `x` of [batch, heads, length, width], with tables that all heads share.
struct Embedding {
  std::vector<NodeId> nodes;  ///< The sum first.
  ValueId x, cosines, sines;
};

std::optional<Embedding> embedding_at(const Graph& graph, NodeId id) {
  for (std::size_t slot = 0; slot < 2 && id != no_node && graph[id].is("Add"); ++slot) {
    const ValueId turned = graph[id].input(slot), kept = graph[id].input(1 - slot);
    if (!graph.producer(turned, "Mul") || !graph.producer(kept, "Mul")) continue;
    const auto rotation = rotation_at(graph, graph[turned].producer);
    if (!rotation || graph[rotation->join].inputs.size() != 2) continue;
    const Node &join = graph[rotation->join], &product = graph[graph[kept].producer];
    const Node* negation = graph.producer(join.input(0), "Neg");
    const ValueId x = whole_of_half(graph, join.input(1), 0);
    if (!negation || x == no_value || whole_of_half(graph, negation->input(), 1) != x ||
        std::ranges::count(product.inputs, x) != 1)
      continue;
    const ValueId cosines = product.input(product.input(0) == x ? 1 : 0);
    const Type& table = graph[cosines].type;
    if (graph[x].type.rank() != 4 || table != graph[rotation->table].type || table.rank() < 2 || table.rank() > 4 ||
        (table.rank() > 2 && table.dim(-3) != 1))
      continue;
    return Embedding{{id, graph[kept].producer, rotation->product, rotation->join, graph[join.input(0)].producer},
                     x,
                     cosines,
                     rotation->table};
  }
  return std::nullopt;
}

/// The tables as the operators take them: half of each as a matrix, and the row that each place of each sequence reads.
struct Angles {
  ValueId cosines, sines, rows;
};

/// The operators do not broadcast, so a table is repeated here wherever the formula may repeat it.
Angles angles_for(Builder& b, const Embedding& embedding, const Shape& places) {
  const int last = b.type(embedding.cosines).rank() - 1;
  const auto half_of = [&](ValueId table) {
    const ValueId half = b.slice(table, last, 0, b.type(table).dim(last).size() / 2);
    if (b.type(half).dim(-2) == places[1]) return half;
    return b.add(half, expanded(b, b.filled(0, half), {extent_of(b, embedding.x, 2), fixed_extent(b, 1)}));
  };
  const ValueId cosines = half_of(embedding.cosines), sines = half_of(embedding.sines);
  const Extent length = extent_of(b, cosines, last - 1),
               batch = last == 3 ? extent_of(b, cosines, 0) : fixed_extent(b, 1);
  // No arithmetic joins an extent with a tensor here, since a device would have to be sent the extent.
  ValueId rows = range_to(b, {batch.dim * length.dim, b.mul(batch.value, length.value)});
  rows = reshape_to(b, rows, {batch, length});
  if (batch.dim != places[0]) rows = expanded(b, rows, {{places[0], extent_of(b, embedding.x, 0).value}, length});
  return {b.op("Flatten", {cosines}, {{"axis", last}}), b.op("Flatten", {sines}, {{"axis", last}}), rows};
}

void fuse_embeddings(Builder& b, const std::vector<Embedding>& embeddings, bool is_contrib) {
  std::unordered_map<NodeId, const Embedding*> by_sum;
  for (const Embedding& each : embeddings) by_sum[each.nodes[0]] = &each;
  std::vector<Angles> made;
  // In the graph's order, so that the angles made for one can serve those that come after it.
  for (const NodeId id : b.graph().sorted()) {
    if (!by_sum.contains(id)) continue;
    const ValueId old = b.graph()[id].output();
    const Shape places{b.type(old).dim(0), b.type(old).dim(2)};
    const auto known = std::ranges::find_if(made, [&](const Angles& each) { return b.shape(each.rows) == places; });
    const auto [cosines, sines, rows] =
        known != made.end() ? *known : made.emplace_back(angles_for(b, *by_sum[id], places));
    ValueId x = by_sum[id]->x;
    if (b.type(x) != b.type(old))
      x = expanded(b, x, {extent_of(b, rows, 0), extent_of(b, x, 1), extent_of(b, rows, 1), extent_of(b, x, 3)});
    b.replace_everywhere(old, is_contrib ? b.op("com.microsoft.RotaryEmbedding", {x, rows, cosines, sines})
                                         : b.op("RotaryEmbedding", {x, cosines, sines, rows}));
  }
}

/// All the layers that share the tables are rewritten together, so that those are prepared once.
void match_embeddings(const Graph& graph, NodeId root, Sites& sites, bool is_contrib) {
  const auto first = embedding_at(graph, root);
  if (!first || (!is_contrib && graph.opset() < find_op("RotaryEmbedding")->since)) return;
  std::vector<Embedding> embeddings;
  std::vector<NodeId> nodes;
  for (const NodeId reader : graph.readers(first->sines)) {
    if (!graph[reader].is("Mul")) continue;
    const auto each = embedding_at(graph, graph.sole_reader(graph[reader].output()));
    if (!each || each->nodes[2] != reader || each->sines != first->sines || each->cosines != first->cosines) continue;
    if (embeddings.empty() && each->nodes[0] != root) return;
    embeddings.push_back(*each);
    nodes.insert(nodes.end(), each->nodes.begin(), each->nodes.end());
  }
  const int last = graph[first->sines].type.rank() - 1;
  if (embeddings.empty() || !has_equal_halves(graph, first->sines, last) ||
      !has_equal_halves(graph, first->cosines, last))
    return;
  sites.push_back({rooted(root, nodes), [=](Builder& b) { fuse_embeddings(b, embeddings, is_contrib); }});
}

void sample_embeddings(Sketch& s) {
  const std::int64_t batch = s.between(1, 2), length = s.between(1, 2), half = s.between(1, 2);
  Ints dims{s.between(1, batch), s.one_in(8) ? 2 : 1, s.one_in(4) ? 1 : length, half};
  dims.erase(dims.begin(), dims.begin() + s.pick({0, 0, 1, 2}));
  const auto table = [&] {
    const auto part = [&, is_fixed = s.one_in(3)] { return is_fixed ? s.weight(dims) : s.data(dims); };
    const ValueId left = part(), both = s.concat({left, s.one_in(8) ? part() : left}, -1);
    return s.one_in(2) ? both : s.mul(both, s.weight(s.one_in(4) ? Ints{2 * half} : Ints{}));
  };
  const ValueId cosines = table(), sines = table();
  for (std::int64_t count = s.between(1, 2); count > 0; --count) {
    const ValueId x = s.data({s.one_in(4) ? 1 : batch, s.between(1, 2), length, 2 * half});
    std::vector<ValueId> parts =
        s.one_in(2) ? s.split(x, 3, {half, half}) : std::vector{s.slice(x, 3, 0, half), s.slice(x, 3, half, 2 * half)};
    if (!s.one_in(8)) std::swap(parts[0], parts[1]);
    ValueId& negated = parts[s.one_in(8) ? 1 : 0];
    negated = s.op("Neg", {negated});
    const ValueId kept = s.mul(x, cosines), turned = s.mul(s.concat(parts, 3), sines);
    s.output(s.one_in(2) ? s.add(kept, turned) : s.add(turned, kept));
  }
}

Rule embedding_rule(const char* name, bool is_contrib, const char* summary) {
  const auto match = [=](const Graph& graph, NodeId root, Sites& sites) {
    match_embeddings(graph, root, sites, is_contrib);
  };
  Rule rule = make_rule(name, Phase::tuned, Domain::reals, {"Add"}, match, sample_embeddings, summary);
  rule.writes_contrib = is_contrib;
  rule.fuses = true;
  return rule;
}

}  // namespace

Rules rotary_positions_rules() {
  return {make_rule("signs-into-rotary-table", Phase::portable, Domain::any, {"Mul"}, match_rotations, sample_rotations,
                    "Moves the negation of rotary positions into the table that the layers share, so that it is done "
                    "once and not in every layer."),
          embedding_rule("fuse-rotary", false,
                         "Replaces the formula of rotary positions with ONNX's RotaryEmbedding, so that one kernel "
                         "does the work of several."),
          embedding_rule("contrib-rotary", true,
                         "Replaces the formula of rotary positions with RotaryEmbedding of com.microsoft, so that one "
                         "kernel does the work of several.")};
}

}  // namespace equigraph

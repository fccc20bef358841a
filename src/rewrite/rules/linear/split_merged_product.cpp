// A product whose columns are dealt out afterwards, as queries, keys and values are, as one product for each share.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

/// A layer, then perhaps a reshape, then perhaps a transpose, then selections alone.
struct Merged {
  Layer layer;
  std::vector<NodeId> nodes;
  Shape shape;           ///< After the reshape.
  int first_column = 0;  ///< From this axis of `shape` on, the axes count the layer's columns.
  Ints perm{};
  std::vector<std::pair<ValueId, Selection>> shares{};  ///< With axes of `shape`.
};

std::optional<Merged> merged_at(const Graph& graph, NodeId root) {
  const auto layer = layer_at(graph, root);
  if (!layer) return std::nullopt;
  Merged merged{*layer, layer->nodes};
  ValueId value = layer->output;
  if (const NodeId id = graph.sole_reader(value); is_reshape(graph, id))
    value = graph[merged.nodes.emplace_back(id)].output();
  merged.shape = graph[value].type.shape;
  merged.perm = iota(std::ssize(merged.shape));
  for (merged.first_column = graph[value].type.rank() - 1;
       merged.first_column >= 0 &&
       product(std::span(merged.shape).subspan(merged.first_column)) != graph[layer->weight].type.dim(1);)
    --merged.first_column;
  if (const NodeId id = graph.sole_reader(value); id != no_node && graph[id].is("Transpose")) {
    merged.perm = graph[id].attributes.ints("perm");
    value = graph[merged.nodes.emplace_back(id)].output();
  }
  for (const auto [id, slot] : graph[value].uses) {
    if (id == no_node || slot != 0 || merged.first_column < 0) return std::nullopt;
    for (std::size_t part = 0; part < graph[id].outputs.size(); ++part) {
      auto selection = selection_of(graph, graph[id], part);
      if (!selection || selection->indices.empty() || merged.perm[selection->axis] < merged.first_column)
        return std::nullopt;
      selection->axis = static_cast<int>(merged.perm[selection->axis]);
      merged.shares.emplace_back(graph[id].outputs[part], *selection);
    }
    merged.nodes.push_back(id);
  }
  return merged.shares.size() > 1 ? std::optional(merged) : std::nullopt;
}

void unmerge(Builder& b, const Merged& merged) {
  const Layer& layer = merged.layer;
  for (const auto& [result, selection] : merged.shares) {
    const auto share_of = [&, &kept = selection](ValueId constant) {
      const Shape rows(b.shape(constant).begin(), b.shape(constant).end() - 1);
      Shape fine = rows, flat = rows;
      fine.insert(fine.end(), merged.shape.begin() + merged.first_column, merged.shape.end());
      const ValueId share =
          b.gather(b.reshape(constant, fine), std::ssize(rows) + kept.axis - merged.first_column, kept.indices);
      flat.push_back(product(std::span(b.shape(share)).subspan(rows.size())));
      return b.reshape(share, flat);
    };
    const ValueId weight = share_of(layer.weight);
    const ValueId y =
        rebuild(b, layer, layer.x, weight, layer.bias == no_value ? no_value : share_of(bias_vector(b, layer)));
    Shape shape = merged.shape;
    shape[selection.axis] = std::ssize(selection.indices);
    Ints perm = merged.perm;
    // An axis of which one place is left is dropped, so that the runtime sees the usual split into heads.
    if (selection.indices.size() == 1) {
      shape.erase(shape.begin() + selection.axis);
      std::erase(perm, selection.axis);
      for (std::int64_t& axis : perm) axis -= axis > selection.axis ? 1 : 0;
    }
    b.replace(result, b.reshape(b.transpose(b.reshape(y, shape), perm), b.shape(result)));
  }
}

void match_merged(const Graph& graph, NodeId root, Sites& sites) {
  if (const auto merged = merged_at(graph, root))
    sites.push_back({rooted(root, merged->nodes), [=](Builder& b) { unmerge(b, *merged); }});
}

void sample_merged(Sketch& s) {
  const Ints columns = s.between(2, 3, s.between(1, 2));
  ValueId y = sample_dense(s, sample_rows(s, s.between(1, 2)), product(columns));
  Shape shape(s.shape(y).begin(), s.shape(y).end() - 1);
  shape.insert(shape.end(), columns.begin(), columns.end());
  y = s.one_in(5) ? sample_reshape(s, y) : s.reshape(y, shape);
  if (s.one_in(2)) y = s.transpose(y, s.permutation(s.type(y).rank()));
  const std::int64_t axis = s.between(0, s.type(y).rank() - 1), extent = s.type(y).dim(axis).size();
  if (s.one_in(2)) {
    for (const ValueId part : s.split(y, axis, {1, extent - 1})) s.output(part);
    return;
  }
  s.output(s.slice(y, axis, 1, extent));
  s.output(
      s.op("Gather", {y, s.constant(Tensor::ints({s.between(-extent, extent - 1)}).reshaped({}))}, {{"axis", axis}}));
}

}  // namespace

Rules split_merged_product_rules() {
  return {make_rule("split-merged-product", Phase::tuned, Domain::reals, {"MatMul"}, match_merged, sample_merged,
                    "Splits a product whose columns are dealt out afterwards, as queries, keys and values are, into "
                    "one product for each share, which saves copying the shares out.")};
}

}  // namespace equigraph

// Parts of one axis that are cut out and joined in another order, as a roll or a rotation does.

#include "rewrite/regions/axes.h"
#include "rewrite/regions/layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

void match_rejoined_parts(const Graph& graph, NodeId root, Sites& sites) {
  const Node& join = graph[root];
  if (!join.op || graph[join.output()].contents) return;
  const std::int64_t axis = join.attributes.integer("axis");
  std::vector<NodeId> cuts;
  Ints places;
  for (const ValueId part : join.inputs) {
    if (graph[part].producer == no_node) return;
    const Node& cut = graph[cuts.emplace_back(graph[part].producer)];
    const auto kept = selection_of(graph, cut, std::ranges::find(cut.outputs, part) - cut.outputs.begin());
    if (!kept || kept->axis != axis || cut.input() != graph[cuts[0]].input() ||
        graph[part].type.rank() != graph[cut.input()].type.rank())
      return;
    places.insert(places.end(), kept->indices.begin(), kept->indices.end());
  }
  sites.push_back({rooted(root, cuts), [=, x = graph[cuts[0]].input(), y = join.output()](Builder& b) {
                     b.replace(y, b.gather(x, axis, places));
                   }});
}

void sample_rejoined_parts(Sketch& s) {
  const Ints dims = s.between(2, 4, s.between(1, 3));
  const std::int64_t axis = s.between(0, std::ssize(dims) - 1), seam = s.between(1, dims[axis] - 1);
  const ValueId x = s.data(dims);
  std::vector<ValueId> parts = s.split(x, axis, {seam, dims[axis] - seam});
  if (s.one_in(2))
    parts = {s.slice(x, axis, 0, seam), s.slice(s.one_in(6) ? s.data(dims) : x, axis, s.between(0, seam), dims[axis])};
  s.output(s.concat({parts[1], parts[0]}, s.one_in(6) ? 0 : axis));
}

}  // namespace

Rules parts_as_gather_rules() {
  return {make_rule("parts-as-gather", Phase::tuned, Domain::any, {"Concat"}, match_rejoined_parts,
                    sample_rejoined_parts,
                    "Replaces parts of a tensor that are cut out and joined again with one Gather, so that the data is "
                    "copied once and not twice.")};
}

}  // namespace equigraph

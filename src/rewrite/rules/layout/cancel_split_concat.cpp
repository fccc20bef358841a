// Split and Concat of any number of parts: cancelling them against each other.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

std::int64_t axis_of(const Node& node) { return node.attributes.integer("axis"); }

/// A tensor to split, with the axis and the parts.
struct SplitSample {
  ValueId x;
  std::int64_t axis;
  Ints parts;
};

SplitSample sample_split(Sketch& s) {
  Ints dims = s.between(1, 3, s.between(1, 4));
  const std::int64_t axis = s.between(0, std::ssize(dims) - 1);
  const Ints parts = s.between(1, 2, s.between(2, 4));
  dims[axis] = 0;
  for (const std::int64_t part : parts) dims[axis] += part;
  return {s.data(dims), axis, parts};
}

/// Inputs that a Concat along the returned axis takes.
std::pair<std::vector<ValueId>, std::int64_t> sample_parts(Sketch& s) {
  Ints dims = s.between(1, 2, s.between(1, 4));
  const std::int64_t axis = s.between(0, std::ssize(dims) - 1);
  std::vector<ValueId> parts(s.between(2, 4));
  for (ValueId& part : parts) {
    dims[axis] = s.between(1, 2);
    part = s.data(dims);
  }
  return {parts, axis};
}

/// Parts of a Split that a Concat takes side by side, and that nothing else reads, need not be split from each other.
void match_split_then_concat(const Graph& graph, NodeId root, Sites& sites) {
  const Node& concat = graph[root];
  for (std::size_t at = 0; concat.op && at + 1 < concat.inputs.size(); ++at) {
    const Node* split = graph.producer(concat.inputs[at], "Split");
    if (!split || axis_of(*split) != axis_of(concat)) continue;
    const std::ptrdiff_t first = std::ranges::find(split->outputs, concat.inputs[at]) - split->outputs.begin();
    const auto run = std::span(split->outputs).subspan(first);
    const std::ptrdiff_t count = std::ranges::mismatch(run, std::span(concat.inputs).subspan(at)).in1 - run.begin();
    const bool is_whole = count == std::ssize(split->outputs);
    if (count < 2 || (!is_whole && !std::ranges::all_of(
                                       run.first(count), [&](ValueId part) { return graph[part].uses.size() == 1; })))
      continue;
    const NodeId source = graph[concat.inputs[at]].producer;
    return sites.push_back({{root, source}, [=](Builder& b) {
                              const Node &from = b.graph()[source], &to = b.graph()[root];
                              Ints widths = from.attributes.ints("split");
                              for (std::ptrdiff_t i = 1; i < count; ++i) widths[first] += widths[first + i];
                              widths.erase(widths.begin() + first + 1, widths.begin() + first + count);
                              const std::vector<ValueId> parts = b.split(from.input(), axis_of(from), widths);
                              for (std::ptrdiff_t i = 0; i < std::ssize(parts); ++i) {
                                if (i != first) b.replace(from.outputs[i < first ? i : i + count - 1], parts[i]);
                              }
                              std::vector<ValueId> inputs = to.inputs;
                              const auto start = inputs.begin() + static_cast<std::ptrdiff_t>(at);
                              *start = parts[first];
                              inputs.erase(start + 1, start + count);
                              b.replace(to.output(), b.concat(inputs, axis_of(to)));
                            }});
  }
}

void sample_split_then_concat(Sketch& s) {
  const auto [x, axis, widths] = sample_split(s);
  std::vector<ValueId> parts = s.split(x, axis, widths);
  if (s.one_in(4)) s.output(parts[0]);
  if (s.one_in(4)) parts = permuted(parts, s.permutation(std::ssize(parts)));
  if (s.one_in(3)) parts.erase(parts.begin() + s.between(0, std::ssize(parts) - 1));
  if (s.one_in(3)) parts.insert(parts.begin() + s.between(0, std::ssize(parts)), x);
  s.output(s.concat(parts, s.one_in(4) ? s.between(0, s.type(x).rank() - 1) : axis));
}

/// A Split that cuts a Concat only at its seams.
void match_concat_then_split(const Graph& graph, NodeId root, Sites& sites) {
  const Node& split = graph[root];
  const Node* concat = split.op ? graph.producer(split.input(), "Concat") : nullptr;
  if (!concat || axis_of(*concat) != axis_of(split)) return;
  std::vector<std::vector<ValueId>> pieces;
  auto next = concat->inputs.begin();
  for (const std::int64_t width : split.attributes.ints("split")) {
    Dim left = width;
    for (pieces.emplace_back(); left.is_static() && left.size() > 0 && next != concat->inputs.end(); ++next) {
      left = left - graph[pieces.back().emplace_back(*next)].type.dim(axis_of(split));
    }
    if (left != 0 || pieces.back().empty()) return;
  }
  sites.push_back({{root, graph[split.input()].producer}, [=](Builder& b) {
                     const Node& node = b.graph()[root];
                     for (std::size_t i = 0; i < pieces.size(); ++i)
                       b.replace(node.outputs[i], b.concat(pieces[i], axis_of(node)));
                   }});
}

void sample_concat_then_split(Sketch& s) {
  const auto [parts, joined_axis] = sample_parts(s);
  const ValueId x = s.concat(parts, joined_axis);
  const std::int64_t axis = s.one_in(4) ? s.between(0, s.type(x).rank() - 1) : joined_axis,
                     extent = s.type(x).dim(axis).size();
  const std::int64_t first = s.between(1, extent - 1);
  for (const ValueId part : s.split(x, axis, {first, extent - first})) s.output(part);
}

void match_empty_parts(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  std::vector<ValueId> parts = graph[root].inputs;
  if (std::erase_if(parts, [&](ValueId part) { return graph[part].type.dim(axis_of(graph[root])) == 0; }) == 0 ||
      parts.empty())
    return;
  sites.push_back(
      {{root}, [=](Builder& b) { b.replace(b.graph()[root].output(), b.concat(parts, axis_of(b.graph()[root]))); }});
}

void sample_empty_parts(Sketch& s) {
  auto [parts, axis] = sample_parts(s);
  for (ValueId& part : parts) part = s.one_in(3) ? s.slice(part, axis, 0, 0) : part;
  s.output(s.concat(parts, axis));
}

}  // namespace

Rules cancel_split_concat_rules() {
  return {
      make_rule("join-split-parts", Phase::cleanup, Domain::any, {"Concat"}, match_split_then_concat,
                sample_split_then_concat,
                "Leaves in one piece the parts of a Split that a Concat joins again, which saves copies."),
      make_rule("split-at-concat-seams", Phase::cleanup, Domain::any, {"Split"}, match_concat_then_split,
                sample_concat_then_split,
                "Takes the results of a Split straight from the inputs of the Concat that it cuts at its seams, which "
                "saves copies."),
      make_rule("drop-empty-parts", Phase::cleanup, Domain::any, {"Concat"}, match_empty_parts, sample_empty_parts,
                "Removes the empty inputs of a Concat, so that the nodes which make them can go too."),
  };
}

}  // namespace equigraph

// Split and Concat of any number of parts: cancelling them, and moving activations across them.

#include <algorithm>

#include "ops/op.h"
#include "rewrite/native/layers.h"
#include "rewrite/native/native.h"
#include "rewrite/native/samples.h"

namespace equigraph {
namespace {

std::int64_t axis_of(const Node& node) { return node.attributes.integer("axis"); }

bool same_function(const Node& a, const Node& b) { return a.op == b.op && a.attributes == b.attributes; }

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

void match_nested_concat(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  std::vector<ValueId> inputs;
  std::vector<NodeId> nodes{root};
  for (const ValueId input : graph[root].inputs) {
    const Node* inner = graph.producer(input, "Concat");
    if (inner && axis_of(*inner) == axis_of(graph[root]) && graph[input].uses.size() == 1) {
      inputs.insert(inputs.end(), inner->inputs.begin(), inner->inputs.end());
      nodes.push_back(graph[input].producer);
    } else if (graph[input].type.dim(axis_of(graph[root])) != 0) {
      inputs.push_back(input);
    }
  }
  if (inputs.empty() || inputs == graph[root].inputs) return;
  sites.push_back(
      {nodes, [=](Builder& b) { b.replace(b.graph()[root].output(), b.concat(inputs, axis_of(b.graph()[root]))); }});
}

void sample_nested_concat(Sketch& s) {
  const auto [parts, axis] = sample_parts(s);
  const ValueId inner = s.concat(parts, axis);
  const ValueId other = s.one_in(4) ? s.slice(parts[0], axis, 0, 0) : s.data(sizes(s.shape(inner)));
  s.output(s.concat(s.one_in(2) ? std::vector{inner, other} : std::vector{other, inner},
                    s.one_in(4) ? s.between(0, s.type(inner).rank() - 1) : axis));
}

void match_activation_before_split(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  std::vector<NodeId> readers;
  for (const ValueId part : graph[root].outputs) {
    const NodeId reader = readers.emplace_back(graph.sole_reader(part));
    if (reader == no_node || !is_activation(graph, graph[reader]) || !same_function(graph[reader], graph[readers[0]]))
      return;
  }
  sites.push_back({rooted(root, readers), [=](Builder& b) {
                     const Node& split = b.graph()[root];
                     const std::vector<ValueId> parts =
                         b.multi("Split", {b.like(b.graph()[readers[0]], {split.input()})}, split.attributes);
                     for (std::size_t i = 0; i < parts.size(); ++i) b.replace(b.graph()[readers[i]].output(), parts[i]);
                   }});
}

void sample_activation_before_split(Sketch& s) {
  const auto [x, axis, widths] = sample_split(s);
  const char* activation = sample_activation(s);
  for (const ValueId part : s.split(x, axis, widths)) s.output(s.op(s.one_in(8) ? "Neg" : activation, {part}));
}

void match_activation_after_concat(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op) return;
  std::vector<NodeId> sources;
  for (const ValueId part : graph[root].inputs) {
    const NodeId source = sources.emplace_back(graph[part].producer);
    if (source == no_node || graph[part].uses.size() > 1 || !is_activation(graph, graph[source]) ||
        !same_function(graph[source], graph[sources[0]]))
      return;
  }
  sites.push_back({rooted(root, sources), [=](Builder& b) {
                     std::vector<ValueId> inputs;
                     for (const NodeId source : sources) inputs.push_back(b.graph()[source].input());
                     b.replace(b.graph()[root].output(),
                               b.like(b.graph()[sources[0]], {b.like(b.graph()[root], inputs)}));
                   }});
}

void sample_activation_after_concat(Sketch& s) {
  auto [parts, axis] = sample_parts(s);
  const char* activation = sample_activation(s);
  for (ValueId& part : parts) part = s.op(s.one_in(8) ? "Neg" : activation, {part});
  s.output(s.concat(parts, axis));
}

/// The reverse, which lets a runtime fuse each activation with the layer before it.
void match_activation_before_concat(const Graph& graph, NodeId root, Sites& sites) {
  const NodeId reader = graph[root].op ? graph.sole_reader(graph[root].output()) : no_node;
  if (reader == no_node || !is_activation(graph, graph[reader])) return;
  sites.push_back({{root, reader}, [=](Builder& b) {
                     std::vector<ValueId> inputs = b.graph()[root].inputs;
                     for (ValueId& input : inputs) input = b.like(b.graph()[reader], {input});
                     b.replace(b.graph()[reader].output(), b.like(b.graph()[root], inputs));
                   }});
}

void sample_activation_before_concat(Sketch& s) {
  const auto [parts, axis] = sample_parts(s);
  const ValueId joined = s.concat(parts, axis);
  s.output(s.op(s.one_in(5) ? "Softmax" : sample_activation(s), {joined}));
}

}  // namespace

Rules split_concat_rules() {
  return {
      {"join-split-parts", Phase::cleanup, Domain::any, {"Concat"}, match_split_then_concat, sample_split_then_concat},
      {"split-at-concat-seams",
       Phase::cleanup,
       Domain::any,
       {"Split"},
       match_concat_then_split,
       sample_concat_then_split},
      {"flatten-concat", Phase::cleanup, Domain::any, {"Concat"}, match_nested_concat, sample_nested_concat},
      {"activation-before-split",
       Phase::tuned,
       Domain::any,
       {"Split"},
       match_activation_before_split,
       sample_activation_before_split},
      {"activation-after-concat",
       Phase::tuned,
       Domain::any,
       {"Concat"},
       match_activation_after_concat,
       sample_activation_after_concat},
      {"activation-before-concat",
       Phase::tuned,
       Domain::any,
       {"Concat"},
       match_activation_before_concat,
       sample_activation_before_concat},
  };
}

}  // namespace equigraph

#include "rewrite/rules/attention/attention.h"

#include <algorithm>

#include "ir/precision.h"
#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/empty_tensors.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/layers.h"

namespace equigraph {
namespace {

/// More nodes than any exporter puts between two parts of an attention.
constexpr int farthest = 12;

Shape last_two(const Type& type) { return nominal({type.shape.end() - 2, type.shape.end()}); }

/// Whether the node only regroups the axes before the last two.
bool regroups(const Graph& graph, NodeId id) {
  if (!is_reshape(graph, id)) return false;
  const Type &from = graph[graph[id].input()].type, &to = graph[graph[id].output()].type;
  return from.rank() >= 3 && to.rank() >= 3 && last_two(from) == last_two(to);
}

/// Whether the number is so low that its share is 0, and that no score changes it when they are added.
bool swallows_scores(const Value& fill) {
  const std::optional<double> number = uniform_value(fill);
  return number && *number <= (fill.type.dtype == DataType::f16 ? -INFINITY : -1e30);
}

class AttentionReader {
 public:
  AttentionReader(const Graph& graph, NodeId root)
      : graph_(graph), found_{.nodes = {root}, .result = graph[root].output(), .v = graph[root].input(1)} {}

  std::optional<Attention> read() && {
    const DataType dtype = graph_[found_.result].type.dtype;
    const ValueId shares = past_casts(past_guard(past_casts(graph_[found_.nodes[0]].input())));
    const Node* softmax = graph_.producer(shares, "Softmax");
    const Type& type = graph_[shares].type;
    if (!softmax || type.rank() < 3 || softmax->attributes.integer("axis") != type.rank() - 1 || type.dim(-1) == 0 ||
        may_come_empty(type) || bit_width(type.dtype) < bit_width(dtype) || bit_width(type.dtype) > 32)
      return std::nullopt;
    const ValueId scores = past_casts(take(shares));
    if (graph_[scores].type.dtype != dtype || !read_scores(scores, farthest) || !is_private() || !fits())
      return std::nullopt;
    return std::move(found_);
  }

 private:
  /// Takes in the node that makes `value`, and gives its operand.
  ValueId take(ValueId value, std::size_t slot = 0) {
    return graph_[found_.nodes.emplace_back(graph_[value].producer)].input(slot);
  }

  /// The fused operators compute the Softmax in float32, whatever their operands are.
  ValueId past_casts(ValueId x) {
    const auto widens_or_narrows = [&] {
      const Node* cast = graph_.producer(x, "Cast");
      return cast && is_half(graph_[found_.result].type.dtype) &&
             (graph_[x].type.dtype == DataType::f32 || graph_[cast->input()].type.dtype == DataType::f32);
    };
    while (regroups(graph_, graph_[x].producer) || widens_or_narrows()) x = take(x);
    return x;
  }

  /// `Where(IsNaN(p), 0, p)`, or the ThresholdedRelu that does the same.
  ValueId past_guard(ValueId x) {
    if (const Node* relu = graph_.producer(x, "ThresholdedRelu"); relu && relu->attributes.real("alpha") == 0)
      return found_.is_guarded = true, take(x);
    const Node* choice = graph_.producer(x, "Where");
    const Node* test = choice ? graph_.producer(choice->input(), "IsNaN") : nullptr;
    if (!test || test->input() != choice->input(2) || uniform_value(graph_[choice->input(1)]) != 0 ||
        graph_[x].type != graph_[test->input()].type)
      return x;
    found_.is_guarded = true;
    return take(take(x));
  }

  bool read_scores(ValueId x, int steps) {
    const NodeId id = graph_[x].producer;
    if (id == no_node || steps == 0) return false;
    const Node& node = graph_[id];
    if (node.is("MatMul")) {
      found_.k = node.input(1);
      found_.q = take(x);
      return true;
    }
    if (regroups(graph_, id)) return read_scores(take(x), steps - 1);
    if (const auto unscaled = scaled_operand(graph_, id)) {
      found_.nodes.push_back(found_.factors.emplace_back(id));
      return read_scores(*unscaled, steps - 1);
    }
    if (!found_.factors.empty() || (!node.is("Add") && !node.is("Where"))) return false;
    const std::size_t last = node.inputs.size() - 1;
    for (const std::size_t slot : {last - 1, last}) {
      const ValueId scores = node.input(slot), other = node.input(slot == last ? last - 1 : last);
      if (nominal(graph_[scores].type.shape) != nominal(graph_[x].type.shape) ||
          (node.is("Where") && !swallows_scores(graph_[other])))
        continue;
      const Attention before = found_;
      found_.masks.push_back(node.is("Add") ? MaskTerm{other, scores}
                                            : MaskTerm{node.input(), scores, other, slot == last});
      if (read_scores(take(x, slot), steps - 1)) return true;
      found_ = before;
    }
    return false;
  }

  bool is_private() const {
    return std::ranges::all_of(std::span(found_.nodes).subspan(1), [&](NodeId id) {
      return std::ranges::all_of(graph_[graph_[id].output()].uses, [&](Use use) {
        return std::ranges::count(found_.nodes, use.node) > 0 ||
               (use.node != no_node && has_trait(graph_[use.node], Trait::extents_only));
      });
    });
  }

  bool fits() const {
    const auto leading = [&](ValueId x) {
      const Shape& shape = graph_[x].type.shape;
      return shape.size() < 3 ? Shape{} : nominal({shape.begin(), shape.end() - 2});
    };
    return !leading(found_.q).empty() && leading(found_.q) == leading(found_.k) && !leading(found_.v).empty() &&
           leading(found_.v) == leading(found_.result) && product(leading(found_.q)) == product(leading(found_.v));
  }

  const Graph& graph_;
  Attention found_;
};

/// The product that the scores go into, if there is a straight way to one.
NodeId product_after(const Graph& graph, NodeId id) {
  for (int step = 0; step < farthest && !graph[id].is("MatMul"); ++step) {
    if (graph[id].outputs.size() != 1 || graph[id].output() == no_value) return no_node;
    std::vector<NodeId> readers = graph.readers(graph[id].output());
    std::erase_if(readers,
                  [&](NodeId next) { return graph[next].is("IsNaN") || has_trait(graph[next], Trait::extents_only); });
    if (readers.size() != 1) return no_node;
    id = readers[0];
  }
  return id;
}

}  // namespace

std::optional<Attention> attention_at(const Graph& graph, NodeId root) {
  if (root == no_node || !graph[root].is("MatMul") || graph[graph[root].input(1)].constant) return std::nullopt;
  return AttentionReader(graph, root).read();
}

std::vector<Attention> with_same_masks(const Graph& graph, const Attention& first) {
  // What is made of constants alone is made before the model runs.
  const auto computed =
      std::ranges::find_if(first.masks, [&](const MaskTerm& term) { return !graph[term.value].constant; });
  if (computed == first.masks.end()) return {first};
  const auto is_same = [&](const MaskTerm& a, const MaskTerm& b) {
    return a.value == b.value && a.fills_where_true == b.fills_where_true &&
           (a.fill == no_value || b.fill == no_value ? a.fill == b.fill
                                                     : uniform_value(graph[a.fill]) == uniform_value(graph[b.fill]));
  };
  std::vector<Attention> all{first};
  for (const NodeId reader : graph.readers(computed->value)) {
    auto other = attention_at(graph, product_after(graph, reader));
    if (other && std::ranges::equal(other->masks, first.masks, is_same) &&
        std::ranges::count(all, other->result, &Attention::result) == 0)
      all.push_back(std::move(*other));
  }
  std::ranges::sort(all, {}, [](const Attention& each) { return each.nodes[0]; });
  return all;
}

std::optional<ValueId> scaled_operand(const Graph& graph, NodeId id) {
  if (id == no_node || (!graph[id].is("Mul") && !graph[id].is("Div"))) return std::nullopt;
  const auto operands = with_constant(graph, graph[id]);
  const bool fits = operands && product(graph[operands->constant].type.shape) == 1 &&
                    graph[operands->data].type == graph[graph[id].output()].type &&
                    (graph[id].is("Mul") || operands->data == graph[id].input());
  return fits ? std::optional(operands->data) : std::nullopt;
}

}  // namespace equigraph

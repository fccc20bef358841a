// Normalizations of the last axis, spelled out or as one node, in the other forms that they can take.

#include <algorithm>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/nominal_shapes.h"
#include "rewrite/regions/next_layers.h"
#include "rewrite/rules/families.h"
#include "rewrite/samples.h"

namespace equigraph {
namespace {

struct Norm {
  std::vector<NodeId> nodes;
  ValueId x = no_value, output = no_value;
  float epsilon = 0;
  bool is_centred = true;
  ValueId scale = no_value, shift = no_value;  ///< Constants that vary along the last axis alone.
};

/// Reads `d / sqrt(mean(d²) + epsilon)`, where `d` is `x` or `x - mean(x)`, and the scale and shift after it.
class NormReader {
 public:
  NormReader(const Graph& graph, NodeId root) : graph_(graph), norm_{{root}} {}

  /// Throws `IllFormed` if the root is no such quotient.
  Norm read() && {
    const Node& root = graph_[norm_.nodes[0]];
    ValueId d = root.input(), deviation = root.input(1);
    if (root.is("Mul")) {
      if (!is_inverse(deviation)) std::swap(d, deviation);
      require(is_inverse(deviation), "no factor is an inverse");
      deviation = graph_[norm_.nodes.emplace_back(graph_[deviation].producer)].inputs.back();
    }
    const auto sum = with_constant(graph_, take(take(deviation, "Sqrt").input(), "Add"));
    const auto epsilon = sum ? uniform_value(graph_[sum->constant]) : std::nullopt;
    require(epsilon && static_cast<float>(*epsilon) == *epsilon && graph_[d].type == graph_[root.output()].type,
            "no epsilon");
    const ValueId square = operand_of_mean(sum.value().data);
    const Node& power = take(square, graph_.producer(square, "Pow") ? "Pow" : "Mul");
    require(power.input() == d &&
                (power.is("Pow") ? uniform_value(graph_[power.input(1)]) == 2 : power.input(1) == d) &&
                graph_[square].type == graph_[d].type,
            "no square");
    norm_.epsilon = static_cast<float>(epsilon.value());
    norm_.x = d;
    const Node* difference = graph_.producer(d, "Sub");
    norm_.is_centred = difference && graph_.producer(difference->input(1), "ReduceMean");
    if (norm_.is_centred) {
      norm_.x = take(d, "Sub").input();
      require(operand_of_mean(difference->input(1)) == norm_.x, "the mean is another tensor's");
    }
    norm_.output = root.output();
    norm_.scale = take_parameter("Mul");
    norm_.shift = norm_.is_centred ? take_parameter("Add") : no_value;
    return std::move(norm_);
  }

 private:
  bool is_inverse(ValueId value) const {
    const Node* quotient = graph_.producer(value, "Div");
    return graph_.producer(value, "Reciprocal") || (quotient && uniform_value(graph_[quotient->input()]) == 1);
  }

  const Node& take(ValueId value, const char* op) {
    require(graph_.producer(value, op) != nullptr, "another operator");
    return graph_[norm_.nodes.emplace_back(graph_[value].producer)];
  }

  ValueId operand_of_mean(ValueId value) {
    const Node& mean = take(value, "ReduceMean");
    require(
        mean.attributes.integer("keepdims") != 0 && mean.attributes.ints("axes") == Ints{graph_[value].type.rank() - 1},
        "another axis");
    return mean.input();
  }

  ValueId take_parameter(const char* op) {
    const NodeId id = graph_.sole_reader(norm_.output);
    if (id == no_node || !graph_[id].is(op) || !affine_input(graph_, graph_[id], graph_[norm_.x].type.rank() - 1))
      return no_value;
    norm_.output = graph_[norm_.nodes.emplace_back(id)].output();
    return with_constant(graph_, graph_[id]).value().constant;
  }

  const Graph& graph_;
  Norm norm_;
};

std::optional<Norm> norm_at(const Graph& graph, NodeId root) {
  const Node& node = graph[root];
  if (!node.op) return std::nullopt;
  if (!node.is("LayerNormalization") && !node.is("RMSNormalization")) {
    // Most products and quotients are turned away here, which is quicker than an exception.
    const auto is_deviation = [&](ValueId value) {
      const NodeId id = graph[value].producer;
      return id != no_node && (graph[id].is("Sqrt") || graph[id].is("Reciprocal") || graph[id].is("Div"));
    };
    return std::ranges::any_of(node.inputs, is_deviation) ? std::optional(NormReader(graph, root).read())
                                                          : std::nullopt;
  }
  const auto is_fixed = [&](ValueId value) { return graph[value].constant != nullptr; };
  if (node.attributes.integer("axis") != graph[node.input()].type.rank() - 1 ||
      !std::ranges::all_of(std::span(node.inputs).subspan(1), is_fixed))
    return std::nullopt;
  return Norm{
      {root},        node.input(), node.output(), node.attributes.real("epsilon"), node.is("LayerNormalization"),
      node.input(1), node.input(2)};
}

Affine affine_of(Builder& b, const Norm& norm) {
  const auto vector = [&](ValueId constant) {
    return constant == no_value ? no_value : per_channel_vector(b, constant, b.type(norm.x).dim(-1));
  };
  return {vector(norm.scale), vector(norm.shift)};
}

/// The fused operators need a scale, even where the formula has none.
Affine parameters_of(Builder& b, const Norm& norm) {
  const auto [scale, shift] = affine_of(b, norm);
  return {scale == no_value ? b.filled(1, norm.x, {b.type(norm.x).dim(-1).size()}) : scale, shift};
}

/// Each row as an instance with one channel. Its scale and shift go into the layers after it, if those can take them.
void match_instance_norm(const Graph& graph, NodeId root, Sites& sites) {
  const auto norm = norm_at(graph, root);
  if (!norm || !norm->is_centred) return;
  const auto next_layers = next_layers_of(graph, norm->output, graph[norm->x].type.rank() - 1, norm->shift != no_value);
  std::vector<NodeId> nodes = norm->nodes;
  if (next_layers) nodes.insert(nodes.end(), next_layers->nodes.begin(), next_layers->nodes.end());
  sites.push_back({rooted(root, nodes), [=](Builder& b) {
                     const Shape& shape = b.shape(norm->x);
                     const ValueId rows =
                         b.reshape(norm->x, {product(std::span(shape).first(shape.size() - 1)), 1, shape.back()});
                     const ValueId normal =
                         b.op("InstanceNormalization", {rows, b.filled(1, rows, {1}), b.filled(0, rows, {1})},
                              {{"epsilon", norm->epsilon}});
                     const Affine affine = affine_of(b, *norm);
                     if (next_layers) return fold_into(b, *next_layers, b.reshape(normal, shape), affine);
                     b.replace(norm->output, affine.of(b, b.reshape(normal, shape)));
                   }});
}

void match_fusion(const Graph& graph, NodeId root, Sites& sites) {
  const auto norm = norm_at(graph, root);
  if (!norm || graph[norm->x].type.dtype == DataType::f64) return;  // The operators compute in float32.
  sites.push_back({rooted(root, norm->nodes), [=](Builder& b) {
                     const auto [scale, shift] = parameters_of(b, *norm);
                     b.replace(norm->output, b.op(norm->is_centred ? "LayerNormalization" : "RMSNormalization",
                                                  {norm->x, scale, shift}, {{"epsilon", norm->epsilon}}));
                   }});
}

/// The operands of a skip normalization.
struct Residual {
  ValueId x, skip, bias = no_value;
};

/// Takes the bias off the operand that has one, and puts first the one that has the whole batch.
Residual residual_of(Builder& b, const Node& sum) {
  Residual residual{sum.input(0), sum.input(1)};
  for (ValueId* operand : {&residual.x, &residual.skip}) {
    const Node* inner = b.graph().producer(*operand, "Add");
    const auto biased = inner ? with_constant(b.graph(), *inner) : std::nullopt;
    if (!biased || b.graph()[*operand].uses.size() > 1 ||
        !is_per_channel(b.type(biased->constant), b.type(biased->data), b.type(biased->data).rank() - 1))
      continue;
    *operand = biased->data;
    residual.bias = b.add(residual.bias, per_channel_vector(b, biased->constant, b.type(*operand).dim(-1)));
  }
  const Type& all = b.type(sum.output());
  if (b.type(residual.x).rank() != all.rank() || b.type(residual.x).dim(0) != all.dim(0) ||
      b.graph()[residual.x].constant)
    std::swap(residual.x, residual.skip);
  return residual;
}

/// `sum` is what the norm reads, or that in another shape with the same last axis.
void fuse_skip_norm(Builder& b, const Norm& norm, ValueId sum) {
  const Graph& graph = b.graph();
  const auto is_read_outside = [&](ValueId value) {
    return std::ranges::any_of(graph[value].uses, [&](Use use) {
      return std::ranges::count(norm.nodes, use.node) == 0 && (value == norm.x || use.node != graph[norm.x].producer);
    });
  };
  const bool is_shared = is_read_outside(norm.x) || is_read_outside(sum);
  auto [x, skip, bias] = residual_of(b, graph[graph[sum].producer]);
  if (const Shape& shape = b.shape(sum); shape.size() > 3) {  // The operators take at most three axes.
    require(b.shape(x) == shape && b.shape(skip) == shape, "an operand is broadcast");
    const Shape rows{shape[0], product(std::span(shape).subspan(1, shape.size() - 2)), shape.back()};
    x = reshape_nominally(b, x, rows);
    skip = reshape_nominally(b, skip, rows);
  }
  const auto [scale, shift] = parameters_of(b, norm);
  std::vector<ValueId> inputs{x, skip, scale};
  if (norm.is_centred)
    inputs.push_back(shift == no_value && bias != no_value ? b.filled(0, x, sizes(b.shape(scale))) : shift);
  inputs.push_back(bias);
  const std::vector<ValueId> results = b.multi(
      norm.is_centred ? "com.microsoft.SkipLayerNormalization" : "com.microsoft.SkipSimplifiedLayerNormalization",
      inputs, {{"epsilon", norm.epsilon}}, is_shared ? 2 : 1);
  replace_nominally(b, norm.output, results[0]);
  if (is_shared) replace_nominally(b, sum, results[1]);
}

/// The sum before a normalization goes into it. Others that read the sum get it as a second result.
void match_skip_norm(const Graph& graph, NodeId root, Sites& sites) {
  const auto norm = norm_at(graph, root);
  if (!norm) return;
  std::vector<NodeId> nodes = norm->nodes;
  ValueId sum = norm->x;
  if (is_reshape(graph, graph[sum].producer)) sum = graph[nodes.emplace_back(graph[sum].producer)].input();
  if (!graph.producer(sum, "Add") || graph[sum].type.rank() == 0 ||
      graph[sum].type.dim(-1) != graph[norm->x].type.dim(-1))
    return;
  nodes.push_back(graph[sum].producer);
  sites.push_back({rooted(root, nodes), [=](Builder& b) { fuse_skip_norm(b, *norm, sum); }});
}

/// Any opset has this spelling, and a runtime joins it into a LayerNormalization if it has a shift.
void match_split_skip_norm(const Graph& graph, NodeId root, Sites& sites) {
  if (!graph[root].op || graph[graph[root].input()].type.dtype != DataType::f32) return;
  sites.push_back({{root}, [=](Builder& b) {
                     const Node norm = b.graph()[root];
                     const auto mean = [&](ValueId of) { return b.op("ReduceMean", {of}, {{"axes", Ints{-1}}}); };
                     const ValueId sum = b.op("Sum", {b.add(norm.input(), norm.input(4)), norm.input(1)});
                     const ValueId d = b.op("Sub", {sum, mean(sum)});
                     const ValueId variance =
                         b.add(mean(b.op("Pow", {d, b.filled(2, d)})), b.filled(norm.attributes.real("epsilon"), d));
                     const ValueId normal = b.op("Div", {d, b.op("Sqrt", {variance})});
                     replace_nominally(b, norm.output(), b.add(b.mul(normal, norm.input(2)), norm.input(3)));
                     if (norm.outputs.size() > 1) replace_nominally(b, norm.outputs[1], sum);
                   }});
}

ValueId sample_spelled_out(Sketch& s, ValueId x) {
  const auto mean = [&](ValueId of) { return s.op("ReduceMean", {of}, {{"axes", Ints{s.one_in(12) ? 0 : -1}}}); };
  const ValueId d = s.one_in(3) ? x : s.op("Sub", {x, mean(s.one_in(10) ? s.op("Relu", {x}) : x)});
  const ValueId square = s.one_in(2) ? s.mul(d, s.one_in(8) ? x : d) : s.op("Pow", {d, s.filled(s.pick({2, 2, 4}), d)});
  const ValueId deviation = s.op("Sqrt", {s.add(mean(square), s.filled(0.25, d))});
  ValueId y = s.one_in(2)   ? s.op("Div", {d, deviation})
              : s.one_in(2) ? s.mul(d, s.op("Reciprocal", {deviation}))
                            : s.mul(s.op("Div", {s.filled(s.pick({1, 1, 2}), d), deviation}), d);
  for (const char* op : {"Mul", "Add"}) y = s.one_in(3) ? y : sample_arithmetic(s, op, y, s.type(y).rank() - 1);
  return y;
}

void sample_norm(Sketch& s) {
  const std::int64_t width = s.between(1, 3);
  const ValueId x = sample_rows(s, width);
  const ValueId y = s.one_in(2)
                        ? sample_spelled_out(s, x)
                        : s.op("LayerNormalization", {x, s.weight({width}), s.one_in(3) ? no_value : s.weight({width})},
                               {{"epsilon", 0.5F}});
  if (s.one_in(3)) s.output(y);
  for (std::int64_t count = s.between(1, 2); count > 0; --count) sample_next_layer(s, y);
}

void sample_skip_norm(Sketch& s) {
  const Ints dims = s.between(1, 3, s.pick({2, 3, 3, 4}));
  const auto operand = [&] {
    Ints own = dims;
    if (s.one_in(4)) own[s.between(0, 1)] = 1;
    if (s.one_in(6)) own.erase(own.begin());
    const ValueId x = s.one_in(8) ? s.weight(own) : s.data(own);
    return s.one_in(2) ? x : sample_arithmetic(s, "Add", x, s.type(x).rank() - 1);
  };
  const ValueId first = operand();
  ValueId sum = s.add(first, operand());
  if (s.one_in(4)) s.output(sum);
  if (s.one_in(4)) sum = s.reshape(sum, {product(s.shape(sum)).floor_divide(dims.back()), dims.back()});
  s.output(s.one_in(2) ? sample_spelled_out(s, sum)
                       : s.op(s.pick({"LayerNormalization", "RMSNormalization"}), {sum, s.weight({dims.back()})},
                              {{"epsilon", 0.5F}}));
  if (s.one_in(2)) s.output(s.one_in(2) ? sum : s.op("Relu", {sum}));
}

void sample_split_skip_norm(Sketch& s) {
  const Ints dims = s.between(1, 3, 3);
  std::vector<ValueId> inputs{s.data(dims), s.data({s.one_in(3) ? 1 : dims[0], dims[1], dims[2]})};
  for (std::int64_t count = s.between(1, 3); count > 0; --count) inputs.push_back(s.weight({dims[2]}));
  for (const ValueId result :
       s.multi("com.microsoft.SkipLayerNormalization", inputs, {{"epsilon", 0.5F}}, s.one_in(2) ? 1 : 2))
    s.output(result);
}

}  // namespace

Rules fuse_norms_rules() {
  return {
      make_rule("fuse-norm", Phase::portable, Domain::reals, {"Div", "Mul"}, match_fusion, sample_norm,
                "Replaces a spelled-out normalization with one LayerNormalization or RMSNormalization, which passes "
                "over the data fewer times."),
      make_rule("layer-norm-as-instance-norm", Phase::tuned, Domain::reals, {"LayerNormalization", "Div", "Mul"},
                match_instance_norm, sample_norm,
                "Computes a layer normalization with InstanceNormalization, whose kernel can be the quicker one."),
      make_rule("split-skip-norm", Phase::tuned, Domain::reals, {"com.microsoft.SkipLayerNormalization"},
                match_split_skip_norm, sample_split_skip_norm,
                "Takes a SkipLayerNormalization apart into a sum and a normalization, whose kernels are several times "
                "quicker on a CPU."),
      {.name = "contrib-skip-norm",
       .roots = {"LayerNormalization", "RMSNormalization", "Div", "Mul"},
       .match = match_skip_norm,
       .sample = sample_skip_norm,
       .writes_contrib = true,
       .summary = "Joins a residual sum, its bias and the normalization after it into one operator of com.microsoft, "
                  "which saves up to two passes over the data."},
  };
}

}  // namespace equigraph

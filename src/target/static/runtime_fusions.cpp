// The second level of ONNX Runtime's optimizer. Each pattern is matched from its last node, and is as narrow as the
// runtime's own: another order or another spelling of the same formula is not fused there either.

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "ops/op.h"
#include "target/static/runtime_optimizer.h"

namespace equigraph {
namespace {

class Fusions {
 public:
  explicit Fusions(RuntimeGraph& graph) : graph_(graph) {}

  void gelu(Operation& last) {
    const auto is_curve_of = [&](ValueId sum, ValueId x) {
      return x != no_value && beside(operand(beside(sum, "Add", 1), "Erf"), "Div", std::numbers::sqrt2) == x;
    };
    if (last.type != "Mul") return;
    ValueId x = no_value;
    const auto halves_first = [&](ValueId a, ValueId b) { return is_curve_of(b, x = beside(a, "Mul", 0.5)); };
    const auto halves_last = [&](ValueId a, ValueId b) { return is_curve_of(b, x = a); };
    if (either_way(&last, halves_first) || either_way(graph_.inner(beside(&last, 0.5), "Mul"), halves_last))
      graph_.fuse(last, "com.microsoft.Gelu", {x});
  }

  void fast_gelu(Operation& last) {
    constexpr double cubic = 0.044715, slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    ValueId x = no_value;
    const auto is_sum = [&](ValueId a, ValueId b) { return a == x && beside(beside(b, "Mul", cubic), "Pow", 3) == x; };
    const auto is_square = [&](ValueId a, ValueId b) { return a == x && beside(b, "Mul", cubic) == x; };
    const auto is_product = [&](ValueId a, ValueId b) {
      return beside(a, "Mul", slope) == x && either_way(graph_.inner(beside(b, "Add", 1), "Mul"), is_square);
    };
    const auto is_gelu = [&](ValueId half, ValueId sum) {
      x = beside(half, "Mul", 0.5);
      const ValueId angle = operand(beside(sum, "Add", 1), "Tanh");
      return x != no_value && (either_way(graph_.inner(beside(angle, "Mul", slope), "Add"), is_sum) ||
                               either_way(graph_.inner(angle, "Mul"), is_product));
    };
    if (last.type == "Mul" && !graph_.is_output(last.output()) && either_way(&last, is_gelu))
      graph_.fuse(last, "com.microsoft.FastGelu", {x});
  }

  void bias_gelu(Operation& last) {
    if (!is_among(last.type, "Gelu com.microsoft.Gelu com.microsoft.FastGelu") || last.inputs.size() > 1) return;
    const auto* curve = last.node->attributes.get_if<std::string>("approximate");
    const bool is_fast = last.type == "com.microsoft.FastGelu" || (curve && *curve == "tanh");
    either_way(graph_.inner(last.input(), "Add"), [&](ValueId x, ValueId bias) {
      if (!is_row_of(bias, x)) return false;
      graph_.fuse(last, is_fast ? "com.microsoft.FastGelu" : "com.microsoft.BiasGelu", {x, bias});
      return true;
    });
  }

  void quick_gelu(Operation& last) {
    if (last.type != "Mul") return;
    either_way(&last, [&](ValueId x, ValueId gate) {
      const ValueId argument = operand(gate, "Sigmoid");
      if (argument != x && unscaled(graph_.inner(argument, "Mul")) != x) return false;
      graph_.fuse(last, "com.microsoft.QuickGelu", {x});
      return true;
    });
  }

  void swiglu(Operation& last) {
    if (last.type != "Mul" || last.is_on_cpu) return;
    either_way(&last, [&](ValueId activated, ValueId x) {
      const Operation* silu = graph_.inner(activated, "com.microsoft.QuickGelu");
      if (!silu || !graph_.have_same_axes(silu->input(), x)) return false;
      graph_.fuse(last, "com.microsoft.SwiGLU", {silu->input(), x});
      return true;
    });
  }

  void layer_norm(Operation& last) {
    if (last.type != "Add") return;
    either_way(&last, [&](ValueId scaled, ValueId bias) {
      return either_way(graph_.inner(scaled, "Mul"), [&](ValueId normal, ValueId scale) {
        const Operation* difference = graph_.inner(over_its_root_mean_square(normal, scale), "Sub", 2);
        if (!difference || graph_.type(bias).shape != graph_.type(scale).shape ||
            operand(difference->input(1), "ReduceMean") != difference->input())
          return false;
        graph_.fuse(last, "LayerNormalization", {before_cast(difference->input()), scale, bias});
        return true;
      });
    });
  }

  void simplified_layer_norm(Operation& last) {
    if (last.type != "Mul") return;
    either_way(&last, [&](ValueId normal, ValueId scale) {
      const ValueId x = over_its_root_mean_square(normal, scale);
      if (x == no_value) return false;
      graph_.fuse(last, "SimplifiedLayerNormalization", {before_cast(x), scale});
      return true;
    });
  }

  void skip_layer_norm(Operation& last) {
    const Operation* sum = last.type == "LayerNormalization" ? graph_.inner(last.input(), "Add") : nullptr;
    if (!sum || graph_.type(sum->input()).rank() != 3 || graph_.type(last.input(1)).rank() != 1 ||
        !graph_.have_same_axes(sum->input(), sum->input(1)))
      return;
    std::vector inputs{sum->input(), sum->input(1), last.input(1), last.input(2)};
    for (const std::size_t side : {0, 1}) {
      const Operation* biased = graph_.inner(inputs[side], "Add");
      if (!biased || !graph_.is_constant(biased->input(1)) || !is_row_of(biased->input(1), biased->input())) continue;
      inputs[side] = biased->input();
      inputs.push_back(biased->input(1));
      break;
    }
    graph_.fuse(last, "com.microsoft.SkipLayerNormalization", inputs);
  }

  /// A product's bias goes into a skip normalization that has none, wherever that came from.
  void bias_of_skip_norm(Operation& last) {
    constexpr std::size_t bias_slot = 4;
    if (last.type != "com.microsoft.SkipLayerNormalization") return;
    for (const std::size_t side : {0, 1}) {
      if (last.input(bias_slot) != no_value) return;
      either_way(graph_.inner(last.input(side), "Add"), [&](ValueId x, ValueId bias) {
        if (!graph_.producer(x, "MatMul") || !graph_.is_constant(bias) || !is_row_of(bias, x)) return false;
        std::vector<ValueId> inputs = last.inputs;
        inputs.resize(bias_slot + 1, no_value);
        inputs[side] = x;
        inputs[bias_slot] = bias;
        graph_.fuse(last, last.type, inputs);
        return true;
      });
    }
  }

  /// The bias has the extents of the scores, but for ones on the first axes, or on those just before the Softmax's.
  void bias_softmax(Operation& last) {
    if (last.type != "Softmax" || last.is_on_cpu) return;
    either_way(graph_.inner(last.input(), "Add"), [&](ValueId x, ValueId bias) {
      const std::vector<std::string> scores = graph_.axes(x);
      std::vector<std::string> added = graph_.axes(bias);
      const auto rank = std::ssize(scores);
      if (added.empty() || std::ssize(added) > rank || (last.integer("axis", -1) + rank) % rank != rank - 1)
        return false;
      added.insert(added.begin(), scores.size() - added.size(), "1");
      const auto is_one = [](const std::string& axis) { return axis == "1"; };
      const auto first_other = std::ranges::mismatch(added, scores).in1;
      const auto first_full = std::find_if_not(added.begin(), added.end() - 1, is_one);
      const bool is_outer = std::equal(first_full, added.end(), scores.begin() + (first_full - added.begin()));
      const bool is_inner = added.back() == scores.back() &&
                            (first_other == added.end() || std::all_of(first_other, added.end() - 1, is_one));
      if (!(is_outer || is_inner) || std::ranges::count(added, "") > 0) return false;
      graph_.fuse(last, "com.microsoft.BiasSoftmax", {x, bias});
      return true;
    });
  }

  /// Transposes of an operand's last two axes, or of its first axis to the end or next to it, and scales by a number.
  void around_product(Operation& product) {
    if (!is_product(&product) || !is_float(graph_.type(product.output()).dtype)) return;
    std::vector<ValueId> inputs = product.inputs;
    const bool has_equal_ranks = graph_.type(inputs[0]).rank() == graph_.type(inputs[1]).rank();
    for (ValueId& input : inputs) {
      const Operation* source = graph_.producer(input);
      if (!source || source->is_on_cpu != product.is_on_cpu) continue;
      if (source->type == "Transpose" && !graph_.is_output(input) &&
          is_free_for_products(source->perm, has_equal_ranks))
        input = source->input();
      else if (const ValueId x = unscaled(source); x != no_value)
        input = x;
    }
    if (inputs != product.inputs) graph_.fuse(product, "com.microsoft.FusedMatMul", inputs);
  }

  void scale_after_product(Operation& last) {
    const Operation* product = graph_.producer(unscaled(&last));
    if (!is_product(product) || !graph_.inner(product->output(), product->type) ||
        !is_float(graph_.type(last.output()).dtype))
      return;
    last.node = product->node;
    graph_.fuse(last, "com.microsoft.FusedMatMul", product->inputs);
  }

  /// Gathers of one place and Slices that together take each place along an axis once.
  void parts_as_split(Operation& first) {
    constexpr int first_opset = 13;
    if (graph_.source().opset() < first_opset) return;
    const ValueId x = first.input();
    const std::optional<Part> own = part_taken_by(first);
    if (!own || !graph_.producer(x) || graph_.producer(x, "Shape")) return;
    std::map<std::int64_t, std::pair<std::int64_t, Operation*>> parts;
    for (Operation* reader : graph_.readers(x)) {
      const std::optional<Part> part = reader->input() == x ? part_taken_by(*reader) : std::nullopt;
      if (!part || part->axis != own->axis) continue;
      if (!parts.try_emplace(part->start, part->end, reader).second) return;
    }
    std::int64_t covered = 0;
    for (const auto& [start, part] : parts) covered = start == covered ? part.first : -1;
    if (parts.size() < 2 || covered != graph_.type(x).dim(own->axis).size()) return;
    for (const auto& [start, part] : parts) {
      if (part.second != &first) graph_.hand_over(*part.second, first);
    }
    first.split_axis = own->axis;
    graph_.fuse(first, "Split", {x});
  }

  /// The CPU provider's convolutions take a sum and an activation, and its Gemm an activation.
  void into_cpu_layer(Operation& last) {
    const bool is_sum = last.type == "Add" && graph_.type(last.input()) == graph_.type(last.input(1));
    if (!is_sum && !is_among(last.type, "Relu LeakyRelu Clip Sigmoid HardSigmoid Tanh")) return;
    for (std::size_t side = 0; side < (is_sum ? 2 : 1); ++side) {
      const Operation* layer = graph_.inner(last.input(side), "Conv");
      if (!layer && !is_sum) layer = graph_.inner(last.input(), "Gemm");
      if (!layer || (is_sum && layer->inputs.size() > 3)) continue;
      std::vector<ValueId> inputs = layer->inputs;
      inputs.resize(std::max<std::size_t>(inputs.size(), 3), no_value);
      if (is_sum) inputs.push_back(last.input(1 - side));
      last.node = layer->node;
      graph_.fuse(last, is_sum ? "Conv" : "com.microsoft.Fused" + layer->type, inputs);
      return;
    }
  }

 private:
  struct Part {
    std::int64_t axis, start, end;
  };

  template <class Test>
  static bool either_way(const Operation* binary, Test test) {
    if (!binary) return false;
    const ValueId a = binary->input(), b = binary->input(1);
    return test(a, b) || test(b, a);
  }

  static bool is_product(const Operation* operation) {
    return operation && is_among(operation->type, "MatMul com.microsoft.FusedMatMul");
  }

  static bool is_free_for_products(Ints perm, bool may_move_batch) {
    const std::size_t rank = perm.size();
    if (rank < 2) return false;
    Ints batch_last = iota(std::ssize(perm));
    std::rotate(batch_last.begin(), batch_last.begin() + 1, batch_last.end() - 1);
    if (may_move_batch && rank > 2 && perm == batch_last) return true;
    std::swap(perm[rank - 2], perm[rank - 1]);
    return std::ranges::is_sorted(perm) || (may_move_batch && perm == batch_last);
  }

  /// The first operand of the inner operation that computes `value`.
  ValueId operand(ValueId value, std::string_view type) const {
    const Operation* operation = graph_.inner(value, type);
    return operation ? operation->input() : no_value;
  }

  /// The operand that stands beside this number.
  ValueId beside(const Operation* operation, double number) const {
    constexpr double tolerance = 2e-3;  // Enough for float16.
    const auto is_it = [&](ValueId x) { return std::abs(graph_.number(x).value_or(0) / number - 1) < tolerance; };
    if (!operation) return no_value;
    if (is_it(operation->input(1))) return operation->input();
    return is_among(operation->type, "Add Mul") && is_it(operation->input()) ? operation->input(1) : no_value;
  }
  ValueId beside(ValueId value, std::string_view type, double number) const {
    return beside(graph_.inner(value, type), number);
  }

  /// What an operation multiplies or divides by a number.
  ValueId unscaled(const Operation* operation) const {
    if (!operation || !is_among(operation->type, "Mul Div")) return no_value;
    const auto is_number = [&](ValueId x) { return graph_.is_constant(x) && graph_.elements(x) == 1; };
    if (is_number(operation->input(1))) return operation->input();
    return operation->type == "Mul" && is_number(operation->input()) ? operation->input(1) : no_value;
  }

  bool is_row_of(ValueId row, ValueId x) const {
    const Type &a = graph_.type(row), &b = graph_.type(x);
    return a.rank() == 1 && b.rank() > 0 && a.dim(0).is_static() && a.dim(0) == b.dim(-1);
  }

  /// `x`, if `normal` is x / sqrt(mean(x ^ 2) + epsilon), perhaps cast, over the axes that `scale` has.
  ValueId over_its_root_mean_square(ValueId normal, ValueId scale) const {
    if (const ValueId wide = operand(normal, "Cast"); wide != no_value) normal = wide;
    const Operation* quotient = graph_.inner(normal, "Div");
    const Operation* sum = quotient ? graph_.inner(operand(quotient->input(1), "Sqrt"), "Add") : nullptr;
    ValueId x = no_value;
    const auto is_mean_square = [&](ValueId mean, ValueId /*epsilon*/) {
      const Operation* reduction = graph_.inner(mean, "ReduceMean");
      const auto* axes = reduction ? reduction->node->attributes.get_if<Ints>("axes") : nullptr;
      if (!axes || axes->empty() || graph_.type(scale).rank() != std::ssize(*axes) ||
          axes->front() + std::ssize(*axes) != graph_.type(normal).rank())
        return false;
      x = beside(reduction->input(), "Pow", 2);
      if (x != quotient->input()) x = operand(x, "Cast");
      return x == quotient->input();
    };
    return either_way(sum, is_mean_square) ? x : no_value;
  }

  /// The kernels of normalizations widen their operand by themselves.
  ValueId before_cast(ValueId x) const {
    const Operation* cast = graph_.inner(x, "Cast", 2);
    return cast && is_float(graph_.type(cast->input()).dtype) ? cast->input() : x;
  }

  std::optional<Part> part_taken_by(const Operation& operation) const {
    if (!operation.node->op || !is_among(operation.type, "Gather Slice")) return std::nullopt;
    const Attributes& attributes = operation.node->attributes;
    const bool is_gather = operation.type == "Gather";
    if (is_gather ? !graph_.number(operation.input(1)) || graph_.type(operation.input(1)).rank() > 1
                  : attributes.ints("steps") != Ints{1})
      return std::nullopt;
    const std::int64_t axis = is_gather ? attributes.integer("axis") : attributes.ints("axes")[0];
    const Dim& extent = graph_.type(operation.input()).dim(axis);
    const std::vector<std::string> axes = graph_.axes(operation.input());
    if (!extent.is_static() || std::ssize(axes) <= axis || axes[axis].empty() ||
        graph_.is_shaped_at_run_time(operation.output()))
      return std::nullopt;
    std::int64_t start = is_gather ? std::llround(graph_.number(operation.input(1)).value_or(0))  //
                                   : attributes.ints("starts")[0];
    if (start < 0) start += extent.size();
    return Part{axis, start, start + (is_gather ? 1 : graph_.extents(operation.output())[axis])};
  }

  RuntimeGraph& graph_;
};

}  // namespace

void fuse_as_runtime(RuntimeGraph& graph, KnownProvider provider) {
  Fusions fusions(graph);
  const auto apply = [&](void (Fusions::*fusion)(Operation&)) {
    graph.for_each([&](Operation& operation) { (fusions.*fusion)(operation); });
  };
  if (provider == KnownProvider::cpu) apply(&Fusions::into_cpu_layer);
  for (const auto fusion : {&Fusions::gelu, &Fusions::layer_norm, &Fusions::simplified_layer_norm,
                            &Fusions::parts_as_split, &Fusions::fast_gelu, &Fusions::bias_gelu,
                            &Fusions::skip_layer_norm, &Fusions::bias_of_skip_norm, &Fusions::quick_gelu})
    apply(fusion);
  if (provider != KnownProvider::cpu) apply(&Fusions::bias_softmax);
  if (provider == KnownProvider::cuda) apply(&Fusions::swiglu);
  if (provider != KnownProvider::older_cuda) move_transposes(graph);
  // The optimizer goes round again, and so takes both a scale and the transpose before it.
  for (const auto fusion : {&Fusions::around_product, &Fusions::scale_after_product, &Fusions::around_product})
    apply(fusion);
}

}  // namespace equigraph

#include "verify/trial.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/numeric.h"
#include "ops/op.h"
#include "rewrite/rewriter.h"
#include "rewrite/text/library.h"
#include "rewrite/text/sides.h"
#include "verify/exact.h"
#include "verify/family.h"

namespace equigraph {
namespace {

using Outcome = Agreement::Outcome;

/// The outputs of a graph, in either arithmetic.
struct Result {
  Type type;
  std::vector<Exact> elements;
};

/// Whether a node's result, or a step of a derived constant, would take too long to compute.
bool is_too_large(const Graph& graph) {
  constexpr std::int64_t most_bytes = 1 << 22;
  constexpr double most_effort = 1 << 24;
  std::vector<const Constant*> pending;
  for (const Port& port : graph.outputs()) pending.push_back(graph[port.value].constant.get());
  for (const NodeId id : graph.sorted()) {
    if (graph[graph[id].output()].type.bytes() > most_bytes) return true;
    if (graph[id].op && effort_of(graph.call(id)) > most_effort) return true;
    for (const ValueId input : graph[id].inputs) pending.push_back(graph[input].constant.get());
  }
  for (std::set<const Constant*> seen{nullptr}; !pending.empty();) {
    const Constant* constant = pending.back();
    pending.pop_back();
    if (!seen.insert(constant).second) continue;
    if (constant->type.bytes() > most_bytes) return true;
    if (!constant->tensor && effort_of(constant->call) > most_effort) return true;
    for (const ConstantPtr& operand : constant->operands) pending.push_back(operand.get());
  }
  return false;
}

std::vector<Result> results_of(const Graph& graph, const Feed& feed, Arithmetic arithmetic) {
  Algebra& exact = exact_algebra();
  std::vector<Array> arrays;
  if (arithmetic == Arithmetic::native) {
    for (const Tensor& output : evaluate(graph, feed)) arrays.push_back(exact.constant(output));
  } else {
    for (const Port& port : graph.inputs()) arrays.push_back(exact.constant(feed.at(port.name)));
    arrays = evaluate(exact, graph, arrays);
  }
  std::vector<Result> results;
  for (const Array& array : arrays) results.push_back({array->type, exact_elements(array)});
  return results;
}

std::string listed(const Type& type, const std::vector<double>& values) {
  return fmt::format("{} {{{:.10g}}}", type.text(), fmt::join(values, ", "));
}

std::string listed(const Result& result) {
  std::vector<double> values(result.elements.size());
  std::ranges::transform(result.elements, values.begin(), &Exact::approximation);
  return listed(result.type, values);
}

/// The inputs, and the stored constants that nodes read.
std::set<ValueId> leaves_of(const Graph& graph) {
  std::set<ValueId> leaves;
  for (const Port& port : graph.inputs()) leaves.insert(port.value);
  for (const NodeId id : graph.sorted()) {
    for (const ValueId input : graph[id].inputs) {
      if (graph[input].producer == no_node) leaves.insert(input);
    }
  }
  return leaves;
}

std::string described(std::string_view side, const Graph& graph) {
  std::string text = fmt::format("{} side:\n  ", side);
  for (const char c : to_text(graph)) text += c == '\n' ? "\n  " : std::string(1, c);
  std::vector<std::string> names;
  for (const Port& port : graph.outputs()) names.push_back(graph[port.value].name);
  return text + fmt::format("return {}\n", fmt::join(names, ", "));
}

bool must_be_constant(const Pattern& pattern, const std::string& name) {
  return std::ranges::any_of(pattern.conditions, [&](const Condition& condition) {
    return condition.predicate && condition.predicate->needs_constant && !condition.is_negated &&
           condition.left.operands[0].text == name;
  });
}

}  // namespace

Draw::Draw(std::uint32_t seed, DataType dtype, Values values, std::vector<double> landmarks, int opset)
    : seed_(seed),
      graph_(opset),
      sketch_(graph_, seed, dtype),
      dtype_(dtype),
      values_(values),
      landmarks_(std::move(landmarks)) {}

void Draw::instantiate(const Pattern& pattern, const Scope& scope) {
  Binding binding{std::vector<std::vector<ValueId>>(pattern.terms.size()), scope};
  for (std::size_t index = 0; index < pattern.left_terms; ++index) {
    if (!pattern.terms[index].is_variable()) continue;
    const std::string& name = pattern.terms[index].name;
    const auto& type = std::get<Type>(scope.at(name));
    binding.values[index] = {must_be_constant(pattern, name)
                                 ? graph_.add_value({name, type, Constant::stored(tensor(type))})
                                 : sketch_.input(name, type)};
  }
  for (const ValueId result : build_side(sketch_, pattern, pattern.left, binding)) sketch_.output(result);
}

void Draw::sample(const Rule& rule) {
  if (!rule.is_text()) return rule.sample(sketch_);
  const Pattern& form = *rule.forms[seed_ % rule.forms.size()];
  instantiate(form, draw_scope(form, sketch_, dtype_));
}

Feed Draw::feed() {
  Feed feed;
  for (const Port& port : graph_.inputs()) feed[port.name] = tensor(graph_[port.value].type);
  return feed;
}

Tensor Draw::tensor(const Type& type) {
  std::vector<double> values(product(type.shape).size());
  std::ranges::generate(values, [&] { return element(type.dtype); });
  return Tensor::of(type.dtype, sizes(type.shape), std::move(values));
}

double Draw::element(DataType dtype) {
  const auto between = [&](std::int64_t low, std::int64_t high) {
    return static_cast<double>(sketch_.between(low, high));
  };
  if (dtype == DataType::boolean) return between(0, 1);
  if (!is_float(dtype) && dtype != dtype_) return between(-1, 1);  // Indices.
  if (!is_float(dtype)) return dtype == DataType::u8 ? between(0, 255) : between(-128, 127);
  switch (values_) {
    case Values::generic: break;
    case Values::tied: return between(-2, 2);
    case Values::rounding: return between(-(1 << 24), 1 << 24) / 3e6;
    case Values::extreme:
      if (!landmarks_.empty() && sketch_.one_in(2)) {
        const double landmark = landmarks_[sketch_.between(0, std::ssize(landmarks_) - 1)];
        return landmark * sketch_.pick({1.0, 1.0, 1.0, -1.0, 2.0, 0.5}) + sketch_.pick({0.0, 0.0, 0.0, 1.0, -1.0});
      }
      if (sketch_.one_in(2)) return std::ldexp(sketch_.pick({-1.0, 1.0}), static_cast<int>(between(-10, 14)));
  }
  return between(-63, 63) / 8;
}

std::vector<Rewritten> apply_everywhere(const Rule& rule, const Graph& graph) {
  Sites sites;
  if (rule.pattern) {
    const NodeId root = graph[graph.outputs()[0].value].producer;
    if (root != no_node) rule.match(graph, root, sites);
  } else {
    RuleIndex index;
    index.add(rule);
    for (const NodeId root : graph.sorted()) {
      for (Match& match : index.match(graph, root)) sites.push_back(std::move(match.site));
    }
  }
  std::vector<Rewritten> all;
  for (const Site& site : sites) {
    Rewritten after{graph};
    const auto noting_faults = [&](Builder& builder) {
      try {
        site.apply(builder);
      } catch (const IllFormed& fault) {
        after.fault = fault.what();
        throw;
      }
    };
    const auto outcome = Rewriter(after.graph).apply(rule.name, {site.nodes, noting_faults});
    if (rule.is_text() || outcome == Rewriter::Outcome::applied) all.push_back(std::move(after));
  }
  return all;
}

Agreement compare(const Graph& before, const Rewritten& after, const Feed& feed, Arithmetic arithmetic) {
  if (!after.fault.empty())
    return {Outcome::different, "the right side is ill-formed or has another shape: " + after.fault};
  if (is_too_large(before) || is_too_large(after.graph)) return {Outcome::undefined};
  std::vector<Result> want, got;
  try {
    want = results_of(before, feed, arithmetic);
    got = results_of(after.graph, feed, arithmetic);
  } catch (const TooClose&) {
    return {Outcome::undefined};
  } catch (const IllFormed& fault) {
    if (want.empty()) return {Outcome::undefined};
    return {Outcome::different, fmt::format("the right side has no value: {}", fault.what())};
  }
  Outcome outcome = Outcome::same;
  const auto may_be_same = [](const Exact& a, const Exact& b) {
    return a == b || ((a.is_opaque() || b.is_opaque()) && a.is_near(b));
  };
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (want[i].type != got[i].type || !std::ranges::equal(want[i].elements, got[i].elements, may_be_same)) {
      const std::string where = arithmetic == Arithmetic::exact ? "" : " in the element type's own arithmetic";
      return {Outcome::different, "the results differ" + where,
              fmt::format("left result:  {}\nright result: {}\n", listed(want[i]), listed(got[i]))};
    }
    if (want[i].elements != got[i].elements) outcome = Outcome::opaque;
  }
  return {outcome};
}

std::pair<std::int64_t, std::size_t> size_of(const Graph& graph) {
  std::pair<std::int64_t, std::size_t> size{0, graph.node_count()};
  for (const ValueId leaf : leaves_of(graph)) {
    size.first += product(graph[leaf].type.shape).size();
    size.second += graph[leaf].type.shape.size();
  }
  return size;
}

std::string describe_difference(const Graph& before, const Rewritten& after, Feed feed, Arithmetic arithmetic) {
  constexpr std::int64_t most_to_shrink = 256;
  for (auto& [name, tensor] : feed) {
    for (std::int64_t i = 0; i < std::min(tensor.count(), most_to_shrink); ++i) {
      const Tensor kept = tensor;
      std::vector<double> values = kept.values<double>();
      const auto fails_with = [&](double plain) {
        values[i] = plain;
        tensor = Tensor::of(kept.dtype(), kept.dims(), values);
        return compare(before, after, feed, arithmetic).outcome == Outcome::different;
      };
      if (!std::ranges::any_of(std::array{0.0, 1.0, -1.0, 2.0, std::round(values[i])}, fails_with)) tensor = kept;
    }
  }
  const Agreement found = compare(before, after, feed, arithmetic);
  std::string text = found.cause + "\n";
  for (const ValueId leaf : leaves_of(before)) {
    const Value& value = before[leaf];
    const Tensor tensor = value.constant ? evaluate(*value.constant) : feed.at(value.name);
    text += fmt::format("{} = {}\n", value.name, listed(value.type, tensor.values<double>()));
  }
  text += described("left", before) + (after.fault.empty() ? described("right", after.graph) : "") + found.results;
  text.pop_back();
  return text;
}

}  // namespace equigraph

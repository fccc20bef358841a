// The verifier is tested on shipped rules with one thing changed. Some mutants are true, so each that it lets through
// goes to a second judge, which shares neither its arithmetic nor its choice of shapes.

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <tbb/parallel_for.h>

#include <cmath>

#include "ops/numeric.h"
#include "rewrite/text/text_rule.h"
#include "verify/family.h"
#include "verify/trial.h"
#include "verify/verify.h"

namespace equigraph::testing {
namespace {

Expression next_axis(const Expression& axis) {
  return {.kind = Expression::Kind::function, .text = "-", .operands = {axis, {.integer = 1}}};
}

void add_text_mutants(const Rule& rule, const Pattern& original, Rules& mutants) {
  const auto add = [&](const std::string& what, const std::function<void(Pattern&)>& change) {
    Pattern pattern = original;
    change(pattern);
    pattern.root.reset();
    mutants.push_back(with_pattern({rule.name + ", " + what}, std::move(pattern)));
  };
  for (std::size_t i = 0; i < original.conditions.size(); ++i) {
    if (original.conditions[i].is_predicate()) continue;  // The family is drawn to meet these.
    add(fmt::format("condition {} dropped", i), [&](Pattern& p) { p.conditions.erase(p.conditions.begin() + i); });
  }
  if (original.source.find("group=1") != std::string::npos) {
    add("any group", [](Pattern& p) {
      for (Term& term : p.terms) std::erase_if(term.attributes, [](const auto& each) { return each.first == "group"; });
    });
  }
  for (std::size_t i = original.left_terms; i < original.terms.size(); ++i) {
    const Term& term = original.terms[i];
    if (term.operands.size() > 1 && !term.commutes()) {
      add(fmt::format("operands of term {} swapped", i),
          [&](Pattern& p) { std::swap(p.terms[i].operands.back(), p.terms[i].operands.end()[-2]); });
    }
    if (!term.attribute("axis")) continue;
    add(fmt::format("axis of term {} moved", i), [&](Pattern& p) {
      for (auto& [name, value] : p.terms[i].attributes) value = name == "axis" ? next_axis(value) : value;
    });
  }
  add("result negated", [](Pattern& p) {
    const bool is_boolean = p.terms[p.left[0].term].is("Not") || p.terms[p.left[0].term].is("And");
    p.terms.push_back({.op = find_op(is_boolean ? "Not" : "Neg"), .operands = {p.right[0]}});
    p.right[0] = {p.terms.size() - 1};
  });
}

/// Changes a node that a rule has added, and says whether that kind of change applies to it.
using NodeChange = bool (*)(Builder&, Node&);

const std::map<std::string, NodeChange> node_changes{
    {"operands swapped",
     [](Builder&, Node& node) {
       if (node.inputs.size() < 2 || node.is("Add") || node.is("Mul")) return false;
       return std::swap(node.inputs[0], node.inputs[1]), true;
     }},
    {"axis moved",
     [](Builder&, Node& node) {
       if (!node.attributes.contains("axis")) return false;
       return node.attributes["axis"] = node.attributes.integer("axis") - 1, true;
     }},
    {"weight reversed", [](Builder& b, Node& node) {
       ValueId& last = node.inputs.back();
       if (!b.graph()[last].constant || b.type(last).rank() == 0) return false;
       last = b.op("Slice", {last}, {{"starts", Ints{-1}}, {"ends", Ints{INT64_MIN}}, {"steps", Ints{-1}}});
       return true;
     }}};

/// A C++ rule cannot be edited, so what it builds is. A site where the change does not fit declines.
Rule native_mutant(const Rule& rule, const std::string& what,
                   const std::function<void(Graph&, const Graph::Changes&)>& change) {
  Rule mutant = rule;
  mutant.name += ", " + what;
  mutant.match = [=](const Graph& graph, NodeId root, Sites& sites) {
    rule.match(graph, root, sites);
    for (Site& site : sites) {
      site.apply = [=, apply = site.apply](Builder& b) {
        auto& edited = const_cast<Graph&>(b.graph());
        const auto start = edited.checkpoint();
        apply(b);
        change(edited, edited.changes_since(start));
      };
    }
  };
  return mutant;
}

void add_native_mutants(const Rule& rule, Rules& mutants) {
  mutants.push_back(native_mutant(rule, "result negated", [](Graph& graph, const Graph::Changes& changes) {
    require(!changes.replaced.empty(), "nothing is replaced");
    Builder b(graph);
    const ValueId result = changes.replaced[0].second;
    b.replace(result, b.op(b.type(result).dtype == DataType::boolean ? "Not" : "Neg", {result}));
  }));
  for (const auto& [what, change] : node_changes) {
    mutants.push_back(native_mutant(rule, what, [change](Graph& graph, const Graph::Changes& changes) {
      for (const NodeId id : changes.added) {
        Builder b(graph);
        Node node = graph[id];
        if (!node.op || !change(b, node)) continue;
        const std::vector<ValueId> results = b.multi(node.op->name, node.inputs, node.attributes);
        for (std::size_t i = 0; i < results.size(); ++i) b.replace(node.outputs[i], results[i]);
        return;
      }
      throw IllFormed("no node takes this change");
    }));
  }
}

/// Changes extents and ranks at random, with no idea of what fits.
void disturb(Scope& scope, Sketch& dice) {
  for (auto& [name, value] : scope) {
    auto* type = std::get_if<Type>(&value);
    if (!type || !dice.one_in(3)) continue;
    Shape& shape = type->shape;
    if (shape.empty() || dice.one_in(6)) shape.insert(shape.begin(), 1);
    shape[dice.between(0, std::ssize(shape) - 1)] = dice.between(1, 3);
    if (dice.one_in(6)) shape.erase(shape.begin());
  }
}

bool fails_in_floating_point(const Rule& rule) {
  const auto are_close = [](const Tensor& a, const Tensor& b) {
    return a.type() == b.type() && std::ranges::equal(a.values<double>(), b.values<double>(), [](double x, double y) {
             return !(std::abs(x - y) > 1e-2 * (1 + std::abs(x)));
           });
  };
  for (std::uint32_t seed = 1U << 30; seed < (1U << 30) + 600; ++seed) {
    Draw draw(seed, DataType::f32, Draw::Values::generic);
    try {
      if (rule.pattern) {
        Scope scope = draw_scope(*rule.pattern, draw.sketch(), DataType::f32);
        disturb(scope, draw.sketch());
        draw.instantiate(*rule.pattern, scope);
      } else {
        rule.sample(draw.sketch());
      }
      const Feed feed = draw.feed();
      for (const Rewritten& after : apply_everywhere(rule, draw.graph())) {
        if (!after.fault.empty() ||
            !std::ranges::equal(evaluate(draw.graph(), feed), evaluate(after.graph, feed), are_close))
          return true;
      }
    } catch (const IllFormed&) {
      continue;
    }
  }
  return false;
}

void expect_false_mutants_refuted(std::size_t stride) {
  Rules all, mutants;
  for (const Rule& rule : builtin_rules()) {
    constexpr std::size_t most_forms = 8;
    if (!rule.is_text()) add_native_mutants(rule, all);
    for (std::size_t i = 0; i < rule.forms.size(); i += 1 + rule.forms.size() / most_forms)
      add_text_mutants(rule, *rule.forms[i], all);
  }
  for (std::size_t i = 0; i < all.size(); i += stride) mutants.push_back(all[i]);
  const std::vector<Verification> results = verify(mutants);
  tbb::parallel_for(std::size_t{0}, mutants.size(), [&](std::size_t i) {
    if (results[i].verdict == Verdict::refuted) return;
    EXPECT_FALSE(mutants[i].name.ends_with("result negated"))
        << mutants[i].name << " is " << name_of(results[i].verdict);
    EXPECT_FALSE(fails_in_floating_point(mutants[i]))
        << mutants[i].name << " is false, but " << name_of(results[i].verdict);
  });
  std::map<Verdict, std::size_t> counts;
  for (const Verification& result : results) ++counts[result.verdict];
  for (const auto& [verdict, count] : counts)
    fmt::print("{} of {} mutants are {}\n", count, mutants.size(), name_of(verdict));
  EXPECT_GT(counts[Verdict::refuted], mutants.size() / 2);
}

TEST(Mutants, ASampleOfTheFalseOnesIsRefuted) { expect_false_mutants_refuted(41); }

// It takes minutes, so test_rules.py runs it among the slow tests.
TEST(Mutants, DISABLED_EveryFalseOneIsRefuted) { expect_false_mutants_refuted(1); }

}  // namespace
}  // namespace equigraph::testing

#include "rewrite/text/text_rule.h"

#include <algorithm>
#include <mutex>

#include "rewrite/text/choices.h"
#include "rewrite/text/forms.h"
#include "rewrite/text/match.h"

namespace equigraph {
namespace {

using Form = std::shared_ptr<const Pattern>;

/// Finds the sites of a rule that has several forms.
class FormMatcher {
 public:
  FormMatcher(RuleText text, bool has_marked_root) : text_(std::move(text)), has_marked_root_(has_marked_root) {}

  /// Each variant has at most one site. The largest pattern comes first, and then the first clause.
  void match(const Graph& graph, NodeId root, Sites& sites) {
    constexpr std::size_t farthest = 4;
    std::vector results{root};
    const auto has_result = [&](NodeId id) {
      return id != no_node && !graph[id].outputs.empty() && graph[id].output() != no_value;
    };
    if (!has_result(root)) return;
    while (has_marked_root_ && results.size() <= farthest && has_result(graph.sole_reader(graph[results[0]].output())))
      results.insert(results.begin(), graph.sole_reader(graph[results[0]].output()));
    for (std::size_t variant = 0; variant < std::max<std::size_t>(text_.variants.values.size(), 1); ++variant) {
      if (auto site = first_site(graph, root, results, variant)) sites.push_back(std::move(*site));
    }
  }

 private:
  std::optional<Site> first_site(const Graph& graph, NodeId root, const std::vector<NodeId>& results,
                                 std::size_t variant) {
    for (const NodeId result : results) {
      for (std::size_t clause = 0; clause < text_.clauses.size(); ++clause) {
        for (Choices choices : choices_at(graph, text_, clause, result, root)) {
          choices[variant_choice] = variant;
          const Form pattern = form(choices);
          auto site = pattern ? site_of(graph, pattern, result) : std::nullopt;
          if (site && site->nodes[0] == root) return site;
        }
      }
    }
    return std::nullopt;
  }

  /// Null if the choices make no pattern.
  Form form(const Choices& choices) try {
    constexpr std::size_t most_kept_terms = 64;  // Long repetitions come in too many lengths to keep.
    const std::scoped_lock lock(mutex_);
    if (const auto found = kept_.find(choices); found != kept_.end()) return found->second;
    auto made = std::make_shared<const Pattern>(form_of(text_, choices));
    if (made->terms.size() <= most_kept_terms) kept_.emplace(choices, made);
    return made;
  } catch (const BadForm&) {
    return nullptr;
  }

  RuleText text_;
  bool has_marked_root_;
  std::mutex mutex_;
  std::map<Choices, Form> kept_;
};

/// `rule`, with what its forms tell about it.
Rule described(Rule rule, std::vector<Form> forms) {
  std::set<std::string> roots;
  for (const Form& form : forms) {
    const Term& root = form->terms[form->root.value_or(form->left[0].term)];
    for (const Op& op : all_ops()) {
      if (root.by_shape ? op.kind == OpKind::reshape : &op == root.op) roots.emplace(op.name);
    }
    const auto left = std::span(form->terms).first(form->left_terms);
    rule.writes_contrib |= std::ranges::any_of(form->terms, [&](const Term& term) {
      return term.op && !term.op->domain().empty() && std::ranges::count(left, term.op, &Term::op) == 0;
    });
  }
  rule.roots.assign(roots.begin(), roots.end());
  rule.forms = std::move(forms);
  return rule;
}

}  // namespace

Rule with_pattern(Rule rule, Pattern pattern) {
  const Form form = std::make_shared<const Pattern>(std::move(pattern));
  rule.pattern = form;
  rule.match = [form](const Graph& graph, NodeId root, Sites& sites) {
    if (auto site = site_of(graph, form, root)) sites.push_back(std::move(*site));
  };
  return described(std::move(rule), {form});
}

Rule with_text(Rule rule, RuleText text) {
  std::vector<Form> forms = verified_forms(text);
  const Pattern& first = *forms[0];
  const bool has_marked_root = std::ranges::any_of(forms, [](const Form& form) { return form->root.has_value(); });
  if (forms.size() == 1 && !has_marked_root && first.repeats == 0 && std::ranges::none_of(first.terms, &Term::by_shape))
    return with_pattern(std::move(rule), first);
  rule.match = [matcher = std::make_shared<FormMatcher>(std::move(text), has_marked_root)](
                   const Graph& graph, NodeId root, Sites& sites) { matcher->match(graph, root, sites); };
  return described(std::move(rule), std::move(forms));
}

}  // namespace equigraph

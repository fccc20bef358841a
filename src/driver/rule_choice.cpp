#include "driver/rule_choice.h"

#include <fnmatch.h>
#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <set>

#include "driver/workbench.h"
#include "precision/form.h"
#include "rewrite/text/load.h"
#include "support/fail.h"
#include "target/static/launch_count.h"
#include "verify/verify.h"

namespace equigraph {
namespace {

bool is_generated(const Rule& rule) { return rule.name.starts_with("gen-"); }

}  // namespace

Rules choose_rules(const OptimizeOptions& options) {
  Rules rules = builtin_rules();
  if (!options.allow_contrib) std::erase_if(rules, std::mem_fn(&Rule::writes_contrib));
  // The generated rules have won on no target, and pricing their sites takes time from those that do. A plan searches
  // nothing, and may name them.
  bool keeps_generated = !options.plan.empty();
  std::set<std::string> own_names;
  for (const fs::path& file : options.rules) {
    if (file == "generated" && !fs::is_regular_file(file)) {
      keeps_generated = true;
      continue;
    }
    Rules own = load_rules(file);
    const std::vector<Verification> results = verify(own);
    for (std::size_t i = 0; i < own.size(); ++i) {
      const std::string name = own[i].name;
      if (!results[i].holds())
        fail<InputError>("the rule {} in '{}' is {}: {}", name, file.string(), name_of(results[i].verdict),
                         results[i].detail);
      // A file that `rules generate` wrote repeats the names of the generated rules that ship.
      if (own_names.insert(name).second && is_generated(own[i]))
        std::erase_if(rules, [&](const Rule& rule) { return rule.name == name; });
      if (std::ranges::count(rules, name, &Rule::name) > 0)
        fail<InputError>("the name of the rule {} in '{}' is taken; choose another", name, file.string());
      if (own[i].writes_contrib && !options.allow_contrib)
        fail<InputError>("the rule {} in '{}' writes an operator of com.microsoft; add --allow-contrib", name,
                         file.string());
      if (!results[i].caveat.empty()) tell(options, fmt::format("warning: {}: {}", name, results[i].caveat));
      rules.push_back(std::move(own[i]));
    }
  }
  for (const std::string& glob : options.skip_rules) {
    const auto matches = [&](const Rule& rule) { return fnmatch(glob.c_str(), rule.name.c_str(), 0) == 0; };
    const auto names_form = [&](const Form& form) { return fnmatch(glob.c_str(), form.rule.c_str(), 0) == 0; };
    if (std::erase_if(rules, matches) == 0 && std::ranges::none_of(all_forms(), names_form))
      tell(options, fmt::format("warning: no rule matches '{}'; see 'equigraph rules list'", glob));
  }
  if (!keeps_generated)
    std::erase_if(rules, [&](const Rule& rule) { return is_generated(rule) && !own_names.contains(rule.name); });
  return rules;
}

// A cleaned model shows more of its shapes, above all once a quantizer has annotated them. The runtime then makes a
// fusion that loses on a CPU. It is prevented only where the original does not get it either, since a GPU gains by it.
Rules rules_for(Rules rules, const Graph& graph, const fs::path& file, const Target& target,
                const OptimizeOptions& options) {
  const auto is_fused = [&] {
    const ShapeKnowledge shapes = ShapeKnowledge::of(graph, file);
    return count_launches(graph, {.shapes = &shapes}).by_operator.contains("com.microsoft.SkipLayerNormalization");
  };
  if (!options.portable || target.identity().name != "cpu" || is_fused())
    std::erase_if(rules, [](const Rule& rule) { return rule.name == "fence-residual"; });
  return rules;
}

void add_verdicts(std::vector<Rewrite>& rewrites, const Rules& rules) {
  tbb::parallel_for_each(rewrites, [&](Rewrite& rewrite) {
    const auto rule = std::ranges::find(rules, rewrite.rule, &Rule::name);
    if (rule != rules.end()) rewrite.verdict = name_of(verify(*rule).verdict);
  });
}

}  // namespace equigraph

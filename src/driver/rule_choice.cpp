#include "driver/rule_choice.h"

#include <fnmatch.h>

#include "driver/workbench.h"
#include "support/fail.h"

namespace equigraph {

Rules choose_rules(const OptimizeOptions& options) {
  Rules rules = builtin_rules();
  for (const std::string& glob : options.skip_rules) {
    const auto matches = [&](const Rule& rule) { return fnmatch(glob.c_str(), rule.name.c_str(), 0) == 0; };
    if (std::erase_if(rules, matches) == 0)
      tell(options, fmt::format("warning: no rule matches '{}'; see 'equigraph rules list'", glob));
  }
  return rules;
}

void add_verdicts(std::vector<Rewrite>&, const Rules&) {}

}  // namespace equigraph

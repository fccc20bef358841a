#include "plan/migration.h"

#include <array>
#include <nlohmann/json.hpp>

namespace equigraph {
namespace {

struct Renaming {
  std::string_view from, to;
};

/// Rules that a more general one has replaced.
constexpr auto renamed_rules = std::to_array<Renaming>({
    {"relu-after-concat", "activation-after-concat"},
    {"relu-before-split", "activation-before-split"},
});

/// The ends of variants' names. A rule once offered two regions, and now offers one.
constexpr auto renamed_variants = std::to_array<Renaming>({{", farthest", ""}, {"farthest", ""}});

}  // namespace

void migrate_plan(nlohmann::ordered_json& plan, const Graph& original) {
  if (plan.at("format_version").get<std::int64_t>() != 1) return;
  plan["format_version"] = 2;
  const Anchors anchors(original);
  for (auto& step : plan.at("steps")) {
    std::string rule = step.at("rule"), variant = step.at("variant");
    for (const auto& [from, to] : renamed_rules) {
      if (rule == from) rule = to;
    }
    for (const auto& [from, to] : renamed_variants) {
      if (variant.ends_with(from)) variant.replace(variant.size() - from.size(), from.size(), to);
    }
    // It named the first result of the site's root in the cleaned graph.
    const Anchor anchor = anchors.of(step.at("at"));
    step.update({{"rule", rule}, {"variant", variant}, {"anchor", anchor.tensor}, {"made", anchor.made}});
  }
}

}  // namespace equigraph

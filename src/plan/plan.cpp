#include "plan/plan.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "plan/migration.h"
#include "support/fail.h"

namespace equigraph {

namespace {

BodyPath scope_of(const nlohmann::ordered_json& step) {
  BodyPath scope;
  for (const auto& body : step.value("scope", nlohmann::ordered_json::array()))
    scope.push_back({body.at("at"), body.at("attribute")});
  return scope;
}

Anchor anchor_of(const nlohmann::ordered_json& step) { return {step.at("anchor"), step.value("made", "")}; }

}  // namespace

std::string plan_text(const std::vector<Move>& moves, const Replayer& replay, const std::vector<Lowering>& lowerings) {
  using Json = nlohmann::ordered_json;
  const Anchors anchors(replay.original().graph);
  const auto entry = [&](const std::string& rule, const std::string& variant, const std::string& at,
                         const BodyPath& scope) {
    const Anchor anchor = anchors.of(at);
    Json step{{"rule", rule}, {"variant", variant}, {"anchor", anchor.tensor}};
    if (!anchor.made.empty()) step["made"] = anchor.made;
    for (const BodyName& body : scope) step["scope"].push_back({{"at", body.at}, {"attribute", body.attribute}});
    return step;
  };
  Json steps = Json::array();
  for (const Move& move : moves) {
    for (const Step& step : move.steps) steps.push_back(entry(step.rule->name, step.variant, step.at, move.scope));
  }
  Json json{{"format_version", plan_format_version}, {"steps", steps}};
  if (!replay.left_out().empty()) json["without"] = replay.left_out();
  for (const Lowering& each : lowerings)
    json["precision"].push_back(entry(each.form->rule, each.form->variant, each.layer.name, each.layer.scope));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Plan read_plan(const fs::path& file, const Rules& rules, const Graph& original) try {
  using Json = nlohmann::ordered_json;
  Json json = Json::parse(map_file(file).view);
  migrate_plan(json, original);
  if (const auto version = json.at("format_version").get<std::int64_t>(); version != plan_format_version) {
    fail<InputError>("the plan '{}' has format version {}, and this release reads up to {}; upgrade", file.string(),
                     version, plan_format_version);
  }
  Plan plan{{}, json.value("without", std::set<std::string>{})};
  for (const Json& step : json.at("steps")) {
    const std::string name = step.at("rule");
    const auto rule = std::ranges::find(rules, name, &Rule::name);
    if (rule == rules.end())
      fail<InputError>("the plan '{}' uses the rule '{}', which is not loaded; add it with --rules", file.string(),
                       name);
    plan.hints.push_back({&*rule, step.value("variant", ""), anchor_of(step), scope_of(step)});
  }
  for (const Json& step : json.value("precision", Json::array()))
    plan.lowerings.push_back({step.at("rule"), step.value("variant", ""), anchor_of(step).name(), scope_of(step)});
  return plan;
} catch (const nlohmann::json::exception& error) {
  fail<InputError>("'{}' is not a plan that --save-plan wrote: {}", file.string(), error.what());
}

}  // namespace equigraph

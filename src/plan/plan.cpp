#include "plan/plan.h"

#include <nlohmann/json.hpp>

#include "support/fail.h"

namespace equigraph {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

}  // namespace

std::string plan_text(const SavedPlan& plan) {
  Json steps = Json::array();
  for (const Move& move : plan.moves) {
    for (const Step& step : move.steps) {
      steps.push_back({{"rule", step.rule->name}, {"at", step.at}, {"variant", step.variant}});
      for (const BodyName& body : move.scope)
        steps.back()["scope"].push_back({{"at", body.at}, {"attribute", body.attribute}});
    }
  }
  Json json{{"format_version", format_version}, {"steps", steps}};
  if (!plan.left_out.empty()) json["without"] = plan.left_out;
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

SavedPlan read_plan(const fs::path& file, const Rules& rules) try {
  const Json plan = Json::parse(map_file(file).view);
  if (const auto version = plan.at("format_version").get<std::int64_t>(); version != format_version) {
    fail<InputError>("the plan '{}' has format version {}, and this release reads {}; upgrade", file.string(), version,
                     format_version);
  }
  std::vector<Move> moves;
  for (const Json& step : plan.at("steps")) {
    const std::string name = step.at("rule");
    const auto rule = std::ranges::find(rules, name, &Rule::name);
    if (rule == rules.end())
      fail<InputError>("the plan '{}' uses the rule '{}', which is not loaded; add it with --rules", file.string(),
                       name);
    moves.push_back({{{&*rule, step.at("at"), step.at("variant"), true}}});
    for (const Json& body : step.value("scope", Json::array()))
      moves.back().scope.push_back({body.at("at"), body.at("attribute")});
  }
  return {std::move(moves), plan.value("without", std::set<std::string>{})};
} catch (const Json::exception& error) {
  fail<InputError>("'{}' is not a plan that --save-plan wrote: {}", file.string(), error.what());
}

void require_fit(const std::vector<Move>& plan, const Replayer& replay) {
  const auto same = [](const Move& a, const Move& b) { return a.steps == b.steps && a.scope == b.scope; };
  const std::vector<Move> fitted = replay(plan).moves;
  const auto misfit = std::ranges::mismatch(plan, fitted, same).in1;
  if (misfit == plan.end()) return;
  fail<InputError>(
      "the plan does not fit this model: its rewrite number {}, {} at '{}', does not apply; search again without "
      "--plan",
      misfit - plan.begin() + 1, misfit->steps[0].rule->name, misfit->steps[0].at);
}

}  // namespace equigraph

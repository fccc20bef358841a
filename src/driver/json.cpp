// The JSON reports. A key, once released, keeps its name and meaning.

#include <nlohmann/json.hpp>

#include "equigraph/bench.h"
#include "equigraph/report.h"

namespace equigraph {
namespace {

using Json = nlohmann::ordered_json;

constexpr int format_version = 1;

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

Json or_null(const std::optional<Interval>& ratio) {
  return ratio ? Json{{"median", ratio->median}, {"low", ratio->low}, {"high", ratio->high}} : Json();
}

Json describe(const WorkloadReport& workload) {
  return {{"name", workload.name},
          {"shapes", workload.shapes},
          {"speedup", or_null(workload.speedup)},
          {"max_error", or_null(workload.max_error)},
          {"original_ms", or_null(workload.original_ms)},
          {"optimized_ms", or_null(workload.optimized_ms)}};
}

Json heading(const Platform& platform, const std::optional<Interval>& speedup) {
  return {{"format_version", format_version}, {"target", platform.target},     {"device", platform.device},
          {"libraries", platform.libraries},  {"settings", platform.settings}, {"executor", platform.executor},
          {"speedup", or_null(speedup)}};
}

Json describe(const ModelSummary& model) {
  Json kernels = Json::array();
  for (const KernelTime& kernel : model.kernels)
    kernels.push_back({{"operator", kernel.op_type}, {"node", kernel.node}, {"ms", kernel.ms}});
  return {{"file", model.file},
          {"bytes", model.bytes},
          {"latency_ms", or_null(model.latency_ms)},
          {"operators", model.operators},
          {"nodes_on_cpu", model.nodes_on_cpu ? Json(*model.nodes_on_cpu) : Json()},
          {"launches", model.launches ? Json(*model.launches) : Json()},
          {"transfers", model.transfers ? Json(*model.transfers) : Json()},
          {"kernels", kernels}};
}

Json describe(const PrecisionReport& precision) {
  Json json{{"budget", precision.budget}, {"error", precision.error}, {"candidates", precision.candidates}};
  json["inputs"] = json["layers"] = json["trade"] = Json::array();
  for (const auto& [name, error, is_held_back] : precision.inputs)
    json["inputs"].push_back({{"name", name}, {"error", error}, {"held_back", is_held_back}});
  for (const LoweredLayer& layer : precision.layers)
    json["layers"].push_back({{"node", layer.node.substr(layer.node.rfind('\0') + 1)},
                              {"form", layer.form},
                              {"precision", layer.precision}});
  for (const auto& [error, speedup] : precision.trade)
    json["trade"].push_back({{"error", error}, {"speedup", speedup}});
  return json;
}

Json describe(const Report& report) {
  Json json = heading(report.platform, report.speedup);
  json["max_error"] = or_null(report.max_error);
  json["workloads"] = json["remaining"] = json["rewrites"] = json["rejected"] = Json::array();
  for (const WorkloadReport& workload : report.workloads) json["workloads"].push_back(describe(workload));
  for (const Rewrite& rewrite : report.rewrites) {
    json["rewrites"].push_back({{"rule", rewrite.rule},
                                {"sites", rewrite.sites.size()},
                                {"saved_ms", or_null(rewrite.saved_ms)},
                                {"summary", rewrite.summary},
                                {"layers", rewrite.layers}});
  }
  for (const Rejection& rejection : report.rejected) {
    json["rejected"].push_back({{"rule", rejection.rule}, {"reason", rejection.reason}, {"sites", rejection.sites}});
  }
  for (const RemainingTime& each : report.remaining)
    json["remaining"].push_back({{"operator", each.op_type}, {"ms", each.ms}, {"cause", each.cause}});
  const std::optional<Suggestion>& suggestion = report.suggestion;
  json["suggestion"] =
      suggestion
          ? Json{{"flag", suggestion->flag}, {"speedup", or_null(suggestion->speedup)}, {"reason", suggestion->reason}}
          : Json();
  json["precision"] = report.precision ? describe(*report.precision) : Json();
  json["unmet"] = report.unmet.empty() ? Json() : Json(report.unmet);
  json["search"] = {
      {"stop_reason", report.stop_reason}, {"moves_priced", report.moves_priced}, {"seconds", report.search_seconds}};
  json["seconds"] = report.total_seconds;
  json["warnings"] = report.warnings;
  json["notes"] = report.notes;
  json["can_be_captured"] = report.can_be_captured ? Json(*report.can_be_captured) : Json();
  json["original"] = describe(report.original);
  json["optimized"] = describe(report.optimized);
  return json;
}

std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

std::string to_json(const Report& report) { return text_of(describe(report)); }

std::string to_json(const FolderReport& report) {
  Json models = Json::array();
  for (const auto& [name, own, failure] : report.models)
    models.push_back({{"name", name},
                      {"failure", failure.empty() ? Json() : Json(failure)},
                      {"report", own ? describe(*own) : Json()}});
  return text_of({{"format_version", format_version},
                  {"input", report.input},
                  {"output", report.output},
                  {"models", models},
                  {"other_files", report.other_files},
                  {"seconds", report.total_seconds},
                  {"warnings", report.warnings}});
}

std::string to_json(const BenchReport& report) {
  Json json = heading(report.platform, report.speedup);
  for (const ModelSummary& model : report.models) json["models"].push_back(describe(model));
  return text_of(json);
}

}  // namespace equigraph

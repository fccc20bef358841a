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

std::string text_of(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace

std::string to_json(const Report& report) {
  Json json = heading(report.platform, report.speedup);
  json["max_error"] = or_null(report.max_error);
  json["workloads"] = json["rewrites"] = json["rejected"] = Json::array();
  for (const WorkloadReport& workload : report.workloads) json["workloads"].push_back(describe(workload));
  for (const Rewrite& rewrite : report.rewrites) {
    json["rewrites"].push_back(
        {{"rule", rewrite.rule}, {"sites", rewrite.sites.size()}, {"saved_ms", or_null(rewrite.saved_ms)}});
  }
  for (const Rejection& rejection : report.rejected) {
    json["rejected"].push_back({{"rule", rejection.rule}, {"reason", rejection.reason}, {"sites", rejection.sites}});
  }
  json["search"] = {
      {"stop_reason", report.stop_reason}, {"moves_priced", report.moves_priced}, {"seconds", report.search_seconds}};
  json["seconds"] = report.total_seconds;
  json["warnings"] = report.warnings;
  json["notes"] = report.notes;
  json["can_be_captured"] = report.can_be_captured ? Json(*report.can_be_captured) : Json();
  json["original"] = describe(report.original);
  json["optimized"] = describe(report.optimized);
  return text_of(json);
}

std::string to_json(const BenchReport& report) {
  Json json = heading(report.platform, report.speedup);
  for (const ModelSummary& model : report.models) json["models"].push_back(describe(model));
  return text_of(json);
}

}  // namespace equigraph

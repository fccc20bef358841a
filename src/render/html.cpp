// The `.html` writer: the view as JSON, inside the page of assets/. The page builds everything else from that.

#include <nlohmann/json.hpp>

#include "render/labels.h"
#include "render/writers.h"
#include "support/embedded.h"

namespace equigraph::view {
namespace {

using Json = nlohmann::json;

Json or_null(const std::optional<double>& number) { return number ? Json(*number) : Json(); }

Json or_null(const std::optional<Interval>& ratio) {
  return ratio ? Json{{"median", ratio->median}, {"low", ratio->low}, {"high", ratio->high}} : Json();
}

/// Fields that have their default are left out, which halves the file.
Json node_json(const Side& side, const ViewNode& node) {
  Json json{{"op", printable(node.op_type)}, {"name", printable(node.name)}, {"row", node.row}};
  json["in"] = node.inputs;
  json["out"] = node.outputs;
  if (!node.node) json["port"] = true;
  if (node.node && !node.node->domain.empty()) json["domain"] = printable(node.node->domain);
  if (const auto labels = attribute_labels(node); !labels.empty()) {
    for (const auto& [name, value] : labels) json["attributes"].push_back(Json::array({name, value}));
  }
  if (const std::string detail = detail_label(side, node); !detail.empty()) json["detail"] = detail;
  if (node.partner != none) json["partner"] = node.partner;
  if (node.change != Change::same) json["change"] = name_of(node.change);
  for (const KernelTime& kernel : node.kernels)
    json["kernels"].push_back(Json::array({printable(kernel.op_type), kernel.ms}));
  if (!node.highlight.empty())
    json["highlight"] = node.highlight.contains("fillcolor") ? printable(node.highlight.at("fillcolor")) : "gold";
  return json;
}

Json side_json(const Side& side) {
  Json nodes = Json::array(), tensors = Json::array();
  for (const ViewNode& node : side.nodes) nodes.push_back(node_json(side, node));
  for (const ViewTensor& tensor : side.tensors) {
    Json json{
        {"name", printable(tensor.name)}, {"dtype", name_of(tensor.type.dtype)}, {"shape", shape_label(tensor.type)}};
    if (tensor.weight) json["weight"] = value_label(tensor);
    if (tensor.is_shared) json["shared"] = true;
    tensors.push_back(std::move(json));
  }
  return {
      {"file", printable(side.file.filename().string())}, {"nodes", std::move(nodes)}, {"tensors", std::move(tensors)}};
}

/// Rows are implied: they are what the groups inside a group leave of its range.
Json group_json(const Part& group) {
  constexpr std::array kinds{"row", "named", "body", "repeat", "block", "unchanged", "stretch"};
  Json groups = Json::array();
  for (const Part& part : group.parts) {
    if (part.kind != Part::Kind::row) groups.push_back(group_json(part));
  }
  return {{"kind", kinds.at(static_cast<std::size_t>(group.kind))},
          {"label", printable(group.label)},
          {"count", group.count},
          {"begin", group.begin},
          {"end", group.end},
          {"groups", std::move(groups)}};
}

Json model_json(const ModelSummary& model) {
  std::map<std::string, double> times;
  for (const KernelTime& kernel : model.kernels) times[printable(kernel.op_type)] += kernel.ms;
  return {{"bytes", model.bytes}, {"latency", or_null(model.latency_ms)}, {"times", times}};
}

std::vector<std::string> printables(std::vector<std::string> names) {
  for (std::string& name : names) name = printable(name);
  return names;
}

/// Each layer has the nodes of the result that compute it.
Json precision_json(const View& view, const PrecisionReport& precision) {
  const auto by_key = view.sides[1].nodes_by_key();
  Json json{{"budget", precision.budget}, {"error", precision.error}, {"candidates", precision.candidates}};
  json["inputs"] = json["layers"] = json["trade"] = Json::array();
  for (const auto& [name, error, is_held_back] : precision.inputs)
    json["inputs"].push_back({{"name", printable(name)}, {"error", error}, {"heldBack", is_held_back}});
  for (const auto& [error, speedup] : precision.trade)
    json["trade"].push_back({{"error", error}, {"speedup", speedup}});
  for (const LoweredLayer& layer : precision.layers) {
    std::vector<int> nodes;
    for (const std::string& name : layer.nodes) {
      if (by_key.contains(name)) nodes.push_back(by_key.at(name));
    }
    json["layers"].push_back({{"form", layer.form}, {"precision", layer.precision}, {"nodes", nodes}});
  }
  return json;
}

/// A site is a list of nodes for each side.
Json rewrites_json(const View& view, const std::vector<Rewrite>& rewrites) {
  const std::array by_key{view.sides[0].nodes_by_key(), view.sides[1].nodes_by_key()};
  const auto nodes = [&](std::size_t side, const std::vector<std::string>& names) {
    std::vector<int> found;
    for (const std::string& name : names) {
      if (const auto node = by_key.at(side).find(name); node != by_key.at(side).end()) found.push_back(node->second);
    }
    return Json(found);
  };
  Json list = Json::array();
  for (const Rewrite& rewrite : rewrites) {
    Json sites = Json::array();
    for (const auto& site : rewrite.sites) sites.push_back(Json::array({nodes(0, site.before), nodes(1, site.after)}));
    list.push_back({{"rule", rewrite.rule},
                    {"verdict", rewrite.verdict},
                    {"saved", or_null(rewrite.saved_ms)},
                    {"summary", printable(rewrite.summary)},
                    {"layers", printables(rewrite.layers)},
                    {"sites", std::move(sites)}});
  }
  return list;
}

Json report_json(const View& view, const Report& report) {
  const Platform& platform = report.platform;
  Json json{{"platform",
             {{"target", platform.target},
              {"device", platform.device},
              {"libraries", platform.libraries},
              {"settings", platform.settings},
              {"executor", platform.executor}}},
            {"models", Json::array({model_json(report.original), model_json(report.optimized)})},
            {"maxError", or_null(report.max_error)},
            {"rewrites", rewrites_json(view, report.rewrites)},
            {"rejected", Json::array()},
            {"stopReason", report.stop_reason},
            {"movesPriced", report.moves_priced},
            {"searchSeconds", report.search_seconds},
            {"warnings", report.warnings},
            {"notes", report.notes},
            {"speedup", or_null(report.speedup)},
            {"unmet", report.unmet},
            {"remaining", Json::array()},
            {"workloads", Json::array()}};
  for (const RemainingTime& each : report.remaining)
    json["remaining"].push_back({{"op", printable(each.op_type)}, {"ms", each.ms}, {"cause", each.cause}});
  if (const auto& suggestion = report.suggestion)
    json["suggestion"] = {
        {"flag", suggestion->flag}, {"speedup", or_null(suggestion->speedup)}, {"reason", suggestion->reason}};
  if (report.precision) json["precision"] = precision_json(view, *report.precision);
  for (const WorkloadReport& each : report.workloads) {
    json["workloads"].push_back({{"name", printable(each.name)},
                                 {"shapes", each.shapes},
                                 {"speedup", or_null(each.speedup)},
                                 {"maxError", or_null(each.max_error)},
                                 {"latencies", Json::array({or_null(each.original_ms), or_null(each.optimized_ms)})}});
  }
  for (const Rejection& each : report.rejected)
    json["rejected"].push_back({{"rule", each.rule}, {"reason", each.reason}, {"sites", each.sites}});
  return json;
}

/// Without a `<`, nothing in the text can end the element that holds it.
std::string script_safe(const Json& json) {
  std::string text;
  for (const char each : json.dump(-1, ' ', false, Json::error_handler_t::replace))
    each == '<' ? text += "\\u003c" : text += each;
  return text;
}

std::string_view asset(std::string_view name) { return embedded_files().at("src/render/assets/" + std::string(name)); }

/// A page names what goes into it as `{{file}}`, or `{{data}}`.
std::string filled_page(std::string_view page, const Json& data) {
  std::string html;
  std::string_view rest = asset(page);
  for (std::size_t start = 0; (start = rest.find("{{")) != std::string_view::npos;) {
    const std::string_view name = rest.substr(start + 2, rest.find("}}", start) - start - 2);
    html += rest.substr(0, start);
    name == "data" ? html += script_safe(data) : html += asset(name);
    rest.remove_prefix(start + name.size() + 4);
  }
  return html += rest;
}

}  // namespace

std::string to_html(const View& view, const Report* report) {
  Json data{{"rows", view.rows.size()}, {"outline", group_json(view.outline)}};
  for (const Side& side : view.sides) data["sides"].push_back(side_json(side));
  if (report) data["report"] = report_json(view, *report);
  return filled_page("page.html", data);
}

std::string folder_html(const FolderReport& report, const std::map<fs::path, fs::path>& pages) {
  Json data{{"input", printable(report.input.string())},
            {"output", printable(report.output.string())},
            {"otherFiles", report.other_files}};
  for (const auto& [name, own, failure] : report.models) {
    Json& model =
        data["models"].emplace_back(Json{{"name", printable(name.string())}, {"failure", printable(failure)}});
    if (pages.contains(name)) model["page"] = map_file(pages.at(name)).view;
    if (!own) continue;
    model["speedup"] = or_null(own->speedup);
    model["sides"] = Json::array({model_json(own->original), model_json(own->optimized)});
    model["maxError"] = or_null(own->max_error);
    if (own->precision && !own->precision->layers.empty()) model["relativeError"] = own->precision->error;
  }
  return filled_page("folder.html", data);
}

}  // namespace equigraph::view

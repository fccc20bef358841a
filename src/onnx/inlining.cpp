#include "onnx/inlining.h"

#include <onnx/inliner/inliner.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "onnx/graph_export.h"
#include "onnx/limits.h"
#include "onnx/reader.h"
#include "onnx/walk.h"
#include "ops/facts.h"
#include "support/fail.h"

namespace equigraph {
namespace {

using FunctionsByName = std::map<std::string, onnx::FunctionProto*>;

std::string key_of(const auto& proto, const std::string& name) {
  return proto.domain() + ":" + name + ":" + proto.overload();
}

bool is_layer(const onnx::NodeProto& node) {
  return is_default_domain(node.domain()) && has_trait({.op_type = node.op_type()}, Trait::layer);
}

bool has_layer_at_call(onnx::ModelProto& model, const FunctionsByName& functions) {
  bool is_found = false;
  for (const auto& [key, function] : functions)
    for_each_node(*function, [&](const onnx::NodeProto& node) { is_found |= is_layer(node); });
  std::set<std::string> at_layers, at_calls;
  for_each_node(*model.mutable_graph(), [&](const onnx::NodeProto& node) {
    if (!is_layer(node) && !functions.contains(key_of(node, node.op_type()))) return;
    std::set<std::string>& names = is_layer(node) ? at_layers : at_calls;
    names.insert(node.input().begin(), node.input().end());
    names.insert(node.output().begin(), node.output().end());
  });
  return is_found || std::ranges::any_of(
                         at_calls, [&](const std::string& name) { return !name.empty() && at_layers.contains(name); });
}

/// Takes from `room` a place for each node that inlining would give. A cycle of calls takes all of it.
void take_room(auto& scope, const FunctionsByName& functions, int& room, int depth = 0) {
  constexpr int deepest_calls = 64;
  for_each_node(scope, [&](const onnx::NodeProto& node) {
    room = depth < deepest_calls ? room - 1 : -1;
    const auto called = functions.find(key_of(node, node.op_type()));
    if (called != functions.end() && room >= 0) take_room(*called->second, functions, room, depth + 1);
  });
}

bool try_inlining(onnx::ModelProto& model) try {
  onnx::inliner::InlineLocalFunctions(model);
  return true;
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace

void inline_around_layers(onnx::ModelProto& model) {
  FunctionsByName functions;
  for (auto& function : *model.mutable_functions()) {
    if (!functions.emplace(key_of(function, function.name()), &function).second) return;
  }
  if (functions.empty() || !has_layer_at_call(model, functions)) return;
  int room = most_nodes;
  take_room(*model.mutable_graph(), functions, room);
  if (room < 0) return;
  if (onnx::ModelProto copy = model; try_inlining(copy)) model.Swap(&copy);
}

bool has_functions(const Model& model) {
  onnx::ModelProto proto;
  restore(proto, model.envelope);
  return !proto.functions().empty();
}

bool inline_functions(const fs::path& file) {
  onnx::ModelProto proto;
  restore(proto, std::string(map_file(file).view));
  if (!try_inlining(proto)) return false;
  std::ofstream stream(file, std::ios::binary);
  if (!proto.SerializeToOstream(&stream) || !stream.flush())
    fail<InputError>("cannot write '{}'; free some space there, or set TMPDIR", file.string());
  return true;
}

}  // namespace equigraph

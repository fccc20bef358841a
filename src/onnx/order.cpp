#include "onnx/order.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "support/fail.h"

namespace equigraph {
namespace {

std::vector<std::string> read_names(const onnx::NodeProto& node) {
  std::vector<std::string> names = captured_names(node);
  names.insert(names.begin(), node.input().begin(), node.input().end());
  return names;
}

std::unordered_set<std::string> given_names(const onnx::GraphProto& graph) {
  std::unordered_set<std::string> names;
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& weight : graph.initializer()) names.insert(weight.name());
  for (const auto& weight : graph.sparse_initializer()) names.insert(weight.values().name());
  return names;
}

std::unordered_map<std::string, int> producers_in(const onnx::GraphProto& graph) {
  const auto given = given_names(graph);
  std::unordered_map<std::string, int> producers;
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) {
      if (!name.empty() && (given.contains(name) || !producers.emplace(name, index).second)) {
        fail<InputError>("the tensor '{}' is defined twice, once by {}; give each its own name", name,
                         describe(graph.node(index)));
      }
    }
  }
  return producers;
}

}  // namespace

std::string describe(const onnx::NodeProto& node) {
  if (node.name().empty()) return fmt::format("an unnamed {} node", node.op_type());
  return fmt::format("the {} node '{}'", node.op_type(), node.name());
}

std::vector<std::string> free_names(const onnx::GraphProto& graph) {
  auto defined = given_names(graph);
  defined.emplace("");
  for (const auto& node : graph.node()) defined.insert(node.output().begin(), node.output().end());
  std::vector<std::string> names;
  const auto read = [&](const std::string& name) {
    if (defined.insert(name).second) names.push_back(name);
  };
  for (const auto& node : graph.node()) std::ranges::for_each(read_names(node), read);
  for (const auto& output : graph.output()) read(output.name());
  return names;
}

std::vector<std::string> captured_names(const onnx::NodeProto& node) {
  std::set<std::string> names;
  for (const auto& attribute : node.attribute()) {
    if (attribute.has_g()) std::ranges::copy(free_names(attribute.g()), std::inserter(names, names.end()));
  }
  return {names.begin(), names.end()};
}

std::vector<int> execution_order(const onnx::GraphProto& graph) {
  enum class Mark : std::uint8_t { unseen, open, done };
  struct Visit {
    int node;
    std::vector<std::string> reads;
    std::size_t next = 0;
  };
  const auto producers = producers_in(graph);
  std::vector<Mark> marks(graph.node_size());
  std::vector<int> order;
  std::vector<Visit> path;
  const auto enter = [&](int node) {
    if (marks[node] == Mark::open) {
      constexpr std::size_t most_named = 12;
      std::vector<std::string> ring;
      for (auto visit = std::ranges::find(path, node, &Visit::node); visit != path.end() && ring.size() < most_named;
           ++visit) {
        ring.push_back(visit->reads[visit->next - 1]);
      }
      fail<InputError>("the graph has a cycle through the tensors '{}'; export the model again",
                       fmt::join(ring, "', '"));
    }
    if (marks[node] == Mark::done) return;
    marks[node] = Mark::open;
    path.push_back({node, read_names(graph.node(node))});
  };
  for (int start = 0; start < graph.node_size(); ++start) {
    for (enter(start); !path.empty();) {
      Visit& visit = path.back();
      if (visit.next == visit.reads.size()) {
        marks[visit.node] = Mark::done;
        order.push_back(visit.node);
        path.pop_back();
      } else if (const auto producer = producers.find(visit.reads[visit.next++]); producer != producers.end()) {
        enter(producer->second);
      }
    }
  }
  return order;
}

}  // namespace equigraph

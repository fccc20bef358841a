#include "search/history.h"

#include "support/hash.h"

namespace equigraph {
namespace {

std::uint64_t digest_of(const Graph& graph, NodeId id) {
  Hash hash;
  hash.add(graph[id].op_type).add(to_text(graph[id].attributes));
  for (const ValueId input : graph[id].inputs) {
    if (input == no_value) continue;
    const Value& value = graph[input];
    hash.add(value.producer == no_node ? "" : graph[value.producer].op_type);
    hash.add(static_cast<std::uint64_t>(value.type.dtype));
    for (const Dim& dim : value.type.shape) hash.add(dim.is_static() ? dim.size() : -1);
  }
  return hash.value();
}

}  // namespace

History::History(const Graph& graph) { add(graph, {.added = graph.sorted()}); }

bool History::has_seen(const Graph& graph, const Graph::Changes& changes) const {
  return seen_.contains(digest_after(graph, changes));
}

void History::add(const Graph& graph, const Graph::Changes& changes) {
  seen_.insert(digest_ = digest_after(graph, changes));
  for (const auto* ids : {&changes.added, &changes.rewired}) {
    for (const NodeId id : *ids) nodes_[id] = digest_of(graph, id);
  }
}

std::uint64_t History::digest_after(const Graph& graph, const Graph::Changes& changes) const {
  std::uint64_t digest = digest_;
  for (const NodeId id : changes.removed) digest -= nodes_.at(id);
  for (const NodeId id : changes.rewired) digest += digest_of(graph, id) - nodes_.at(id);
  for (const NodeId id : changes.added) digest += digest_of(graph, id);
  return digest;
}

}  // namespace equigraph

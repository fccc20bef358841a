#pragma once

#include <string>
#include <unordered_set>

#include "ir/graph.h"

namespace equigraph {

/// A tensor, by the one in the original model that it comes from.
struct Anchor {
  std::string tensor;
  /// If a rewrite made it, the rest of its name, like `MatMul1/Transpose0`. It only chooses among the anchor's sites.
  std::string made{};

  std::string name() const { return made.empty() ? tensor : tensor + "/" + made; }
};

/// The tensors that a model computes as it came, those in its bodies too.
class Anchors {
 public:
  explicit Anchors(const Graph& original) { add(original); }

  bool contains(const std::string& name) const { return names_.contains(name); }
  /// What a rewrite makes is named after its root, so this is the longest start of `name` that the original has.
  Anchor of(const std::string& name) const;

 private:
  void add(const Graph& graph);

  std::unordered_set<std::string> names_;
};

}  // namespace equigraph

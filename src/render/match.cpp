// Decides which nodes of two models correspond, and what became of each.

#include <algorithm>
#include <deque>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "render/labels.h"
#include "render/view.h"
#include "support/hash.h"

namespace equigraph::view {
namespace {

class Matcher {
 public:
  Matcher(Side& before, Side& after) : before_(before), after_(after) {}

  /// Pairs the unpaired nodes that have equal keys, earliest with earliest, where `fits(before, after)` allows.
  void pair_by(std::string ViewNode::* key, const auto& fits) {
    std::unordered_map<std::string_view, std::deque<int>> waiting;
    for (int a = 0; a < std::ssize(before_.nodes); ++a) {
      if (before_.nodes[a].partner == none) waiting[before_.nodes[a].*key].push_back(a);
    }
    for (int b = 0; b < std::ssize(after_.nodes); ++b) {
      if (after_.nodes[b].partner != none) continue;
      std::deque<int>& same = waiting[after_.nodes[b].*key];
      if (same.empty() || !fits(before_.nodes[same.front()], after_.nodes[b])) continue;
      pair(same.front(), b);
      same.pop_front();
    }
  }

  /// Pairs the nodes that apply the same operator to paired values; if `exactly`, with equal attributes and weights.
  void pair_forwards(bool exactly) {
    const auto digest = [&](const Side& side, const ViewNode& node) {
      Hash hash;
      hash.add(node.op_type).add(exactly ? node.fingerprint : 0);
      for (const int input : node.inputs) {
        const int source = side.producer(input);
        if (source == none) continue;
        const std::vector<int>& results = side.nodes[source].outputs;
        hash.add(&side == &before_ ? source : side.nodes[source].partner);
        hash.add(std::ranges::find(results, input) - results.begin());
      }
      return hash.value();
    };
    std::unordered_map<std::uint64_t, std::deque<int>> waiting;
    for (int a = 0; a < std::ssize(before_.nodes); ++a) {
      if (before_.nodes[a].partner == none) waiting[digest(before_, before_.nodes[a])].push_back(a);
    }
    for (int b = 0; b < std::ssize(after_.nodes); ++b) {
      const ViewNode& node = after_.nodes[b];
      if (node.partner != none) continue;
      std::deque<int>& alike = waiting[digest(after_, node)];
      if (alike.empty()) continue;
      auto chosen = std::ranges::find(alike, node.key, [&](int a) -> const auto& { return before_.nodes[a].key; });
      if (chosen == alike.end()) chosen = alike.begin();
      pair(*chosen, b);
      alike.erase(chosen);
    }
  }

  /// Pairs the nodes with the same operator that feed the same input of paired nodes.
  void pair_backwards() {
    for (const ViewNode& node : after_.nodes | std::views::reverse) {
      if (node.partner == none) continue;
      for_each_source(node, [&](int a, int b) {
        const ViewNode &first = before_.nodes[a], &second = after_.nodes[b];
        if (first.partner == none && second.partner == none && first.op_type == second.op_type) pair(a, b);
      });
    }
  }

  /// Whether a paired node of the second model reads another of the nodes that both models have.
  bool is_rewired(const ViewNode& node) const {
    bool rewired = false;
    for_each_source(node, [&](int a, int b) {
      rewired |= before_.nodes[a].partner != none && after_.nodes[b].partner != none && after_.nodes[b].partner != a;
    });
    return rewired;
  }

  bool has_same_shape(const ViewNode& a, const ViewNode& b) const {
    const auto shape = [](const Side& side, const ViewNode& node) {
      const std::vector<int>& tensors = node.outputs.empty() ? node.inputs : node.outputs;
      return tensors.empty() || tensors[0] == none ? "" : type_label(side.tensors[tensors[0]].type);
    };
    return shape(before_, a) == shape(after_, b);
  }

  /// A node whose partner has another operator was replaced by it. `differs(before, after)` judges the other pairs.
  void mark(const auto& differs) {
    for (ViewNode& node : before_.nodes) node.change = Change::removed;
    for (ViewNode& node : after_.nodes) {
      node.change = Change::added;
      if (node.partner == none || before_.nodes[node.partner].op_type != node.op_type) continue;
      ViewNode& former = before_.nodes[node.partner];
      former.change = node.change = differs(former, node) ? Change::changed : Change::same;
    }
  }

 private:
  void pair(int a, int b) {
    before_.nodes[a].partner = b;
    after_.nodes[b].partner = a;
  }

  /// Visits the producers, in both models, of each input of a paired node of the second.
  void for_each_source(const ViewNode& node, const auto& visit) const {
    const ViewNode& former = before_.nodes[node.partner];
    for (std::size_t slot = 0; slot < std::min(former.inputs.size(), node.inputs.size()); ++slot) {
      const int a = before_.producer(former.inputs[slot]), b = after_.producer(node.inputs[slot]);
      if (a != none && b != none) visit(a, b);
    }
  }

  Side &before_, &after_;
};

}  // namespace

void match_by_structure(Side& before, Side& after) {
  Matcher matcher(before, after);
  const auto same_operator = [](const ViewNode& a, const ViewNode& b) { return a.op_type == b.op_type; };
  const auto same_shape = [&](const ViewNode& a, const ViewNode& b) { return matcher.has_same_shape(a, b); };
  // Structure goes before names, which exporters renumber.
  matcher.pair_by(&ViewNode::key, [](const ViewNode& a, const ViewNode&) { return !a.node; });
  matcher.pair_forwards(true);
  matcher.pair_by(&ViewNode::key, same_operator);
  matcher.pair_by(&ViewNode::name, same_operator);
  matcher.pair_forwards(true);
  matcher.pair_forwards(false);
  matcher.pair_by(&ViewNode::op_type, [](const ViewNode& a, const ViewNode&) { return !a.node; });
  matcher.pair_backwards();
  matcher.pair_by(&ViewNode::key, same_shape);
  matcher.mark([&](const ViewNode& a, const ViewNode& b) {
    return a.fingerprint != b.fingerprint || matcher.is_rewired(b) || (!a.node && !same_shape(a, b));
  });
}

void match_by_provenance(Side& before, Side& after, const std::vector<Rewrite>& rewrites) {
  std::unordered_set<std::string_view> rewritten;
  for (const Rewrite& rewrite : rewrites) {
    for (const Rewrite::Region& site : rewrite.sites) rewritten.insert(site.after.begin(), site.after.end());
  }
  Matcher matcher(before, after);
  matcher.pair_by(&ViewNode::key, [](const ViewNode&, const ViewNode&) { return true; });
  // No region has what was cleaned in a subgraph, nor the nodes that only came to read a folded constant.
  matcher.mark([&](const ViewNode& a, const ViewNode& b) {
    return rewritten.contains(b.key) || a.fingerprint != b.fingerprint;
  });
}

}  // namespace equigraph::view

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "ops/builder.h"
#include "rewrite/minimal_filter.h"
#include "rewrite/text/index.h"

namespace equigraph {

class Sketch;
struct Pattern;

/// One place where a rule applies, and one way to apply it there.
struct Site {
  /// The nodes that the rule matched. The first is the root, where it was found.
  std::vector<NodeId> nodes;
  /// Builds the replacement and calls `replace`. It may throw `IllFormed` to decline. It is valid for as long as the
  /// matched nodes are unchanged, and may be called again after a rollback, so it holds ids and no references.
  std::function<void(Builder&)> apply;
  /// Tells apart the sites of one rule at one root. Plans store it.
  std::string variant{};
};
using Sites = std::vector<Site>;

/// When a rule is applied.
enum class Phase : std::uint8_t {
  cleanup,   ///< Wherever it matches, to a fixed point, unpriced. It must make progress, and never lose time.
  portable,  ///< Where the cost says so. It removes work, and so is also tried under `--portable`.
  tuned,     ///< Where the cost says so. Whether it pays depends on the device.
  finish,    ///< Once, just before writing. It joins what the other rules prefer to see apart.
};

/// For which element types a rule holds.
enum class Domain : std::uint8_t {
  reals,  ///< It reorders arithmetic. It fires on floats alone, where `conditioning.h` finds that harmless.
  any,    ///< It holds for every element type, in that type's own arithmetic.
};

/// A substitution, written as text or in C++. The simplifier, the search and the verifier see no difference.
struct Rule {
  std::string name;
  Phase phase = Phase::tuned;
  Domain domain = Domain::reals;
  /// The operator types that a site's root can have.
  std::vector<std::string> roots;
  /// Appends the sites whose root is `root`. It only reads the graph, and is called from several threads. A site must
  /// be right for every value of the dynamic extents.
  std::function<void(const Graph& graph, NodeId root, Sites& sites)> match;
  /// For a C++ rule: draws a small graph from the family that the verifier checks it on. The family should hold near
  /// misses too, so that a missing condition is found.
  std::function<void(Sketch& sketch)> sample{};
  /// For a text rule: the patterns that it stands for, up to the repetitions that are verified.
  std::vector<std::shared_ptr<const Pattern>> forms{};
  /// The one form of a text rule that leaves no choice open. Such rules are indexed by their operators.
  std::shared_ptr<const Pattern> pattern{};
  /// Whether it brings in an operator from outside ONNX's own domain, which `--allow-contrib` must allow.
  bool writes_contrib = false;
  /// Whether it makes one operator of a long pattern. It is then tried together with the portable rules, which would
  /// otherwise take the pattern apart first.
  bool fuses = false;
  /// One plain sentence: what it does, and why that can be faster. A user's rule may have none.
  std::string summary{};
  /// The tables that it builds from, for the verifier to prove.
  std::vector<MinimalFilter> transforms{};

  bool is_text() const { return !forms.empty(); }
};
using Rules = std::vector<Rule>;

/// The rules that ship: those in C++, then those in `rules/`.
const Rules& builtin_rules();

/// A site with its rule.
struct Match {
  const Rule* rule;
  Site site;
};

/// Finds sites by the root's operator, and those of text rules by the operators below it too. The rules must outlive
/// it.
class RuleIndex {
 public:
  RuleIndex() = default;
  /// Throws `std::logic_error` if one of its roots is no operator.
  void add(const Rule& rule);
  /// The sites at `root` that their rule's domain allows.
  std::vector<Match> match(const Graph& graph, NodeId root) const;

 private:
  std::unordered_map<std::string, std::vector<const Rule*>> by_root_;
  PatternIndex patterns_;
};

}  // namespace equigraph

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "search/move.h"
#include "search/rejections.h"

namespace equigraph {

/// Where a move must leave every bit of its results as it was.
enum class Exactness : std::uint8_t {
  nowhere,
  before_quantizers,  ///< There a last bit can move a value by a whole step.
  everywhere,         ///< For a model that amplifies any rounding.
};

/// What a model's exactness asks of one of its bodies, whose results may reach a quantizer outside it or in its next
/// pass.
Exactness exactness_within(const Graph& graph, std::span<const BodyName> scope, Exactness exactness);

/// Compares the region of a move, before and after, with its real weights. Nothing if the first cannot run.
using RegionCheck = std::function<std::optional<Difference>(const Model& before, const Model& after)>;

/// Checks each move on its own region before it is accepted.
class MoveChecker {
 public:
  struct Checks {
    RegionCheck region{};  ///< If unset, every move passes.
    Exactness exactness = Exactness::nowhere;
    /// Whether the whole model keeps its outliers in place with a move whose region does not. If unset, that is left to
    /// the last check.
    std::function<bool(const Move&)> contains_outliers{};
  };

  /// `sizes` must outlive this.
  MoveChecker(Rewriter& rewriter, const Simplifier& simplifier, Checks checks, const Sizes& sizes)
      : rewriter_(rewriter), simplifier_(simplifier), checks_(std::move(checks)), sizes_(sizes) {}

  /// Why the move must be rejected, or nothing. Leaves the graph as it was.
  std::optional<Reason> objection(const Move& move);
  /// The objection that its rule has met so often that pricing the move would be wasted, or nothing.
  std::optional<Reason> foregone_objection(const Move& move) const;
  /// How many moves passed because their regions could not be cut out or run.
  int unchecked() const { return unchecked_; }

 private:
  /// How a rule's sites have fared.
  struct Record {
    int inexact = 0;                     ///< Less those that were exact.
    std::set<std::string> passed;        ///< The variants that did.
    std::map<std::string, int> refused;  ///< By variant, since one may be made to take what another refuses.
    int spreading = 0, contained = 0;  ///< Of those whose regions spread outliers: where the model shows that, or not.
  };

  bool must_be_exact(const Move& move) const;
  bool shows_spread(const Move& move, Record& record) const;

  Rewriter& rewriter_;
  const Simplifier& simplifier_;
  Checks checks_;
  const Sizes& sizes_;
  std::map<const Rule*, Record> records_;
  int unchecked_ = 0;
};

}  // namespace equigraph

#pragma once

#include <functional>
#include <map>
#include <optional>

#include "search/move.h"
#include "search/rejections.h"

namespace equigraph {

/// Where a move must leave every bit of its results as it was.
enum class Exactness : std::uint8_t {
  nowhere,
  before_quantizers,  ///< There a last bit can move a value by a whole step.
  everywhere,         ///< For a model that amplifies any rounding.
};

/// Compares the region of a move, before and after, with its real weights. Nothing if the first cannot run.
using RegionCheck = std::function<std::optional<Difference>(const Model& before, const Model& after)>;

/// Checks each move on its own region before it is accepted.
class Gatekeeper {
 public:
  /// If `check` is unset, every move passes. `sizes` must outlive this.
  Gatekeeper(Rewriter& rewriter, const Simplifier& simplifier, RegionCheck check, Exactness exactness,
             const Sizes& sizes)
      : rewriter_(rewriter), simplifier_(simplifier), check_(std::move(check)), exactness_(exactness), sizes_(sizes) {}

  /// Why the move must be rejected, or nothing. Leaves the graph as it was.
  std::optional<Reason> objection(const Move& move);
  /// Whether the move would have to be exact, and its rule has shown that it is not. Pricing it would be wasted.
  bool is_hopeless(const Move& move) const;
  /// How many moves passed because their regions could not be cut out or run.
  int unchecked() const { return unchecked_; }

 private:
  bool must_be_exact(const Move& move) const;

  Rewriter& rewriter_;
  const Simplifier& simplifier_;
  RegionCheck check_;
  Exactness exactness_;
  const Sizes& sizes_;
  std::map<const Rule*, int> inexact_sites_;  ///< Less those that were exact.
  int unchecked_ = 0;
};

}  // namespace equigraph

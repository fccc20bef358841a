#pragma once

// Making whole models in which some layers are lowered, and the others rewritten exactly.

#include <set>

#include "precision/form.h"
#include "search/replayer.h"

namespace equigraph {

/// The name of the edits that keep the values between two lowered layers in their precision.
inline const std::string carrying_step = "keep-lowered";

/// One layer in one form.
struct Lowering {
  FloatLayer layer;
  const Form* form;
  Recipe recipe;
  Micros gain{};                     ///< As priced.
  std::vector<std::string> nodes{};  ///< Those that compute it once it is made, by `scoped_name`.
};

struct LoweredModel {
  RewrittenModel rewritten;  ///< Its log goes on with the lowerings.
  std::vector<Lowering> lowerings{};
};

/// Exact moves and lossy forms compete for each layer. The best exact form is seldom the best start for an integer one,
/// so a tuned move gives way if it rewrites a lowered layer. Layers are lowered as the other moves leave them: the
/// portable ones, and those that only reshape layers.
class Assembler {
 public:
  /// `replay` must outlive this. If `are_settled`, no move gives way.
  Assembler(const Replayer& replay, std::vector<Move> moves, bool are_settled);

  /// The model whose layers can be lowered.
  const Model& base() const { return base_; }
  /// What the moves that would give way to each of its layers gain. A move's gain is shared among its layers.
  std::vector<Micros> stakes(std::span<const FloatLayer> layers) const;

  /// A lowering whose layer is no longer there is left out.
  LoweredModel operator()(const std::vector<Lowering>& lowerings, const Ranges& ranges) const;

 private:
  bool rewrites(std::size_t move, const FloatLayer& layer) const;

  const Replayer& replay_;
  std::vector<Move> moves_;
  Model base_;
  /// For each move, the values whose nodes it removes, by `scoped_name`. None for a move that never gives way.
  std::vector<std::set<std::string>> removed_;
};

}  // namespace equigraph

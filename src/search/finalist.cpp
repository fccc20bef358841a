#include "search/finalist.h"

namespace equigraph {

Replayer::Replayer(const Model& original, const Rules& rules, std::int64_t weight_limit)
    : simplifier_(rules), weight_limit_(weight_limit), cleaned_{original} {
  Rewriter rewriter(cleaned_.model.graph, weight_limit_);
  simplifier_.clean(rewriter);
  cleaned_.log = rewriter.log();
}

Finalist Replayer::operator()(const std::vector<Move>& moves) const {
  Finalist finalist = cleaned_;
  Rewriter rewriter(finalist.model.graph, weight_limit_);
  for (const Move& move : moves) {
    const std::size_t start = finalist.log.size() + rewriter.log().size();
    if (apply_move(rewriter, simplifier_, move) != Rewriter::Outcome::applied) continue;
    finalist.moves.push_back(move);
    finalist.starts.push_back(start);
  }
  simplifier_.finish(rewriter);
  finalist.log.insert(finalist.log.end(), rewriter.log().begin(), rewriter.log().end());
  return finalist;
}

}  // namespace equigraph

#include "select/proposers.h"

#include <algorithm>
#include <set>
#include <utility>

namespace equigraph {

Proposer alternatives(std::map<std::string, Micros> contested,
                      std::function<std::optional<Moves>(const std::set<std::string>&)> search_without) {
  return [contested = std::move(contested), search_without = std::move(search_without),
          left_out = std::set<std::string>()](const Moves& best) mutable -> std::optional<Moves> {
    if (contested.empty()) return std::nullopt;
    for (const Move& move : best) left_out.erase(move.rule()->name);
    const auto most = std::ranges::max_element(contested, {}, [](const auto& rule) { return rule.second; });
    left_out.insert(contested.extract(most).key());
    return search_without(left_out);
  };
}

Proposer omissions() {
  return [tried = std::set<const Rule*>()](const Moves& best) mutable -> std::optional<Moves> {
    std::map<const Rule*, Micros> claims;
    for (const Move& move : best) {
      // Without a gain, the runtime runs the same kernels either way.
      if (move.gain != Micros{} && !tried.contains(move.rule())) claims[move.rule()] += move.gain;
    }
    if (claims.empty()) return std::nullopt;
    const Rule* weakest = std::ranges::min_element(claims, {}, [](const auto& claim) {
                            return std::pair(claim.first->phase == Phase::portable, claim.second);
                          })->first;
    tried.insert(weakest);
    Moves others = best;
    std::erase_if(others, [&](const Move& move) { return move.rule() == weakest; });
    return others;
  };
}

Proposer sweeps(const std::vector<NearMiss>& misses, std::size_t fewest,
                std::function<Moves(const Moves&, const Moves&)> joined) {
  constexpr double least_weight = 0.04;  // The effect on less of the model's time would drown in the noise.
  struct Sweep {
    Moves moves;
    Micros gain{};
    double weight = 0;
  };
  std::map<std::pair<const Rule*, std::string>, Sweep> left;
  for (const auto& [move, weight] : misses) {
    Sweep& sweep = left[{move.rule(), move.steps[0].variant}];
    sweep.moves.push_back(move);
    sweep.gain += move.gain;
    sweep.weight += weight;
  }
  std::erase_if(left, [&](const auto& each) { return each.second.weight < least_weight; });
  return
      [left = std::move(left), fewest, joined = std::move(joined)](const Moves& best) mutable -> std::optional<Moves> {
        if (left.empty()) return std::nullopt;
        const auto promise = [](const auto& each) { return std::pair(each.second.gain, each.second.weight); };
        const Moves more = left.extract(std::ranges::max_element(left, {}, promise)).mapped().moves;
        Moves longer = more.size() < fewest ? best : joined(best, more);
        return longer.size() < best.size() + fewest ? best : longer;
      };
}

Moves fallback(Moves moves) {
  if (std::erase_if(moves, std::not_fn(&Move::is_portable)) == 0) moves.clear();
  return moves;
}

}  // namespace equigraph

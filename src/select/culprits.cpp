#include "select/culprits.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace equigraph {
namespace {

/// The least valuable moves together gain this share of what all gain.
constexpr double trifling_share = 0.06;

/// A clean-up or a move that is under suspicion.
struct Suspect {
  std::size_t index;
  bool reorders;  ///< Whether it may change the rounding.
  Micros worth;   ///< What all suspects of its rule gain.
  std::string rule;
};

/// Clears suspects by halves. Those that keep every bit are tried first, then the rules by their worth, and the sites
/// of one rule are split last.
class Sieve {
 public:
  /// `passes` is asked about the suspects for which it is given true.
  Sieve(std::function<bool(const std::vector<bool>&)> passes, Instant deadline)
      : passes_(std::move(passes)), deadline_(deadline) {}

  /// Which suspects can stay. All of them together fail.
  std::vector<bool> run(std::vector<Suspect> suspects) && {
    std::ranges::stable_sort(suspects, {},
                             [](const Suspect& each) { return std::tuple(each.reorders, -each.worth, each.rule); });
    kept_.resize(suspects.size());
    sift(suspects, true);
    return std::move(kept_);
  }

 private:
  /// Returns whether all were cleared.
  bool sift(std::span<const Suspect> suspects, bool is_known_to_fail) {
    constexpr int fewest_checks = 4;  // However late it is, a failure does not take out everything untried.
    if (!is_known_to_fail) {
      if (++checks_ > fewest_checks && now() > deadline_) return false;
      std::vector<bool> tried = kept_;
      for (const Suspect& suspect : suspects) tried[suspect.index] = true;
      if (passes_(tried)) return kept_ = std::move(tried), true;
    }
    if (suspects.size() < 2) return false;
    const std::size_t cut = cut_of(suspects);
    sift(suspects.subspan(cut), sift(suspects.first(cut), false));
    return false;
  }

  static std::size_t cut_of(std::span<const Suspect> suspects) {
    std::vector<std::size_t> between_rules;
    for (std::size_t i = 1; i < suspects.size(); ++i) {
      if (suspects[i].reorders != suspects[i - 1].reorders) return i;
      if (suspects[i].rule != suspects[i - 1].rule) between_rules.push_back(i);
    }
    return between_rules.empty() ? suspects.size() / 2 : between_rules[(between_rules.size() - 1) / 2];
  }

  std::function<bool(const std::vector<bool>&)> passes_;
  Instant deadline_;
  std::vector<bool> kept_;
  int checks_ = 0;
};

std::vector<Move> those_kept(const std::vector<Move>& moves, const std::vector<bool>& kept) {
  std::vector<Move> some;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    if (kept[i]) some.push_back(moves[i]);
  }
  return some;
}

Micros gain_of(const std::vector<Move>& moves) {
  return std::transform_reduce(moves.begin(), moves.end(), Micros{}, std::plus(), std::mem_fn(&Move::gain));
}

}  // namespace

std::vector<Move> without_trifles(const std::vector<Move>& moves) {
  std::vector<std::size_t> order(moves.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return moves[i].gain; });
  std::vector kept(moves.size(), true);
  Micros spare = trifling_share * gain_of(moves);
  for (const std::size_t i : order) kept[i] = !moves[i].reorders() || (spare -= moves[i].gain) <= Micros{};
  return those_kept(moves, kept);
}

std::set<std::string> failing_clean_ups(const Replayer& replay, const Passes& passes, Instant deadline) {
  std::vector<Suspect> suspects;
  for (const auto& [name, count] : count_by_name(replay({}).log))
    suspects.push_back({suspects.size(), replay.may_change_rounding(name), {}, name});
  const auto left_out = [&](const std::vector<bool>& kept) {
    std::set<std::string> names;
    for (const Suspect& suspect : suspects) {
      if (!kept[suspect.index]) names.insert(suspect.rule);
    }
    return names;
  };
  const auto clears = [&](const std::vector<bool>& kept) { return passes(replay.without(left_out(kept))({}).model); };
  return left_out(Sieve(clears, deadline).run(suspects));
}

std::vector<Move> passing_moves(const Replayer& replay, const std::vector<Move>& moves, const Difference& failure,
                                const Passes& passes, Instant deadline) {
  // An error just over the tolerance has no one culprit. It often comes from early layers, where little was gained.
  constexpr double narrow_miss = 5;
  if (failure.fault == Fault::values && failure.excess < narrow_miss) {
    RewrittenModel rest = replay(without_trifles(moves));
    const bool keeps_most = gain_of(rest.moves) > (1 - 2 * trifling_share) * gain_of(moves);
    if (rest.moves.size() < moves.size() && keeps_most && passes(rest.model)) return std::move(rest.moves);
  }
  std::map<const Rule*, Micros> worth;
  for (const Move& move : moves) worth[move.rule()] += move.gain;
  std::vector<Suspect> suspects;
  for (const Move& move : moves)
    suspects.push_back({suspects.size(), move.reorders(), worth[move.rule()], move.rule()->name});
  const auto clears = [&](const std::vector<bool>& kept) { return passes(replay(those_kept(moves, kept)).model); };
  return those_kept(moves, Sieve(clears, deadline).run(std::move(suspects)));
}

}  // namespace equigraph

#include "select/culprits.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

#include "search/thresholds.h"

namespace equigraph {
namespace {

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

// Rounding can change any value of a whole model by any amount, and through the values its shapes. Only a model that
// the plain runtime refuses at ordinary sizes shows a rule to be wrong.
Reason reason_for(const Finding& failure) {
  if (failure.difference.fault == Fault::spread) return Reason::outliers;
  if (failure.is_at_edge && failure.difference.fault != Fault::values) return Reason::runtime;
  const bool is_refused = failure.difference.fault == Fault::refused;
  if (failure.setup == Setup::reference) return is_refused ? Reason::mismatch : Reason::precision;
  return is_refused ? Reason::runtime : Reason::precision;
}

Micros gain_of(const std::vector<Move>& moves) {
  return std::transform_reduce(moves.begin(), moves.end(), Micros{}, std::plus(), std::mem_fn(&Move::gain));
}

}  // namespace

std::vector<bool> without_trifles(const std::vector<Move>& moves) {
  std::vector<std::size_t> order(moves.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return moves[i].gain; });
  std::vector kept(moves.size(), true);
  Micros spare = thresholds::trifling_share * gain_of(moves);
  for (const std::size_t i : order) kept[i] = !moves[i].reorders() || (spare -= moves[i].gain) <= Micros{};
  return kept;
}

std::set<std::string> failing_clean_ups(const Replayer& replay, const Inquiry& inquiry) {
  std::map<std::string, int> sites = count_by_name(replay({}).log);
  std::vector<std::string> names;
  std::vector<Suspect> suspects;
  for (const auto& [name, count] : sites) {
    suspects.push_back({names.size(), replay.may_change_rounding(name), {}, name});
    names.push_back(name);
  }
  const auto left_out = [&](const std::vector<bool>& kept) {
    std::set<std::string> out;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (!kept[i]) out.insert(names[i]);
    }
    return out;
  };
  const auto passes = [&](const std::vector<bool>& kept) {
    return inquiry.checker.again(replay.without(left_out(kept))({}).model, inquiry.failure).agrees();
  };
  const std::set<std::string> culprits = left_out(Sieve(passes, inquiry.deadline).run(std::move(suspects)));
  for (const std::string& name : culprits) inquiry.rejected[{name, reason_for(inquiry.failure)}] += sites[name];
  return culprits;
}

std::vector<Move> passing_moves(const Replayer& replay, const std::vector<Move>& moves, const Inquiry& inquiry) {
  std::map<const Rule*, Micros> worth;
  for (const Move& move : moves) worth[move.rule()] += move.gain;
  std::vector<Suspect> suspects;
  for (const Move& move : moves)
    suspects.push_back({suspects.size(), move.reorders(), worth[move.rule()], move.rule()->name});
  const auto chosen = [&](const std::vector<bool>& kept) {
    std::vector<Move> some;
    for (std::size_t i = 0; i < moves.size(); ++i) {
      if (kept[i]) some.push_back(moves[i]);
    }
    return some;
  };
  const auto passes = [&](const std::vector<bool>& kept) {
    return inquiry.checker.again(replay(chosen(kept)).model, inquiry.failure).agrees();
  };
  // An error just over the tolerance has no one culprit. It often comes from early layers, where little was gained.
  std::vector<bool> kept = without_trifles(moves);
  const bool is_settled =
      inquiry.failure.difference.fault == Fault::values &&
      inquiry.failure.difference.excess < thresholds::narrow_miss && std::ranges::count(kept, false) > 0 &&
      gain_of(replay(chosen(kept)).moves) > (1 - 2 * thresholds::trifling_share) * gain_of(moves) && passes(kept);
  if (!is_settled) kept = Sieve(passes, inquiry.deadline).run(std::move(suspects));
  for (std::size_t i = 0; i < moves.size(); ++i) {
    if (!kept[i]) ++inquiry.rejected[{moves[i].rule()->name, reason_for(inquiry.failure)}];
  }
  return chosen(kept);
}

}  // namespace equigraph

#include "select/race.h"

#include <algorithm>

#include "target/statistics.h"
#include "target/timing.h"

namespace equigraph {
namespace {

constexpr Seconds longest_heat{3};

/// The rules whose moves claimed a gain, the smallest claim first.
std::vector<const Rule*> suspects(const std::vector<Move>& moves) {
  std::vector<const Rule*> rules;
  std::map<const Rule*, Micros> gains;
  for (const Move& move : moves) {
    if (move.gain == Micros{}) continue;  // The runtime runs the same kernels either way.
    if (!gains.contains(move.rule())) rules.push_back(move.rule());
    gains[move.rule()] += move.gain;
  }
  std::ranges::stable_sort(rules, {},
                           [&](const Rule* rule) { return std::pair(rule->phase == Phase::portable, gains[rule]); });
  return rules;
}

}  // namespace

StagedModel Race::best_file(const std::vector<Move>& moves) {
  if (!best_file_ || !std::ranges::equal(moves, best_moves_, {}, &Move::steps, &Move::steps))
    best_file_ = stage_.write(replay_(best_moves_ = moves).model);
  return best_file_;
}

void Race::count_heat(Instant start) {
  shortest_heat_ = std::min<Seconds>(now() - start, heats_++ == 0 ? Seconds::max() : shortest_heat_);
}

std::optional<Micros> Race::gain_of(const std::vector<Move>& others, const std::vector<Move>& moves,
                                    Instant deadline) try {
  constexpr Seconds heat{1};
  constexpr double least_speedup = 1.015;  // Of many sets that are tried, chance alone would pass one with less.
  if (!has_time(deadline)) return std::nullopt;
  const Instant start = now();
  const StagedModel file = stage_.write(replay_(others).model);
  const Timings timings = time_models(target_, {*best_file(moves), *file}, feeds_, heat, longest_heat - heat);
  count_heat(start);
  const auto is_slower = [](const Timing& timing) { return leans_below_one(timing.speedup); };
  if (timings.speedup.low <= 1 || timings.speedup.median < least_speedup ||
      std::ranges::any_of(timings.workloads, is_slower))
    return std::nullopt;
  best_moves_ = others;
  best_file_ = file;
  return timings.workloads[0].latencies[0] - timings.workloads[0].latencies[1];
} catch (const CannotRun&) {
  return std::nullopt;
}

std::vector<Move> Race::without_losers(std::vector<Move> moves, Instant deadline, Rejections& rejected) {
  const std::vector<const Rule*> rules = suspects(moves);
  for (std::size_t i = 0; i < rules.size() && has_time(deadline); ++i) {
    const Instant start = now();
    const auto count = static_cast<int>(std::ranges::count(moves, rules[i], &Move::rule));
    if (count == 0) continue;
    std::vector<Move> others = moves;
    std::erase_if(others, [&](const Move& move) { return move.rule() == rules[i]; });
    RewrittenModel plainer = replay_(others);
    StagedModel file = stage_.write(plainer.model);
    const Seconds heat = std::min(longest_heat, (deadline - now()) / static_cast<double>(rules.size() - i));
    try {
      // The windows spoke for these moves, so a result that is within the noise does not overrule them.
      const Interval gain = time_models(target_, {*file, *best_file(moves)}, feeds_, heat).speedup;
      count_heat(start);
      if (!leans_below_one(gain)) continue;
    } catch (const CannotRun&) {
      continue;
    }
    rejected[{rules[i]->name, Reason::slower}] += count;
    best_moves_ = moves = std::move(plainer.moves);
    best_file_ = std::move(file);
  }
  return moves;
}

}  // namespace equigraph

#include "search/search.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>
#include <utility>

#include "search/agenda.h"
#include "search/history.h"
#include "search/thresholds.h"
#include "support/hash.h"
#include "support/interrupt.h"
#include "target/estimate.h"

namespace equigraph {
namespace {

using namespace thresholds;

/// What became of a candidate when it was priced on the first workload.
struct PricedCandidate {
  Candidate candidate;
  bool wins = false;
  bool is_near = false;  ///< It lost by little.
  double share = 0;      ///< Its gain, as a share of what it changes.
};

/// What a step is expected to do. It puts the steps in order, and never decides whether one is accepted.
struct Prospect {
  Micros before, after;  ///< The estimates of the nodes that it removes and adds.
  Micros time;           ///< The first of those, or what the model's profile gave if that is more.

  Micros likely_gain() const { return likely_share * time + std::max(before - after, Micros{}); }
};

class Search {
 public:
  Search(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options)
      : rewriter_(rewriter),
        graph_(rewriter.graph()),
        simplifier_(rules),
        costs_(costs),
        options_(options),
        pricer_(rewriter, simplifier_, costs, options.workloads),
        checker_(rewriter, simplifier_,
                 {options.check, options.exactness, std::bind_front(&Search::contains_outliers, this)},
                 pricer_.first().sizes),
        history_(graph_) {
    for (const Rule& rule : rules) {
      if (rule.phase == Phase::portable || (rule.phase == Phase::tuned && !options.portable)) index_.add(rule);
    }
  }

  SearchResult run() && {
    find_candidates();
    while (!is_over()) {
      // Matching everything again is cheap beside pricing, except on huge graphs, where it waits for several moves.
      constexpr std::size_t nodes_per_move = 200;
      if (unmatched_moves_ > graph_.node_count() / nodes_per_move) find_candidates();
      const bool is_late = now() > uphill_from_;
      if (is_late) settle_bulky();  // Their checks take time too.
      if (auto candidate = agenda_.next(is_late)) {
        decide(std::move(*candidate));
      } else if (!bulky_.empty()) {
        settle_bulky();
      } else if (unmatched_moves_ > 0) {
        find_candidates();
      } else if (!ties_.empty()) {
        settle_ties();
      } else if (auto uphill = agenda_.next(true)) {
        decide(std::move(*uphill));
      } else {
        break;
      }
    }
    settle_bulky();
    std::erase_if(result_.rejected, [](const auto& entry) { return entry.second <= 0; });
    std::erase_if(result_.near_misses, [&](const NearMiss& miss) { return checker_.foregone_objection(miss.move); });
    result_.unchecked = checker_.unchecked();
    return std::move(result_);
  }

 private:
  bool is_over() {
    check_interrupt();
    if (options_.progress && now() > next_progress_) {
      options_.progress(fmt::format("Searching: {} moves priced, {} accepted", result_.priced, result_.moves.size()));
      next_progress_ = now() + progress_interval;
    }
    if (now() > options_.deadline) result_.stop = SearchResult::Stop::budget;
    return result_.stop == SearchResult::Stop::budget;
  }

  /// Past the deadline, some are missing.
  std::vector<Match> match_at(const std::vector<NodeId>& roots) const {
    std::vector<std::vector<Match>> by_root(roots.size());
    tbb::parallel_for(std::size_t{0}, roots.size(), [&](std::size_t i) {
      check_interrupt();
      if (now() <= options_.deadline) by_root[i] = index_.match(graph_, roots[i]);
    });
    std::vector<Match> matches;
    for (auto& found : by_root) std::ranges::move(found, std::back_inserter(matches));
    return matches;
  }

  /// Of the edits since `start`, which it takes back.
  Prospect prospect_since(const Rewriter::Mark& start) {
    Micros profiled{};
    for (const NodeId id : graph_.changes_since(start.checkpoint).removed) {
      if (graph_[id].output() == no_value) continue;
      const auto found = options_.profiled.find(graph_[graph_[id].output()].name);
      if (found != options_.profiled.end()) profiled += found->second;
    }
    const auto [before, after] = pricer_.guess_since(start);
    return {before, after, std::max(before, profiled)};
  }

  /// Puts the sites that are new on the agenda. The estimate orders them, hottest first.
  void find_candidates() {
    unmatched_moves_ = 0;
    std::map<std::string, std::vector<std::pair<Candidate, Prospect>>> alike;
    for (const Match& match : match_at(graph_.sorted())) {
      Hash site;
      site.add(match.rule->name).add(match.site.variant);
      for (const NodeId id : match.site.nodes) site.add(static_cast<std::uint32_t>(id));
      if (!seen_.insert(site.value()).second || is_over()) continue;
      Candidate candidate{{{step_of(graph_, match)}}};
      const Rewriter::Mark start = rewriter_.mark();
      if (!apply(candidate.move)) continue;
      candidate.nodes = graph_.changes_since(start.checkpoint).removed;
      const Prospect prospect = prospect_since(start);
      std::ranges::sort(candidate.nodes);
      alike[fmt::format("{} {} {} {}", match.rule->name, match.site.variant, prospect.before.count(),
                        prospect.after.count())]
          .emplace_back(std::move(candidate), prospect);
    }
    // Equal sites are timed once and gain many times.
    for (auto& [kind, candidates] : alike) {
      for (auto& [candidate, prospect] : candidates) {
        candidate.alike = static_cast<int>(candidates.size());
        const Micros gain = prospect.likely_gain() * candidate.alike;
        const Micros latency = pricer_.first().latency;
        candidate.promise = gain.count() / (latency > Micros{} ? 1 + prospect.time / doubles_pricing : 1);
        candidate.grade =
            static_cast<int>(std::lround(2 * std::log2((prospect.after + Micros(1)) / (prospect.before + Micros(1)))));
        candidate.is_minor = gain < negligible_share * latency;
        agenda_.add(std::move(candidate));
      }
    }
  }

  bool apply(const Move& move) {
    const Rewriter::Outcome outcome = apply_move(rewriter_, simplifier_, move);
    if (outcome == Rewriter::Outcome::too_large) reject(move, Reason::size);
    if (outcome == Rewriter::Outcome::inaccurate) reject(move, Reason::precision);
    return outcome == Rewriter::Outcome::applied;
  }

  /// Leaves the graph as it was.
  bool fits(const Move& move) {
    const Rewriter::Mark start = rewriter_.mark();
    const bool applies = apply(move);
    rewriter_.rollback(start);
    return applies;
  }

  void reject(const Move& move, Reason reason) {
    if (move.steps.size() == 1 || reason != Reason::slower) ++result_.rejected[{move.rule()->name, reason}];
    if (reason != Reason::slower && move.gain > Micros{}) result_.forgone[reason] += move.gain;
  }

  void decide(Candidate candidate) {
    std::vector<PricedCandidate> contenders{price(std::move(candidate))};
    if (contenders[0].wins) {
      for (Candidate& rival : agenda_.take_rivals(contenders[0].candidate, most_rivals)) {
        if (!is_over()) contenders.push_back(price(std::move(rival)));
      }
    }
    std::ranges::stable_sort(contenders, std::greater(),
                             [](const PricedCandidate& priced) { return priced.candidate.move.gain; });
    // Moves that need much of the room under the size cap compete for it, once all have been priced.
    if (contenders[0].wins && contenders[0].candidate.growth > rewriter_.room() / bulky_share) {
      bulk_ += contenders[0].candidate.growth;
      for (PricedCandidate& priced : contenders) {
        if (priced.wins) bulky_.push_back(std::move(priced.candidate));
      }
      return;
    }
    const Move* winner = nullptr;
    for (PricedCandidate& priced : contenders) {
      if (priced.wins && winner) {
        if (priced.candidate.move.rule() != winner->rule() && !winner->is_portable())
          result_.contested[winner->rule()->name] += priced.candidate.move.gain;
        agenda_.add(std::move(priced.candidate));  // It may still fit beside the winner.
      } else if (priced.wins) {
        winner = accept_winner(priced.candidate) ? &priced.candidate.move : nullptr;
      } else if (priced.is_near) {
        follow_up(priced);
      }
    }
  }

  /// The greatest gains go first, or the greatest for their bytes if not all of them fit.
  void settle_bulky() {
    const bool is_tight = std::exchange(bulk_, 0) > rewriter_.room();
    std::vector<Candidate> winners = std::exchange(bulky_, {});
    std::ranges::stable_sort(winners, std::greater(), [&](const Candidate& each) {
      return each.move.gain / static_cast<double>(is_tight ? each.growth : 1);
    });
    for (const Candidate& candidate : winners) {
      if (fits(candidate.move)) accept_winner(candidate);
    }
  }

  PricedCandidate price(Candidate candidate) {
    PricedCandidate priced{std::move(candidate)};
    Move& move = priced.candidate.move;
    if (const std::optional<Reason> reason = checker_.foregone_objection(move)) {
      if (fits(move)) reject(move, *reason);
      return priced;
    }
    const int pairs = costs_.pairs();
    const std::optional<MovePrice> found = pricer_(move);
    if (!found) return fits(move), priced;  // That notes why it does not.
    ++result_.priced;
    priced.candidate.growth = found->growth;
    move.gain = found->gain();
    priced.share = found->share();
    // Where the timing says nothing, as when the runtime does the same by itself, the graph with less work is kept.
    const bool removes_work = move.is_portable() && found->estimated.gain() > least_gain * found->estimated.before;
    const bool matters = move.gain * priced.candidate.alike > negligible_share * pricer_.first().latency;
    priced.wins =
        (priced.share > least_gain && matters) || (removes_work && priced.share > -least_gain && !found->is_refused);
    priced.is_near = found->price && priced.share > -uphill_slack;
    if (costs_.pairs() > pairs) agenda_.record(priced.candidate, priced.wins);
    if (!priced.wins) keep_in_mind(priced, *found);
    return priced;
  }

  /// A move that did not win may yet pay on another workload, or together with others.
  void keep_in_mind(const PricedCandidate& priced, const MovePrice& found) {
    const Move& move = priced.candidate.move;
    if (found.price || found.is_refused) reject(move, found.is_refused ? Reason::runtime : Reason::slower);
    if (move.steps.size() > 1 || found.is_refused) return;
    constexpr double narrow_loss = 0.1;
    const bool changes_kernels = found.gain() != Micros{};
    if (changes_kernels && priced.share > -least_gain) ties_.push_back(priced.candidate);
    if (changes_kernels ? priced.share <= -narrow_loss : costs_.target().prices_windows()) return;
    const Micros latency = pricer_.first().latency;
    const bool is_timed = changes_kernels && latency > Micros{};
    result_.near_misses.push_back(
        {move, is_timed ? found.price->before / latency : found.estimated.before / estimated_total_});
  }

  /// A move that won on the first workload is kept unless it loses on another.
  bool accept_winner(const Candidate& candidate) {
    if (pricer_.on_the_others(candidate.move, candidate.alike) != MovePricer::Effect::loses)
      return accept(candidate.move);
    reject(candidate.move, Reason::slower);
    return false;
  }

  /// One that tied on the first is kept if it gains on another.
  void settle_ties() {
    for (const Candidate& tie : std::exchange(ties_, {})) {
      if (!is_over() && pricer_.on_the_others(tie.move, tie.alike) == MovePricer::Effect::gains && accept(tie.move))
        --result_.rejected[{tie.move.rule()->name, Reason::slower}];
    }
  }

  bool contains_outliers(const Move& move) const {
    if (!options_.contains_outliers) return true;
    std::vector<Move> longer = result_.moves;
    longer.push_back(move);
    return options_.contains_outliers(longer);
  }

  bool leads_back(const Move& move) {
    const Rewriter::Mark start = rewriter_.mark();
    const bool is_seen = apply_move(rewriter_, simplifier_, move) == Rewriter::Outcome::applied &&
                         history_.has_seen(graph_, graph_.changes_since(start.checkpoint));
    rewriter_.rollback(start);
    return is_seen;
  }

  bool accept(const Move& move) {
    if (leads_back(move)) return false;
    if (const std::optional<Reason> reason = checker_.objection(move)) {
      reject(move, *reason);
      return false;
    }
    const Rewriter::Mark start = rewriter_.mark();
    if (!apply(move)) return false;
    history_.add(graph_, graph_.changes_since(start.checkpoint));
    result_.moves.push_back(move);
    ++unmatched_moves_;
    return true;
  }

  /// Puts on the agenda the steps that become possible after a move that lost.
  void follow_up(const PricedCandidate& priced) {
    const Move& move = priced.candidate.move;
    if (move.steps.size() >= most_steps || uphill_moves_ >= most_uphill_moves) return;
    const Rewriter::Mark start = rewriter_.mark();
    if (!apply(move)) return;
    const std::vector<NodeId> added = graph_.changes_since(start.checkpoint).added;
    std::set<NodeId> roots(added.begin(), added.end());
    for (int hop = 0; hop < 2; ++hop) {
      for (const NodeId id : std::set(roots)) {
        for (const ValueId value : graph_[id].outputs) {
          if (value != no_value) std::ranges::copy(graph_.readers(value), std::inserter(roots, roots.end()));
        }
      }
    }
    for (const Match& match : match_at({roots.begin(), roots.end()})) {
      if (std::ranges::none_of(match.site.nodes, [&](NodeId id) { return std::ranges::binary_search(added, id); }))
        continue;
      Candidate longer = priced.candidate;
      const Step step = longer.move.steps.emplace_back(step_of(graph_, match));
      longer.promise *= (uphill_slack + std::min(priced.share, 0.0)) / uphill_slack / 2;
      constexpr double long_shot = 0.02;  // A step that changes little cannot win back much.
      const Rewriter::Mark middle = rewriter_.mark();
      if (apply_move(rewriter_, simplifier_, {{step}}) != Rewriter::Outcome::applied) continue;
      if (prospect_since(middle).likely_gain() < -move.gain) longer.promise *= long_shot;
      agenda_.add(std::move(longer));
      ++uphill_moves_;
    }
    rewriter_.rollback(start);
  }

  static constexpr Seconds progress_interval{3};

  Rewriter& rewriter_;
  const Graph& graph_;
  Simplifier simplifier_;
  RuleIndex index_;
  CostModel& costs_;
  const SearchOptions& options_;
  MovePricer pricer_;
  MoveChecker checker_;
  History history_;
  Agenda agenda_;
  std::vector<Candidate> bulky_, ties_;
  std::int64_t bulk_ = 0;  ///< The room that the best bulky move of each site would take.
  Micros estimated_total_ = estimate(graph_, graph_.sorted(), pricer_.first().sizes) + Micros(1);
  SearchResult result_;
  std::unordered_set<std::uint64_t> seen_;
  std::size_t unmatched_moves_ = 0;
  int uphill_moves_ = 0;
  /// On a large model the single steps outlast the budget, and the last of them promise less than the best pairs.
  Instant uphill_from_ =
      options_.deadline == Instant::max() ? Instant::max() : now() + (options_.deadline - now()) * single_steps_first;
  Instant next_progress_ = now() + progress_interval;
};

}  // namespace

SearchResult search(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options) {
  return Search(rewriter, rules, costs, options).run();
}

}  // namespace equigraph

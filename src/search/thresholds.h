#pragma once

// The numbers that steer the search, each with its reason.

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace equigraph::thresholds {

/// A move wins if it gains this share of the time of the kernels that it changes. Two timings of one kernel differ by
/// about as much.
inline constexpr double least_gain = 0.025;

/// Together with the sites that are like it, a move must also gain this share of the whole model's time. No timing of
/// the model could confirm less.
inline constexpr double negligible_share = 0.002;

/// A move that loses less than this share is followed up with the steps that it makes possible. A later step seldom
/// wins back more.
inline constexpr double uphill_slack = 0.3;

/// A move has at most this many steps, and a winner is compared with at most this many moves that overlap it. Each
/// further one costs a timing, and seldom changes the choice.
inline constexpr std::size_t most_steps = 3, most_rivals = 5;

/// A move that takes this long to price stands for those that are like it, once their shares of gain or of loss add up
/// to this much, all one way. The surroundings of a site seldom change its price by more.
inline constexpr std::chrono::milliseconds slow_pricing{100};
inline constexpr double clear_gain = 0.2, clear_loss = 0.5;
/// So does one that has gained nothing at this many such sites.
inline constexpr int losses_in_a_row = 3;

/// In the odds of its kind of step, a move that loses more than `uphill_slack` counts as this many losses.
inline constexpr int clear_loss_weight = 4;

/// A further step that is not expected to win back what the earlier ones lost keeps this share of its promise.
inline constexpr double long_shot = 0.02;

/// Pricing a move takes a fixed time, for the loads, and as long again for each so much of the kernels that it changes.
inline constexpr std::chrono::microseconds doubles_pricing{2000};

/// No move is expected to save more than this share of the time of the nodes that it removes, unless the estimate says
/// so. A winner is not compared with a move that could not beat it.
inline constexpr double greatest_share = 0.4;

/// Bounds the backtracking by count, so that a search on estimates ends, and ends the same way every time.
inline constexpr int most_uphill_moves = 1500;

/// For this share of the search's time, a move that starts uphill waits until no single step is left.
inline constexpr double single_steps_first = 0.6;

/// The search is repeated without a rule at most this often. Each time costs a race of whole models.
inline constexpr std::size_t most_alternatives = 3;

/// A move waits to compete for the room under the size cap if this many like it would fill that room.
inline constexpr std::int64_t bulky_share = 50;

/// Before a site is priced, it is expected to save this share of the time of the nodes that it removes. This only
/// orders the sites.
inline constexpr double likely_share = 0.2;

/// A move may lose on one workload what earlier moves gained there, up to this share of that gain. Windows promise
/// more than whole models deliver, so the rest is kept as a margin.
inline constexpr double spendable_gain = 0.5;

/// A rule is tried at all its sites at once, on the whole model, if each loses less than this share alone...
inline constexpr double sweep_slack = 0.1;
/// ...and together they change this share of the model's time. A smaller effect would drown in the noise.
inline constexpr double least_swept_share = 0.04;

/// A branch that no workload takes claims this share of the search's time that its cost would otherwise give it. Only
/// portable rules are tried there.
inline constexpr double unreached_weight = 0.1;

/// A model that misses the tolerance by less than this factor is first tried without its least valuable moves, which
/// together gain this share of what all gain.
inline constexpr double narrow_miss = 5, trifling_share = 0.06;

/// Once this many sites of a rule have all fared alike, its other sites are taken to do the same: to change bits that
/// must stay, to refuse an empty tensor, to spread outliers or not. The whole model's check has the last word.
inline constexpr int telling_sites = 2;

}  // namespace equigraph::thresholds

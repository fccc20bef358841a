#pragma once

// The numbers that steer the search, each with its reason.

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace equigraph::thresholds {

/// A move gains or loses if it changes the time of its kernels by this share. Two timings of one kernel differ by about
/// as much.
inline constexpr double least_gain = 0.025;

/// Together with the sites that are like it, it must also change the whole model's time by this share. No timing of the
/// model could confirm less.
inline constexpr double negligible_share = 0.002;

/// A move that loses less than this share is followed up with the steps that it makes possible. A later step seldom
/// wins back more.
inline constexpr double uphill_slack = 0.3;

/// A move has at most this many steps, and a winner is compared with at most this many moves that overlap it. Each
/// further one costs a timing, and seldom changes the choice.
inline constexpr std::size_t most_steps = 3, most_rivals = 5;

/// Bounds the backtracking by count, so that a search on estimates ends, and ends the same way every time.
inline constexpr int most_uphill_moves = 1500;

/// For this share of the search's time, a move that starts uphill waits until no single step is left.
inline constexpr double single_steps_first = 0.6;

/// A move waits to compete for the room under the size cap if this many like it would fill that room.
inline constexpr std::int64_t bulky_share = 50;

/// Before a site is priced, it is expected to save this share of the time of the nodes that it removes. This only
/// orders the sites.
inline constexpr double likely_share = 0.2;

/// Pricing a move takes a fixed time, for the loads, and as long again for each so much of the kernels that it changes.
inline constexpr std::chrono::microseconds doubles_pricing{2000};

/// A move that takes this long to price stands for those that are like it, once their shares of gain or of loss add up
/// to this much, all one way. The surroundings of a site seldom change its price by more.
inline constexpr std::chrono::milliseconds slow_pricing{100};
inline constexpr double clear_gain = 0.2, clear_loss = 0.5;

/// Once more than this many sites of a rule have gained nothing, or this many have fared alike in the check, its other
/// sites are taken to do the same.
inline constexpr int telling_sites = 2;

/// A branch that no workload takes claims this share of the search's time that its cost would otherwise give it. Only
/// portable rules are tried there.
inline constexpr double unreached_weight = 0.1;

}  // namespace equigraph::thresholds

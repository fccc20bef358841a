#pragma once

#include <span>
#include <string>
#include <vector>

#include "rewrite/rule.h"

namespace equigraph {

enum class Verdict : std::uint8_t {
  proved,   ///< Checked, and shown by Z3 over the reals for all extents, up to a stated rank.
  checked,  ///< Equal in exact arithmetic on a seeded family of small shapes and attributes.
  refuted,
  unknown,  ///< No instance was found, or none could be decided. This is not a pass.
};

std::string_view name_of(Verdict verdict);

struct Verification {
  Verdict verdict = Verdict::unknown;
  /// One line on what the verdict covers, or why it is not a pass. Further lines give a counterexample.
  std::string detail{};
  /// For a text rule that holds: what it can do to a NaN or an infinity, which the reals do not have. Else empty.
  std::string caveat{};

  bool holds() const { return verdict == Verdict::proved || verdict == Verdict::checked; }
};

/// The verdict is the same on every run. `effort` multiplies the number of instances. Threads may call this at once.
Verification verify(const Rule& rule, int effort = 1);

/// The same for each rule, in parallel.
std::vector<Verification> verify(std::span<const Rule> rules, int effort = 1);

}  // namespace equigraph

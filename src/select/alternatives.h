#pragma once

#include <functional>
#include <set>
#include <string>

#include "search/search.h"

namespace equigraph {

struct Contest {
  /// Searches the cleaned model from the start, with these rules left out.
  std::function<SearchResult(const std::set<std::string>& rules)> search_without;
  /// Whether the whole model is surely faster with `others` in place of `moves`.
  std::function<bool(const std::vector<Move>& others, const std::vector<Move>& moves)> is_faster;
  std::function<bool()> has_time;
};

/// The best move at one site can stand in the way of a better chain, as when neighbouring layers would share a layout.
/// So while there is time, this searches again without a rule that took sites from another, and races the two models.
/// A rule whose model loses stays out. Such a search is quick, since most of its prices are known.
SearchResult best_alternative(SearchResult found, const Contest& contest);

}  // namespace equigraph

#include "select/alternatives.h"

#include <algorithm>
#include <optional>

#include "search/thresholds.h"

namespace equigraph {
namespace {

std::optional<std::string> most_contested(const SearchResult& found, const std::set<std::string>& tried) {
  std::optional<std::string> best;
  for (const auto& [rule, forgone] : found.contested) {
    if (!tried.contains(rule) && (!best || forgone > found.contested.at(*best))) best = rule;
  }
  return best;
}

}  // namespace

SearchResult best_alternative(SearchResult found, const Contest& contest) {
  std::set<std::string> tried, left_out;
  while (found.stop == SearchResult::Stop::exhausted && tried.size() < thresholds::most_alternatives &&
         contest.has_time()) {
    const std::optional<std::string> rule = most_contested(found, tried);
    if (!rule) break;
    tried.insert(*rule);
    left_out.insert(*rule);
    SearchResult other = contest.search_without(left_out);
    other.priced = found.priced += other.priced;
    if (other.stop != SearchResult::Stop::exhausted || !contest.is_faster(other.moves, found.moves)) {
      left_out.erase(*rule);
      continue;
    }
    for (const Move& move : found.moves) {
      if (move.rule()->name == *rule) ++other.rejected[{*rule, Reason::slower}];
    }
    for (const auto& [key, sites] : found.rejected) {
      if (left_out.contains(key.first)) other.rejected[key] += sites;
    }
    found = std::move(other);
  }
  return found;
}

}  // namespace equigraph

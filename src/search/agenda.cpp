#include "search/agenda.h"

#include <algorithm>

namespace equigraph {
namespace {

constexpr int uphill_tier = 2;

}  // namespace

Agenda::Key Agenda::key_of(const Move& move) {
  const Step& last = move.steps.back();
  return {move.steps.size() > 1                 ? uphill_tier
          : last.rule->phase == Phase::portable ? 0
                                                : 1,
          last.rule->name + " " + last.variant};
}

void Agenda::add(Candidate candidate) {
  const double promise = candidate.promise;
  auto& waiting = kinds_[key_of(candidate.move)].waiting;
  waiting.emplace(promise, std::move(candidate));
}

std::optional<Candidate> Agenda::next(bool uphill) {
  Kind* best = nullptr;
  int best_tier = 0;
  const auto worth = [](const Kind& kind) { return kind.waiting.begin()->first * kind.odds(); };
  for (auto& [key, kind] : kinds_) {
    if ((best && key.first > best_tier) || (!uphill && key.first == uphill_tier)) break;
    if (kind.waiting.empty() || (best && worth(kind) <= worth(*best))) continue;
    best = &kind;
    best_tier = key.first;
  }
  return best ? std::optional(std::move(best->waiting.extract(best->waiting.begin()).mapped())) : std::nullopt;
}

std::vector<Candidate> Agenda::take_rivals(const Candidate& candidate, std::size_t most) {
  struct Rival {
    double worth;
    Kind* kind;
    decltype(Kind::waiting)::iterator place;
  };
  const auto is_shared = [&](NodeId id) { return std::ranges::binary_search(candidate.nodes, id); };
  // A rule that removes work is not held up by tuned ones, which can still be applied to what it leaves.
  const int last_tier = std::min(key_of(candidate.move).first, uphill_tier - 1);
  std::vector<Rival> found;
  for (auto& [key, kind] : kinds_) {
    for (auto place = kind.waiting.begin(); key.first <= last_tier && place != kind.waiting.end(); ++place) {
      if (std::ranges::any_of(place->second.nodes, is_shared))
        found.push_back({place->first * kind.odds(), &kind, place});
    }
  }
  std::ranges::stable_sort(found, std::greater(), &Rival::worth);
  found.resize(std::min(found.size(), most));
  std::vector<Candidate> rivals;
  for (const Rival& rival : found) rivals.push_back(std::move(rival.kind->waiting.extract(rival.place).mapped()));
  return rivals;
}

void Agenda::record(const Move& move, bool won) {
  Kind& kind = kinds_[key_of(move)];
  ++kind.tried;
  kind.won += won ? 1 : 0;
}

}  // namespace equigraph

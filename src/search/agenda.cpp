#include "search/agenda.h"

#include <fmt/format.h>

#include <algorithm>

namespace equigraph {
namespace {

constexpr int uphill_tier = 2;

}  // namespace

Agenda::Key Agenda::key_of(const Candidate& candidate) {
  const Step& last = candidate.move.steps.back();
  const bool goes_first = (last.rule->phase == Phase::portable || last.rule->fuses) && !candidate.is_minor;
  return {candidate.move.steps.size() > 1 ? uphill_tier
          : goes_first                    ? 0
                                          : 1,
          fmt::format("{} {} {}", last.rule->name, last.variant, candidate.grade)};
}

Agenda::Kind& Agenda::kind_of(const Candidate& candidate) {
  const Key key = key_of(candidate);
  Kind& kind = kinds_[key];
  kind.of_rule = &by_rule_[{key.first, candidate.move.steps.back().rule}];
  return kind;
}

void Agenda::add(Candidate candidate) {
  const double promise = candidate.promise;
  auto& waiting = kind_of(candidate).waiting;
  waiting.emplace(promise, std::move(candidate));
}

std::optional<Candidate> Agenda::next(bool uphill) {
  Kind* best = nullptr;
  int best_tier = 0;
  const auto worth = [](const Kind& kind) { return kind.waiting.begin()->first * kind.odds(); };
  for (auto& [key, kind] : kinds_) {
    if ((best && best_tier == 0 && key.first > 0) || (!uphill && key.first == uphill_tier)) break;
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
  const int last_tier = candidate.move.rule()->fuses ? 1 : std::min(key_of(candidate).first, uphill_tier - 1);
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

void Agenda::record(const Candidate& candidate, bool won) {
  Kind& kind = kind_of(candidate);
  for (Record* record : {&kind.record, kind.of_rule}) {
    ++record->tried;
    record->won += won ? 1 : 0;
  }
}

}  // namespace equigraph

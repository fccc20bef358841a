#include "search/model_search.h"

#include <algorithm>

#include "search/scope.h"
#include "search/thresholds.h"
#include "target/estimate.h"

namespace equigraph {
namespace {

/// One graph to search, and how.
struct Task {
  BodyPath scope;
  std::vector<SizedWorkload> workloads;
  bool is_reached = true;  ///< Whether some workload is known to run it.
  bool is_first = true;    ///< Whether the first workload is.
  double weight = 0;       ///< Its claim on the time: its share of a workload's.
};

Task task_for(const BodyPath& scope, const Graph& graph, const std::vector<SizedWorkload>& workloads) {
  Task task{scope, workloads};
  const auto misses = [&](const SizedWorkload& workload) { return !is_taken(scope, workload.conditions); };
  std::erase_if(task.workloads, misses);
  task.is_reached = !task.workloads.empty() || scope.empty();
  task.is_first = workloads.empty() || !misses(workloads[0]);
  if (!task.is_reached) task.workloads.assign(workloads.begin(), workloads.begin() + (workloads.empty() ? 0 : 1));
  const SizedWorkload first = task.workloads.empty() ? SizedWorkload{} : task.workloads[0];
  task.weight = (estimate(graph, graph.sorted(), first.sizes) + Micros(1)) / (first.latency + Micros(1)) *
                (task.is_reached ? 1 : thresholds::unreached_weight);
  // One pass through a loop is an unknown share of the model's time.
  if (!std::ranges::all_of(scope, &BodyName::is_branch)) {
    for (SizedWorkload& workload : task.workloads) workload.latency = {};
  }
  return task;
}

/// `earlier`, and then `moves` as moves in `scope`.
std::vector<Move> followed_by(std::vector<Move> earlier, const std::vector<Move>& moves, const BodyPath& scope) {
  for (const Move& move : moves) earlier.emplace_back(move).scope = scope;
  return earlier;
}

}  // namespace

SearchResult search_model(Rewriter& rewriter, const Rules& rules, CostModel& costs, const SearchOptions& options) {
  std::vector<Task> tasks;
  for (const auto& [scope, body] : bodies_in(rewriter.graph()))
    tasks.push_back(task_for(scope, *body, options.workloads));
  std::ranges::stable_partition(tasks, &Task::is_first);  // They have the first claim on the room under the size cap.
  tasks.push_back(task_for({}, rewriter.graph(), options.workloads));
  double weight_left = 0;
  for (const Task& task : tasks) weight_left += task.weight;

  const Simplifier simplifier(rules);
  SearchResult all;
  for (const Task& task : tasks) {
    SearchOptions own = options;
    own.workloads = task.workloads;
    own.portable |= !task.is_reached;
    if (!task.scope.empty() && options.deadline != Instant::max())
      own.deadline = now() + (options.deadline - now()) * (task.weight / weight_left);
    weight_left -= task.weight;
    own.exactness = exactness_within(rewriter.graph(), task.scope, options.exactness);
    if (own.contains_outliers) {
      own.contains_outliers = [&](const std::vector<Move>& moves) {
        return task.is_reached && options.contains_outliers(followed_by(all.moves, moves, task.scope));
      };
    }
    SearchResult found;
    const bool is_edited = edit_scope(rewriter, simplifier, task.scope, [&](Rewriter& inner) {
      found = search(inner, rules, costs, own);
      return !found.moves.empty();
    });
    if (is_edited) all.moves = followed_by(std::move(all.moves), found.moves, task.scope);
    for (NearMiss& miss : task.is_reached ? std::span(found.near_misses) : std::span<NearMiss>())
      all.near_misses.emplace_back(std::move(miss)).move.scope = task.scope;
    for (const auto& [key, sites] : found.rejected) all.rejected[key] += sites;
    for (const auto& [rule, gain] : found.contested) all.contested[rule] += gain;
    for (const auto& [reason, gain] : found.forgone) all.forgone[reason] += task.is_first ? gain : Micros{};
    all.priced += found.priced;
    all.unchecked += found.unchecked;
    if (found.stop == SearchResult::Stop::budget) all.stop = found.stop;
  }
  return all;
}

std::vector<Move> checked_moves(const Replayer& replay, const std::vector<Move>& moves, std::size_t trusted,
                                const SearchOptions& options, bool has_last_check, Rejections& rejected) {
  const Sizes sizes = options.workloads.empty() ? Sizes{} : options.workloads[0].sizes;
  const auto passes = [&](Rewriter& rewriter, const Move& move) {
    if (&move < moves.data() + trusted) return true;
    const auto is_seen_later = [&](const Move&) {
      return has_last_check && std::ranges::any_of(options.workloads, [&](const auto& each) {
               return is_taken(move.scope, each.conditions);
             });
    };
    const MoveChecker::Checks checks{options.check, exactness_within(replay.cleaned(), move.scope, options.exactness),
                                     is_seen_later};
    const std::optional<Reason> reason = MoveChecker(rewriter, replay.simplifier(), checks, sizes).objection(move);
    if (reason) ++rejected[{move.rule()->name, *reason}];
    return !reason;
  };
  return replay(moves, passes).moves;
}

}  // namespace equigraph

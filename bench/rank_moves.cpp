// How well windows price single moves: rank-moves MOVES MODEL.onnx...
//
// For each model, it takes the MOVES kinds of move that touch the most time. Each is made at all its equal sites, and
// the gain that its window predicts is set beside the gain of the whole model, on one thread of the CPU.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/inputs.h"
#include "driver/workbench.h"
#include "search/replayer.h"
#include "search/window.h"
#include "target/timing.h"

namespace equigraph {
namespace {

constexpr Seconds whole_timing{1};

/// Gains, as shares of the model's time.
struct Row {
  double predicted, measured;
};

struct Kind {
  std::vector<Move> moves;
  Price price;  ///< Of one of them.

  Micros touched() const { return price.before * moves.size(); }
};

std::vector<Kind> kinds_of_move(const Replayer& replay, const Rules& rules, CostModel& costs, std::size_t most) {
  Graph graph = replay.cleaned();
  Rewriter rewriter(graph);
  const Simplifier simplifier(rules);
  RuleIndex index;
  for (const Rule& rule : rules) {
    if (rule.phase == Phase::portable || rule.phase == Phase::tuned) index.add(rule);
  }
  const auto windows_of = [&](const Move& move) {
    const Rewriter::Mark start = rewriter.mark();
    const bool applies = apply_move(rewriter, simplifier, move) == Rewriter::Outcome::applied;
    return applies ? windows_since(rewriter, start) : Windows{};
  };
  std::map<std::string, Kind> alike;
  for (const NodeId id : graph.sorted()) {
    for (const Match& match : index.match(graph, id)) {
      const Move move{{step_of(graph, match)}};
      const auto [before, after, estimated] = windows_of(move);
      if (!before || !after) continue;
      Kind& kind = alike[fmt::format("{} {} {} {}", match.rule->name, match.site.variant, estimated.before.count(),
                                     estimated.after.count())];
      kind.moves.push_back(move);
      kind.price = estimated;
    }
  }
  std::vector<Kind> kinds, priced;
  for (auto& [name, kind] : alike) kinds.push_back(std::move(kind));
  std::ranges::stable_sort(kinds, std::greater(), &Kind::touched);
  for (auto kind = kinds.begin(); kind != kinds.end() && priced.size() < most; ++kind) {
    const Windows windows = windows_of(kind->moves[kind->moves.size() / 2]);
    const auto price = costs(windows.before.value(), windows.after.value());
    if (price && price->gain() != Micros{}) priced.push_back({kind->moves, *price});
  }
  return priced;
}

void study(const fs::path& file, std::size_t most, std::vector<Row>& rows) {
  const RunOptions options{.target = "cpu", .threads = 1};
  Rules rules = builtin_rules();
  std::erase_if(rules, [](const Rule& rule) { return rule.name.starts_with("contrib-"); });
  const Model model = load_model(file, options);
  Workbench bench(options, static_cast<std::int64_t>(fs::file_size(file)));
  const Feed feed = workloads_for(file, model.graph, options, bench.runtime)[0].feed;
  KernelCache cache({}, bench.target->identity(), [](const std::string&) {});
  CostModel costs(*bench.target, cache);
  const Replayer replay(model, rules, INT64_MAX);
  const StagedModel cleaned = bench.stage.write(replay({}).model);
  for (const Kind& kind : kinds_of_move(replay, rules, costs, most)) {
    const RewrittenModel moved = replay(kind.moves);
    const Timing timing =
        time_models(*bench.target, {*cleaned, *bench.stage.write(moved.model)}, {&feed, 1}, whole_timing).workloads[0];
    const Row row =
        rows.emplace_back(kind.price.gain() * moved.moves.size() / timing.latencies[0], 1 - 1 / timing.speedup.median);
    const Step& step = kind.moves[0].steps[0];
    fmt::print("{:16} {:44} {:3} sites  predicted {:+6.1f}%  measured {:+6.1f}%\n", file.stem().string(),
               step.rule->name + " " + step.variant, moved.moves.size(), 100 * row.predicted, 100 * row.measured);
  }
}

double rank_correlation(const std::vector<Row>& rows) {
  double squares = 0;
  for (const Row& row : rows) {
    const auto gap = std::ranges::count_if(rows, [&](const Row& other) { return other.predicted < row.predicted; }) -
                     std::ranges::count_if(rows, [&](const Row& other) { return other.measured < row.measured; });
    squares += static_cast<double>(gap * gap);
  }
  const auto count = static_cast<double>(rows.size());
  return 1 - 6 * squares / (count * (count * count - 1));
}

void summarize(std::vector<Row> rows) {
  constexpr double noise = 0.02;
  fmt::print("{} moves, rank correlation {:.2f}\n", rows.size(), rank_correlation(rows));
  std::erase_if(rows, [](const Row& row) { return std::abs(row.measured) < noise; });
  const auto right = std::ranges::count_if(rows, [](const Row& row) { return row.predicted * row.measured > 0; });
  fmt::print("{} change the model by {}% or more, and {} of those have the predicted sign\n", rows.size(), 100 * noise,
             right);
}

}  // namespace
}  // namespace equigraph

int main(int count, char** words) try {
  if (count < 3) throw std::invalid_argument("usage: rank-moves MOVES MODEL.onnx...");
  std::vector<equigraph::Row> rows;
  for (const char* file : std::span(words, count).subspan(2)) equigraph::study(file, std::stoul(words[1]), rows);
  equigraph::summarize(rows);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}

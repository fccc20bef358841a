#include "check/calibration.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "check/blind_spots.h"
#include "check/precision.h"
#include "check/rounding.h"
#include "ops/facts.h"
#include "workload/edges.h"

namespace equigraph {
namespace {

const std::string not_checked = "the outputs were not checked, because ";

class Calibrator {
 public:
  Calibrator(Calibration& result, const CheckOptions& options, Runtime& runtime, Stage& stage)
      : result_(result), cases_(result.cases), options_(options), runtime_(runtime), stage_(stage) {}

  void run(const Workloads& workloads) {
    {
      RepeatableSession session = open(Level::none);
      take_references(session, workloads);
      if (!cases_.empty()) {
        take_further_values(session);
        if (!options_.fast_math) take_outliers(session);
        take_edges(session, workloads);
      }
    }
    if (cases_.empty()) result_.warnings = {not_checked + result_.obstacles.begin()->second};
    if (result_.loads.empty()) return;
    take_optimized_outputs();
    if (cases_.empty()) return;
    if (has_half_precision(graph())) take_half_precision_outputs();
    choose_what_to_watch();
  }

 private:
  const Graph& graph() const { return result_.original.graph; }
  RepeatableSession open(Level level) { return {runtime_, result_.file, level, result_.is_random}; }

  /// Throws `RuntimeFailure`.
  void add_case(RepeatableSession& session, const Workload& workload, std::size_t number) {
    const RunModel run = [&](const Feed& feed) { return session.run(feed); };
    const Instant start = now();
    Outputs outputs = run(workload.feed);
    result_.patience = std::max<Seconds>(result_.patience, Seconds(5) + 4 * (now() - start));
    std::vector<double> floors = rounding_floors(graph(), workload.feed, outputs, run);
    cases_.push_back({workload, number, false, std::move(outputs), std::move(floors)});
  }

  void take_references(RepeatableSession& session, const Workloads& workloads) {
    count_ = workloads.size();
    try {
      session.load();
    } catch (const RuntimeFailure& failure) {
      for (std::size_t i = 0; i < count_; ++i)
        result_.obstacles[i] = std::string("ONNX Runtime cannot load the original: ") + failure.what();
      return;
    }
    result_.loads.insert(Level::none);
    const Instant end = now() + options_.allowance;
    for (std::size_t i = 0; i < count_ && (workloads[i].is_timed || cases_.empty() || now() < end); ++i) {
      try {
        add_case(session, workloads[i], i);
      } catch (const RuntimeFailure& failure) {
        const std::string& obstacle = result_.obstacles[i] =
            std::string("the original fails on its inputs; give real ones with --inputs: ") + failure.what();
        if (workloads[i].is_timed)
          result_.warnings.push_back(
              fmt::format("the workload '{}' was left out, because {}", workloads[i].name, obstacle));
      }
    }
  }

  void take_further_values(RepeatableSession& session) {
    std::vector<Observation> observations;
    for (const Case& each : cases_) observations.push_back({&each.workload, &each.reference});
    Coverage coverage = cover_blind_spots(result_.original, observations, runtime_, stage_, options_.allowance);
    for (const Workload& workload : coverage.more) {
      try {
        add_case(session, workload, count_++);
      } catch (const RuntimeFailure& failure) {
        coverage.obstacle = failure.what();
        continue;
      }
      std::rotate(cases_.begin(), cases_.end() - 1, cases_.end());  // The first case is the one to glance at.
      result_.notes.push_back(
          fmt::format("Values are NaN or empty on the inputs, so the check also ran on '{}'.", workload.name));
    }
    result_.watch.witnesses = std::move(coverage.witnesses);
    if (!result_.watch.witnesses.empty())
      result_.notes.emplace_back("Values are NaN or empty on every input, so those before them were compared.");
    result_.is_blind = !coverage.obstacle.empty();
    if (result_.is_blind) result_.warnings.push_back(not_checked + coverage.obstacle);
  }

  void take_outliers(RepeatableSession& session) {
    constexpr int fewest_places = 2, most_places = 96, rounds = 24;
    const RunModel run = [&](const Feed& feed) { return session.run(feed, result_.patience); };
    const Instant end = now() + options_.allowance / 2;
    int places = 0;
    for (int round = 0; round < rounds; ++round) {
      for (Case& each : cases_) {
        for (const OutlierPlace& place : outlier_places(each.workload.feed, round)) {
          if (places == most_places || (places >= fewest_places && now() > end)) return;
          ++places;
          auto probe = probe_with_outliers(each.workload.feed, place, each.reference, run);
          result_.extremes.outliers |= probe.has_value();
          if (probe) each.outliers.push_back(std::move(*probe));
        }
      }
    }
  }

  void take_edges(RepeatableSession& session, const Workloads& workloads) {
    const InputAxes axes(graph());
    // The few elements that are left of an output may all be small, so they get the tolerance of the whole.
    std::vector<double> floors = cases_[0].floors;
    for (std::size_t i = 0; i < floors.size(); ++i) {
      for (const Tensor& part : cases_[0].reference[i].parts) floors[i] = std::max(floors[i], default_atol(part));
    }
    const Instant end = now() + options_.allowance;
    session.stop_repeating();
    for (Workload& edge : edge_workloads(graph(), axes, workloads)) {
      // An empty tensor is the likeliest to be refused, and mostly takes no time.
      const auto is_empty = [](const auto& input) { return input.second.count() == 0; };
      const bool is_quick = std::ranges::any_of(edge.feed, is_empty);
      if (now() > end + (is_quick ? 2 * options_.allowance : Seconds{})) continue;
      std::optional<Outputs> outputs = session.attempt(edge.feed, result_.patience);
      if (!outputs) continue;
      if (!edge.may_be_refused) result_.extremes.edges.push_back(extents_of(edge.feed, axes));
      cases_.push_back({std::move(edge), count_++, true, std::move(*outputs), floors});
    }
  }

  /// Whether the outputs with the optimizer on are the reference's, or differ from them as integer kernels do.
  bool adopt(Case& each, const Outputs& optimized, const Difference& found) const {
    // Those kernels differ from the float reference by a few steps. An original that moves by more than this share of
    // its outputs amplifies rounding without bound, and no two files of it would agree.
    constexpr double chaotic_share = 0.25;
    const bool is_by_steps = result_.is_quantized && found.fault == Fault::values && std::isfinite(found.excess) &&
                             found.error < chaotic_share * found.magnitude;
    if (!found.agrees() && !is_by_steps) return false;
    each.moves_with_optimizer = !found.agrees();
    each.deployed[Setup::optimizer] = found.agrees() && !result_.is_quantized ? each.reference : optimized;
    return true;
  }

  void take_optimized_outputs() {
    const auto against_reference = [&](const Case& each, const Outputs& outputs) {
      return difference(each.reference, outputs, result_.tolerance, each.floors);
    };
    Difference fault;
    std::set<std::size_t> unrepeatable;
    try {
      RepeatableSession session = open(Level::all);
      session.load();
      result_.loads.insert(Level::all);
      for (Case& each : cases_) {
        if (each.is_edge) session.stop_repeating();
        const std::optional<Outputs> outputs =
            each.is_edge ? session.attempt(each.workload.feed, result_.patience) : session.run(each.workload.feed);
        const Difference found = outputs && result_.has_values(each) ? against_reference(each, *outputs) : Difference{};
        if (!outputs || adopt(each, *outputs, found) || each.is_edge) continue;
        if (fault.agrees() && !against_reference(each, open(Level::none).run(each.workload.feed)).agrees()) {
          unrepeatable.insert(each.number);
        } else if (!first_choice(graph()).empty()) {
          each.deployed[Setup::optimizer] = each.reference;  // It may only have broken a near tie the other way.
        } else {
          fault.merge(found);
        }
      }
    } catch (const RuntimeFailure& failure) {
      fault = Difference::of_failure(failure);
      for (Case& each : cases_) {
        each.deployed.erase(Setup::optimizer);
        result_.obstacles[each.number] =
            std::string("the original fails with ONNX Runtime's optimizer on: ") + failure.what();
      }
    }
    if (cases_.empty()) return;
    std::erase_if(cases_, [&](const Case& each) {
      return unrepeatable.contains(each.number) || (each.is_edge && !unrepeatable.empty());
    });
    if (cases_.empty()) {
      result_.warnings.push_back(not_checked + "the original's outputs differ from run to run");
    } else if (!fault.agrees()) {
      result_.warnings.push_back(fmt::format("{} ({}), so there the result was checked with it off",
                                             fault.fault != Fault::refused
                                                 ? "the original's own outputs change with ONNX Runtime's optimizer on"
                                                 : "ONNX Runtime's own optimizer fails on the original model",
                                             fault.cause));
    }
  }

  void take_half_precision_outputs() try {
    for (const Rounding rounding : {Rounding::none, Rounding::every_result}) {
      RepeatableSession session(runtime_, stage_.write(widened(result_.original, rounding)), Level::none,
                                result_.is_random);
      for (Case& each : cases_) {
        if (each.is_edge) continue;
        Outputs outputs = session.run(widened(each.workload.feed));
        (rounding == Rounding::none ? each.exact : each.deployed[Setup::half_precision]) = std::move(outputs);
      }
    }
  } catch (const RuntimeFailure& failure) {
    result_.warnings.push_back(
        std::string("the model does not run in float32, so its rounding was checked only as the CPU "
                    "provider does it: ") +
        failure.what());
  }

  void choose_what_to_watch() {
    result_.watch.quantizers = result_.guards_quantizers;
    for (const Case& each : cases_) {
      for (std::size_t i = 0; i < each.reference.size() && !each.is_edge; ++i) {
        result_.watch.saturations |=
            is_near_zero(each.reference[i]) && saturating_source(graph(), graph().outputs().at(i).value);
      }
    }
  }

  Calibration& result_;
  std::vector<Case>& cases_;
  const CheckOptions& options_;
  Runtime& runtime_;
  Stage& stage_;
  std::size_t count_ = 0;  ///< The number of the next case that is added.
};

}  // namespace

bool Case::is_in(Setup setup) const {
  return setup == Setup::reference || (setup == Setup::outliers ? !outliers.empty() : deployed.contains(setup));
}

Calibration calibrate(const Model& original, StagedModel file, const Workloads& workloads, const CheckOptions& options,
                      Runtime& runtime, Stage& stage) {
  Calibration result{inlined(original, stage), std::move(file), options.tolerance};
  const Graph& graph = result.original.graph;
  result.is_random = has_random_operators(graph);
  result.is_quantized = is_quantized(graph);
  // A user who gives a tolerance says how much a step may move.
  result.guards_quantizers = !options.tolerance.rtol && !options.tolerance.atol && has_quantizer(graph);
  Calibrator(result, options, runtime, stage).run(workloads);
  // What the runs did not show, such as a branch that none took, may take any extremes.
  const bool is_unseen = result.cases.empty() || result.is_blind;
  const auto is_branching = [](const Graph&, const Node& node) { return has_trait(node, Trait::branches); };
  result.extremes.outliers |= !options.fast_math && (is_unseen || has_node(graph, is_branching));
  if (result.cases.empty()) {
    const InputAxes axes(graph);
    for (const Workload& edge : edge_workloads(graph, axes, workloads))
      if (!edge.may_be_refused) result.extremes.edges.push_back(extents_of(edge.feed, axes));
  }
  return result;
}

}  // namespace equigraph

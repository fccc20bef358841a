#include "precision/error_budget.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "precision/faint_inputs.h"

namespace equigraph {
namespace {

/// By the number of inputs. On the next input, an error that was fitted to one is typically 2.4 times as large, and one
/// that was fitted to two 1.4 times.
constexpr std::array spent_shares{1.0 / 3, 0.6, 0.75, 0.75, 0.9, 0.9, 1.0};

constexpr std::size_t inputs_for_each_held_back = 3;

}  // namespace

ErrorBudget::ErrorBudget(double budget, const Workloads& workloads, std::vector<std::size_t> given,
                         const Calibration& standard, Target& target, Runtime& runtime)
    : budget_(budget), numbers_(std::move(given)), standard_(standard), target_(target), runtime_(runtime) {
  for (const std::size_t number : numbers_) inputs_.push_back(workloads[number]);
  if (!standard.is_random) return;
  RepeatableSession session(runtime, standard.file, Level::all, false);  // The inputs may turn the noise off.
  is_random_ = std::ranges::any_of(inputs_, [&](const Workload& input) {
    const Outputs first = session.run(input.feed);
    return relative_error(first, session.run(input.feed)) > 0;
  });
}

double ErrorBudget::spendable() const {
  return budget_ * spent_shares.at(std::min(inputs_.size(), spent_shares.size()) - 1);
}

std::string ErrorBudget::caveat() const {
  if (inputs_.size() >= spent_shares.size()) return "";
  return fmt::format(
      "{}, so only {:.3g}% of the {:.3g}% were spent, to leave room for other inputs; give {} or more varied ones",
      inputs_.size() == 1                          ? "one input is too few to hold any back"
      : inputs_.size() < inputs_for_each_held_back ? "two inputs are too few to hold any back"
                                                   : fmt::format("{} inputs are few", inputs_.size()),
      100 * spendable(), 100 * budget_, spent_shares.size());
}

bool ErrorBudget::is_held_back(std::size_t input) const { return (input + 1) % inputs_for_each_held_back == 0; }

std::vector<Feed> ErrorBudget::all_feeds() const {
  std::vector<Feed> feeds;
  for (const Workload& input : inputs_) feeds.push_back(input.feed);
  return feeds;
}

std::vector<Feed> ErrorBudget::fitting_feeds() const {
  std::vector<Feed> feeds;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (!is_held_back(i)) feeds.push_back(inputs_[i].feed);
  }
  return feeds;
}

std::vector<Outputs> ErrorBudget::outputs_of(RepeatableSession& session) const {
  std::vector<Outputs> outputs;
  for (const Workload& input : inputs_) outputs.push_back(session.run(input.feed));
  return outputs;
}

// The calibration has them, unless it ran out of time.
std::vector<Outputs> ErrorBudget::original_outputs() const {
  RepeatableSession session(runtime_, standard_.file, Level::all, is_random_);
  std::vector<Outputs> outputs;
  for (const Workload& input : inputs_) {
    const auto known = std::ranges::find_if(standard_.cases, [&](const Case& each) {
      return each.deployed.contains(Setup::optimizer) && each.workload.feed == input.feed;
    });
    outputs.push_back(known != standard_.cases.end() ? known->deployed.at(Setup::optimizer) : session.run(input.feed));
  }
  return outputs;
}

std::vector<Outputs> ErrorBudget::deployed_outputs_of(const fs::path& file) const {
  const std::vector<Feed> feeds = all_feeds();
  std::vector<Outputs> outputs;
  const std::size_t for_each_load = is_random_ ? 1 : feeds.size();
  for (std::size_t first = 0; first < feeds.size(); first += for_each_load) {
    for (const auto& loaded : target_.load_for_each(file, std::span(feeds).subspan(first, for_each_load)))
      outputs.push_back(loaded->run_as_deployed());
  }
  return outputs;
}

ErrorBudget::Measurement ErrorBudget::compare(const std::vector<Outputs>& want, const std::vector<Outputs>& got) const {
  Measurement found;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    found.inputs.push_back({inputs_[i].name, relative_error(want[i], got[i]), is_held_back(i)});
    found.absolute[numbers_[i]] = difference(want[i], got[i]).error;
    found.excess = std::max(found.excess, found.inputs.back().error / spendable());
  }
  return found;
}

double ErrorBudget::excess_when_faint(RepeatableSession& session, const Model& exact, const Laboratory& laboratory) {
  if (!faint_) {
    std::vector<std::pair<Feed, Outputs>> answered;
    RepeatableSession reference = laboratory.open(with_saturations_shown(exact));
    for (Feed& feed : faint_copies(all_feeds())) {
      if (auto outputs = reference.attempt(feed, standard_.patience))
        answered.emplace_back(std::move(feed), std::move(*outputs));
    }
    faint_ = std::move(answered);
  }
  double worst = 0;
  for (const auto& [feed, want] : *faint_) worst = std::max(worst, relative_error(want, session.run(feed)));
  return worst / spendable();
}

ErrorBudget::Measurement ErrorBudget::of_model(const Model& model, bool has_fixed_scales, const Model& exact,
                                               const Laboratory& laboratory, Stage& stage) try {
  if (exact_.empty()) {
    RepeatableSession reference = laboratory.open(with_saturations_shown(exact));
    exact_ = outputs_of(reference);
  }
  const Model shown = with_saturations_shown(model);
  if (target_.has_own_kernels()) return compare(exact_, deployed_outputs_of(*stage.write(shown)));
  RepeatableSession session = laboratory.open(shown);
  Measurement found = compare(exact_, outputs_of(session));
  if (has_fixed_scales) found.excess = std::max(found.excess, excess_when_faint(session, exact, laboratory));
  return found;
} catch (const RuntimeFailure&) {
  return {.excess = INFINITY};
}

ErrorBudget::Measurement ErrorBudget::of_file(const Model& model, const fs::path& file, const Laboratory& laboratory,
                                              Stage& stage) try {
  exact_.clear();
  faint_.reset();
  const StagedModel repeatable = repeatable_file(model, file, stage);
  RepeatableSession session(runtime_, repeatable, Level::all, false);
  for (const Case& each : standard_.cases) {
    if (each.is_edge && each.is_in(Setup::optimizer)) session.run(each.workload.feed, standard_.patience);
  }
  if (target_.measures()) return compare(original_outputs(), deployed_outputs_of(*repeatable));
  RepeatableSession rounded = laboratory.open(model);
  return compare(original_outputs(), outputs_of(rounded));
} catch (const RuntimeFailure&) {
  return {.excess = INFINITY};
}

}  // namespace equigraph

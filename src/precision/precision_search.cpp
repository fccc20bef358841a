#include "precision/precision_search.h"

#include <fmt/format.h>
#include <tbb/parallel_for_each.h>

#include <cmath>

#include "precision/prices.h"

namespace equigraph {

Laboratory PrecisionSearch::laboratory() const {
  return {parts_.runtime, parts_.stage, assembler_->base(), layers_, parts_.budget.is_random()};
}

std::vector<LoweredModel> PrecisionSearch::propose(const std::vector<Move>& moves) try {
  deadline_ = std::max(deadline_, now() + least_time_);
  assembler_.emplace(parts_.replay, moves, hints_.has_value());
  layers_ = lowerable_layers(assembler_->base().graph);
  if (layers_.empty() || (hints_ && hints_->empty())) return {};
  parts_.narrator.begin("timing the layers in lower precision", deadline_);
  price();
  if (std::ranges::all_of(items_, [](const Item& item) { return item.offers.empty(); })) return {};
  parts_.narrator.begin("measuring the error of each layer");
  ranges_ = laboratory().ranges(parts_.budget.fitting_feeds(), parts_.forms);
  fit_recipes();
  if (hints_) {
    Selection all;
    for (const Item& item : items_) all.push_back(item.offers.empty() ? stays_exact : 0);
    if (LoweredModel planned = assemble(all); excess_of(planned) <= 1) return {std::move(planned)};
    parts_.narrator.warn(
        "the plan's precisions are over --max-error on this model and these inputs, so fewer layers were lowered");
  }
  measure_errors();
  parts_.narrator.begin("choosing the precision of each layer");
  std::vector<LoweredModel> proposals;
  if (std::optional<LoweredModel> own = own_choice()) proposals.push_back(std::move(*own));
  for (const Selection& stock : stock_selections()) {
    if (LoweredModel lowered = assemble(stock); excess_of(lowered) <= 1) proposals.push_back(std::move(lowered));
    if (now() > deadline_) break;
  }
  return proposals;
} catch (const RuntimeFailure& failure) {
  parts_.narrator.warn(
      fmt::format("no precision was lowered, because the errors could not be measured: {}", failure.what()));
  return {};
}

void PrecisionSearch::price() {
  constexpr double share_of_time = 0.3;
  items_ = price_forms(parts_.target, *assembler_, layers_, parts_.forms, workloads_, after_share(share_of_time));
  if (hints_) keep_hinted();
  link_chains(assembler_->base().graph, layers_, parts_.forms, items_);
}

// A hint that does not pay here is still tried: the whole model's timing decides on a plan.
void PrecisionSearch::keep_hinted() {
  std::vector<Item> hinted(layers_.size());
  int unfit = 0;
  for (const LoweringHint& hint : *hints_) {
    const auto layer = std::ranges::find_if(
        layers_, [&](const FloatLayer& each) { return each.name == hint.layer && each.scope == hint.scope; });
    const auto form = std::ranges::find_if(
        parts_.forms, [&](const Form& each) { return each.rule == hint.rule && each.variant == hint.variant; });
    if (layer == layers_.end() || form == parts_.forms.end()) {
      ++unfit;
      continue;
    }
    const std::vector<Offer>& offers = items_[layer - layers_.begin()].offers;
    const auto number = static_cast<int>(form - parts_.forms.begin());
    const auto priced = std::ranges::find(offers, number, &Offer::form);
    hinted[layer - layers_.begin()].offers = {priced == offers.end() ? Offer{number, 0} : *priced};
  }
  items_ = std::move(hinted);
  if (unfit > 0)
    parts_.narrator.warn(fmt::format(
        "{} of the plan's precisions are for another target, other flags or other layers, and were left out", unfit));
}

void PrecisionSearch::fit_recipes() {
  for (int i = 0; i < std::ssize(layers_); ++i) {
    for (const Offer& offer : items_[i].offers) recipes_[{i, offer.form}];
  }
  tbb::parallel_for_each(recipes_, [&](auto& entry) {
    check_interrupt();
    const FloatLayer& layer = layers_[entry.first.first];
    const Seen *input = ranges_.of(layer.scope, layer.input), *result = ranges_.of(layer.scope, layer.result);
    if (input && result && std::ssize(input->means) == layer.channels())
      entry.second = parts_.forms[entry.first.second].fit(layer, *input, *result);
  });
  for (int i = 0; i < std::ssize(layers_); ++i)
    std::erase_if(items_[i].offers, [&](const Offer& offer) { return !recipes_[{i, offer.form}]; });
}

// A run for each form of each layer would take too long. So one form a layer is followed to the outputs, and the others
// are set beside it by their errors at the layer itself.
void PrecisionSearch::measure_errors() {
  constexpr double local_share = 0.2, followed_share = 0.55;
  std::vector<Laboratory::Trial> trials;
  for (int i = 0; i < std::ssize(layers_); ++i) {
    for (const Offer& offer : items_[i].offers) trials.push_back({i, recipes_[{i, offer.form}]});
  }
  if (trials.empty()) return;
  const std::vector<Feed> feeds = parts_.budget.fitting_feeds();
  std::vector<LocalErrors> local = laboratory().local_errors(trials, feeds, after_share(local_share));
  std::vector<Laboratory::Trial> followed;
  std::vector<LocalErrors> followed_errors(local.size());
  for (std::size_t trial = 0; Item& item : items_) {
    std::optional<std::pair<std::pair<bool, double>, std::size_t>> mildest;
    for (Offer& offer : item.offers) {
      offer.error = NAN;
      for (LocalErrors& feed : local) {
        std::optional<double>& error = feed.errors[trial];
        if (error && !std::isfinite(*error)) error = 1;
        if (error) offer.error = std::fmax(offer.error, *error);
      }
      const std::pair rank(parts_.forms[offer.form].is_nearly_exact, offer.error);
      if (!std::isnan(offer.error) && (!mildest || rank < mildest->first)) mildest = {rank, trial};
      ++trial;
    }
    std::erase_if(item.offers, [](const Offer& offer) { return std::isnan(offer.error); });
    if (!mildest) continue;
    followed.push_back(trials[mildest->second]);
    for (std::size_t feed = 0; feed < local.size(); ++feed)
      followed_errors[feed].errors.push_back(local[feed].errors[mildest->second]);
  }
  if (followed.empty()) return;
  const std::vector<double> factors =
      laboratory().follow(followed, followed_errors, feeds, after_share(followed_share));
  for (std::size_t i = 0; i < followed.size(); ++i) {
    for (Offer& offer : items_[followed[i].layer].offers) offer.error *= factors[i];
  }
}

LoweredModel PrecisionSearch::assemble(const Selection& selection) const {
  std::vector<Lowering> lowerings;
  for (int i = 0; i < std::ssize(layers_); ++i) {
    if (selection[i] == stays_exact) continue;
    const Offer& offer = items_[i].offers[selection[i]];
    const double conversions = offer.gain - gain_of(items_, selection, i);
    lowerings.push_back({layers_[i], &parts_.forms[offer.form], recipes_.at({i, offer.form}),
                         (offer.first_gain - conversions) * workloads_[0].latency});
  }
  return (*assembler_)(lowerings, ranges_);
}

double PrecisionSearch::excess_of(const LoweredModel& lowered) {
  const bool has_fixed_scales =
      std::ranges::any_of(lowered.lowerings, [](const Lowering& each) { return each.form->has_fixed_scales; });
  return parts_.budget
      .of_model(lowered.rewritten.model, has_fixed_scales, assembler_->base(), laboratory(), parts_.stage)
      .excess;
}

// Squared errors add well enough to rank layers, but not to promise. So each built model corrects the next allowance.
std::optional<LoweredModel> PrecisionSearch::own_choice() {
  constexpr int most_builds = 8, builds_in_any_case = 4;
  constexpr double aim = 0.96, close_enough = 0.9, steepest_cut = 0.1, overestimate = 2.5;
  std::optional<LoweredModel> best;
  std::set<Selection> tried{Selection(items_.size(), stays_exact)};
  double allowance = std::pow(aim * parts_.budget.spendable(), 2), holds = 0, breaks = INFINITY;
  allowance_ = allowance;
  for (int build = 0; build < most_builds && (now() < deadline_ || (!best && build < builds_in_any_case)); ++build) {
    Selection selection = best_within(items_, allowance);
    // The next layer may be a large step, whose predicted error is too high, or one layer may have spoilt the last
    // build.
    if (tried.contains(selection))
      selection = best_within(items_, std::isinf(breaks) ? overestimate * allowance : std::sqrt(allowance * breaks));
    if (!tried.insert(selection).second) break;
    LoweredModel lowered = assemble(selection);
    const double predicted = error_of(items_, selection), excess = excess_of(lowered);
    const double corrected = predicted * std::pow(std::max(aim / excess, steepest_cut), 2);
    if (excess <= 1 && (!best || gain_of(items_, selection) > gain_of(items_, chosen_))) {
      best = std::move(lowered);
      chosen_ = selection;
      allowance_ = std::max(predicted, corrected);
    }
    if (!best) allowance_ = corrected;
    if (excess <= 1 && excess > close_enough) break;
    (excess <= 1 ? holds : breaks) = predicted;
    allowance = holds < corrected && corrected < breaks ? corrected : std::sqrt(holds * breaks);
  }
  return best;
}

std::vector<Selection> PrecisionSearch::stock_selections() const {
  constexpr double hopeless = 6;  // Times the allowance. The measured error has been as low as half the predicted one.
  std::vector<Selection> selections;
  Selection joined(items_.size(), stays_exact);
  for (int form = 0; form < std::ssize(parts_.forms) && !hints_; ++form) {
    if (!parts_.forms[form].is_stock) continue;
    Selection& selection = selections.emplace_back(items_.size(), stays_exact);
    for (std::size_t i = 0; i < items_.size(); ++i) {
      const auto offer = std::ranges::find(items_[i].offers, form, &Offer::form);
      if (offer != items_[i].offers.end()) selection[i] = static_cast<int>(offer - items_[i].offers.begin());
      if (joined[i] == stays_exact) joined[i] = selection[i];
    }
  }
  if (std::ranges::count(selections, joined) == 0) selections.push_back(joined);
  std::erase_if(selections, [&](const Selection& each) {
    return each == chosen_ || gain_of(items_, each) <= 0 || error_of(items_, each) > hopeless * allowance_.value_or(0);
  });
  std::ranges::stable_sort(selections, std::greater(), [&](const Selection& each) { return gain_of(items_, each); });
  return selections;
}

ErrorBudget::Measurement PrecisionSearch::measure(const Model& model, const fs::path& file) {
  return parts_.budget.of_file(model, file, laboratory(), parts_.stage);
}

std::optional<double> PrecisionSearch::gain_at(double multiple) const {
  if (!allowance_) return std::nullopt;
  return gain_of(items_, best_within(items_, *allowance_ * multiple * multiple));
}

}  // namespace equigraph

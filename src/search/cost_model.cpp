#include "search/cost_model.h"

#include <algorithm>
#include <array>
#include <utility>

#include "search/window.h"

namespace equigraph {
namespace {

/// Gains in this range, as shares of the time before, could be noise either way, and so need two timings.
constexpr double doubtful_loss = -0.02, doubtful_gain = 0.2;
/// Kernels that run this long even out most of the noise by themselves, and are costly to time again.
constexpr Micros long_kernels{2000};
constexpr double doubtful_long_gain = 0.06;

bool is_near_tie(const Price& price) {
  const double highest = price.before > long_kernels ? doubtful_long_gain : doubtful_gain;
  return doubtful_loss * price.before < price.gain() && price.gain() < highest * price.before;
}

std::vector<std::string> signatures_of(const std::vector<Kernel>& kernels) {
  std::vector<std::string> signatures(kernels.size());
  std::ranges::transform(kernels, signatures.begin(), &Kernel::signature);
  return signatures;
}

template <class TimeOf>
std::optional<Price> total(const std::map<std::string, int>& surplus, TimeOf time_of) {
  Price price;
  for (const auto& [signature, count] : surplus) {
    const std::optional<Micros> time = time_of(signature);
    if (!time) return std::nullopt;
    (count > 0 ? price.before : price.after) += *time * std::abs(count);
  }
  return price;
}

}  // namespace

std::optional<Price> CostModel::operator()(const Model& before, const Model& after) {
  const std::pair key{fingerprint(before.graph), fingerprint(after.graph)};
  const auto [entry, is_new] = prices_.try_emplace(key);
  if (!is_new) return entry->second;
  try {
    std::optional<Profile> profile;
    if (!cache_.lowering(key.second)) profile = target_.profile(std::array{&before, &after});
    if (profile) {
      cache_.store_lowering(key.first, signatures_of(profile->kernels[0]));
      cache_.store_lowering(key.second, signatures_of(profile->kernels[1]));
    }
    Surplus surplus;
    for (const std::string& signature : kernels_of(before, key.first)) ++surplus[signature];
    for (const std::string& signature : kernels_of(after, key.second)) --surplus[signature];
    std::erase_if(surplus, [](const auto& kernel) { return kernel.second == 0; });
    return entry->second = price(before, after, surplus, profile ? &profile->times : nullptr);
  } catch (const CannotRun&) {
    return std::nullopt;
  }
}

bool CostModel::can_time(const Model& model) try {
  std::set<std::string> untimed;
  for (const std::string& signature : kernels_of(model, fingerprint(model.graph))) {
    if (!cache_.time(signature)) untimed.insert(signature);
  }
  if (untimed.empty()) return true;
  const KernelTimes times = target_.time(std::array{&model}, untimed);
  remember(times);
  return std::ranges::all_of(untimed, [&](const std::string& signature) { return times.contains(signature); });
} catch (const CannotRun&) {
  return false;
}

std::optional<Price> CostModel::price(const Model& before, const Model& after, const Surplus& surplus,
                                      const KernelTimes* fresh) {
  int samples = INT32_MAX;
  const auto cached = total(surplus, [&](const std::string& signature) -> std::optional<Micros> {
    const auto entry = cache_.time(signature);
    samples = std::min(samples, entry ? entry->samples : 0);
    return entry ? std::optional(entry->time) : std::nullopt;
  });
  if (cached && !fresh && (samples > 1 || !measures() || !is_near_tie(*cached))) return cached;

  // Times that were taken together compare better than those in the cache, which the machine has drifted from.
  std::set<std::string> wanted;
  for (const auto& [signature, count] : surplus) wanted.insert(signature);
  const auto measure = [&] {
    const KernelTimes times =
        fresh ? *std::exchange(fresh, nullptr) : target_.time(std::array{&before, &after}, wanted);
    remember(times);
    return total(surplus, [&](const std::string& signature) {
      return times.contains(signature) ? std::optional(times.at(signature)) : std::nullopt;
    });
  };
  const auto first = measure();
  if (!first || !measures() || !is_near_tie(*first)) return first;
  const auto second = measure();
  return second ? std::optional(Price{(first->before + second->before) / 2, (first->after + second->after) / 2})
                : first;
}

std::vector<std::string> CostModel::kernels_of(const Model& model, std::uint64_t fingerprint) {
  if (auto known = cache_.lowering(fingerprint)) return std::move(*known);
  std::vector<std::string> signatures = signatures_of(target_.lower(model));
  cache_.store_lowering(fingerprint, signatures);
  return signatures;
}

// The kernels that were timed again show how far the machine's speed has drifted. New times are scaled back by that.
void CostModel::remember(const KernelTimes& times) {
  constexpr int longest_memory = 8;
  Micros then{}, now{}, all{};
  for (const auto& [signature, time] : times) {
    all += time;
    if (const auto entry = cache_.time(signature)) {
      then += entry->time;
      now += time;
    }
  }
  const double scale = now > all / 10 ? then / now : 1;
  for (const auto& [signature, time] : times) {
    const auto [mean, samples] = cache_.time(signature).value_or(KernelCache::Entry{{}, 0});
    cache_.store_time(signature, {mean + (time * scale - mean) / (samples + 1), std::min(samples + 1, longest_memory)});
  }
}

}  // namespace equigraph

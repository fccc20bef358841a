#include "target/timing.h"

#include <algorithm>
#include <cmath>

#include "support/interrupt.h"

namespace equigraph {
namespace {

constexpr int usual_loads = 8;
constexpr Micros shortest_turn{10'000};

/// How much timing a model needs. The noise of a long run averages out within it, so each round is a sample of its own.
struct Effort {
  explicit Effort(Seconds run) : is_slow(run > Seconds(0.4)) {}

  bool is_slow;
  int loads = is_slow ? 1 : 3, rounds = is_slow ? 4 : 3;
  /// A runtime may take fresh memory in its second run too, for the plan that it made in the first. A median of rounds
  /// leaves that run out, but a sample of its own would not.
  int warm_ups = is_slow ? 2 : 1;
};

/// The times of one or two models on one workload.
class Stopwatch {
 public:
  explicit Stopwatch(std::size_t models) : times_(models) {}

  /// Takes over freshly loaded models, and returns how long the first one's first run took.
  Micros start(std::vector<std::unique_ptr<Executable>> loaded) {
    loaded_ = std::move(loaded);
    std::vector<Micros> first;
    for (const auto& model : loaded_) first.push_back(model->time(1));
    // Both sides make the same runs, so that seeded random operators give them the same work.
    const Micros usual = times_[0].empty() ? first[0] : Micros(times_[0].back());
    runs_ = static_cast<int>(std::clamp(shortest_turn / usual, 1.0, 1000.0));
    return first[0];
  }

  void warm_up() {
    for (const auto& model : loaded_) model->time(1);
  }

  /// Runs each model in turn, and returns the first one's time over the last one's.
  double round() {
    check_interrupt();
    // A first run brings the weights back into the caches. Those of a slow model would not stay there anyway.
    const bool warms_up = times_[0].empty() ? runs_ > 1 : Micros(times_[0].back()) < 5 * shortest_turn;
    const std::size_t first = times_[0].size();
    for (std::size_t turn = 0; turn < loaded_.size(); ++turn) {
      const std::size_t side = (first + turn) % loaded_.size();
      if (warms_up) loaded_[side]->time(1);
      times_[side].push_back(loaded_[side]->time(runs_).count());
    }
    return times_.front().back() / times_.back().back();
  }

  /// Of one round, or of several on a slow model's quick workload.
  void add_short_sample() {
    constexpr Micros enough{100'000};
    std::vector<double> rounds;
    for (Micros spent{}; spent < enough; spent += std::max(Micros(times_[0].back()) * runs_, shortest_turn))
      rounds.push_back(round());
    ratios.push_back(median(rounds));
  }

  void stop() { loaded_.clear(); }

  Timing result() const {
    Timing timing{{}, ratio_interval(ratios)};
    // The ratio of two medians is not the median of the ratios, which is the better figure: drift cancels in it.
    const double centre = std::sqrt(median(times_.front()) * median(times_.back()));
    timing.latencies.emplace_back(centre * std::sqrt(timing.speedup.median));
    if (times_.size() > 1) timing.latencies.emplace_back(centre / std::sqrt(timing.speedup.median));
    return timing;
  }

  std::vector<double> ratios;  ///< Independent samples of the speed-up.

 private:
  std::vector<std::unique_ptr<Executable>> loaded_;
  std::vector<std::vector<double>> times_;
  int runs_ = 1;
};

Interval geometric_mean(const std::vector<Stopwatch>& watches) {
  std::vector<double> means(watches[0].ratios.size(), 1);
  for (const Stopwatch& watch : watches) {
    for (std::size_t i = 0; i < means.size(); ++i)
      means[i] *= std::pow(watch.ratios[i], 1 / static_cast<double>(watches.size()));
  }
  return ratio_interval(means);
}

Speed speed_shown_by(const std::vector<Stopwatch>& watches) {
  std::vector<Interval> speedups;
  for (const Stopwatch& watch : watches) speedups.push_back(ratio_interval(watch.ratios));
  return speed_of(std::move(speedups), geometric_mean(watches));
}

bool is_undecided(const std::vector<Stopwatch>& watches) {
  const Speed speed = speed_shown_by(watches);
  return speed == Speed::seems_faster || speed == Speed::seems_slower;
}

/// A further round of a slow model tells as much as one of a further load, which would have to warm up first.
void add_rounds_while_undecided(std::vector<Stopwatch>& watches, Instant deadline) {
  constexpr std::size_t most_samples = 12;
  while (now() < deadline && watches[0].ratios.size() < most_samples && is_undecided(watches)) {
    for (Stopwatch& watch : watches) watch.add_short_sample();
  }
}

Profile profile_of(Target& target, const std::vector<const Model*>& models, const Feed& feed) {
  if (auto profile = feed.empty() ? target.profile(models) : target.profile_on(models, feed))
    return std::move(*profile);
  Profile profile;
  std::set<std::string> wanted;
  for (const Model* model : models) {
    for (const Kernel& kernel : profile.kernels.emplace_back(target.lower(*model))) wanted.insert(kernel.signature);
  }
  profile.times = target.time(models, wanted);
  return profile;
}

}  // namespace

Timings time_models(Target& target, const std::vector<fs::path>& models, std::span<const Feed> feeds, Seconds duration,
                    Seconds overtime) {
  const Instant deadline = now() + duration;
  const std::size_t count = models.size();
  std::vector<Stopwatch> watches;
  for (std::size_t feed = 0; feed < feeds.size(); ++feed) watches.emplace_back(count);
  Timings timings{.nodes_on_cpu = std::vector<std::optional<int>>(count)};
  std::optional<Effort> effort;
  Seconds last_load{};
  const auto goes_on = [&](int load) {
    if (!effort || load < effort->loads || now() + last_load / 2 < deadline) return true;
    return now() + last_load < deadline + overtime && is_undecided(watches);
  };
  for (int load = 0; goes_on(load); ++load) {
    const Instant start = now();
    std::vector<std::vector<std::unique_ptr<Executable>>> by_feed(feeds.size());
    for (auto& loaded : by_feed) loaded.resize(count);
    for (std::size_t turn = 0; turn < count; ++turn) {
      const std::size_t side = (turn + load) % count;
      auto loaded = target.load_for_each(models[side], feeds);
      timings.nodes_on_cpu[side] = loaded[0]->nodes_on_cpu();
      for (std::size_t feed = 0; feed < feeds.size(); ++feed) by_feed[feed][side] = std::move(loaded[feed]);
    }
    Micros run{};
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) run += watches[feed].start(std::move(by_feed[feed]));
    if (!effort) effort.emplace(run);
    // Each workload gets an equal part of this load's time, so a quick one gets more rounds.
    const Seconds part = (start + duration / usual_loads - now()) / static_cast<double>(feeds.size());
    for (Stopwatch& watch : watches) {
      for (int warmed = 1; warmed < effort->warm_ups; ++warmed) watch.warm_up();
      if (effort->is_slow) {
        for (int sample = 0; sample < effort->rounds; ++sample) watch.add_short_sample();
        continue;
      }
      std::vector<double> rounds;
      for (const Instant end = now() + part; std::ssize(rounds) < effort->rounds || now() < end;)
        rounds.push_back(watch.round());
      watch.ratios.push_back(median(rounds));
    }
    if (effort->is_slow && load == 0) add_rounds_while_undecided(watches, now() + overtime);
    for (Stopwatch& watch : watches) watch.stop();
    last_load = now() - start;
  }
  for (const Stopwatch& watch : watches) timings.workloads.push_back(watch.result());
  timings.speedup = geometric_mean(watches);
  timings.speed = speed_shown_by(watches);
  return timings;
}

Seconds shortest_timing(Seconds load, Seconds run) {
  const Effort effort(run);
  return 2 * effort.loads * (load + (effort.warm_ups + effort.rounds) * run);
}

std::vector<std::vector<KernelTime>> time_kernels(Target& target, const std::vector<const Model*>& models,
                                                  const Feed& feed) {
  const auto [lowered, times] = profile_of(target, models, feed);
  std::vector<std::vector<KernelTime>> result(models.size());
  for (std::size_t side = 0; side < models.size(); ++side) {
    for (const Kernel& kernel : lowered[side]) {
      const auto time = times.find(kernel.signature);
      if (time != times.end()) result[side].push_back({kernel.op_type, kernel.value, time->second.count() / 1000});
    }
  }
  return result;
}

Platform platform_of(const Target& target) {
  const TargetIdentity& identity = target.identity();
  return {identity.name, identity.device, identity.libraries, identity.settings, identity.executor};
}

}  // namespace equigraph

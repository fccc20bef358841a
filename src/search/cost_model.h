#pragma once

#include <map>
#include <optional>

#include "target/cache.h"

namespace equigraph {

/// The time of the kernels in which two graphs differ. Those that both have cancel exactly, whatever the noise.
struct Price {
  Micros before{}, after{};

  Micros gain() const { return before - after; }
};

/// Prices a change from kernel times, and times only what the cache cannot settle.
class CostModel {
 public:
  CostModel(Target& target, KernelCache& cache) : target_(target), cache_(cache) {}

  const Target& target() const { return target_; }
  bool measures() const { return target_.measures(); }
  /// Nothing if the target cannot run both graphs, or cannot time a kernel in which they differ.
  std::optional<Price> operator()(const Model& before, const Model& after);
  /// Whether the target has a time for every kernel of this graph.
  bool can_time(const Model& model);
  /// How many different pairs of graphs have been priced.
  int pairs() const { return static_cast<int>(prices_.size()); }

 private:
  /// How many more times each kernel runs in one graph than in the other.
  using Surplus = std::map<std::string, int>;

  /// `fresh`, if set, are times that were just taken.
  std::optional<Price> price(const Model& before, const Model& after, const Surplus& surplus, const KernelTimes* fresh);
  std::vector<std::string> kernels_of(const Model& model, std::uint64_t fingerprint);
  void remember(const KernelTimes& times);

  Target& target_;
  KernelCache& cache_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::optional<Price>> prices_;
};

}  // namespace equigraph

#pragma once

// How much of each layer's own error reaches the outputs, from as few runs of the model as the time allows.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "support/time.h"

namespace equigraph {

/// Of some layers, on one feed.
struct LocalErrors {
  Seconds time;  ///< That the run took.
  /// Squared and relative, at each layer's own result. Nothing if the feed does not reach it.
  std::vector<std::optional<double>> errors{};
};

/// The squared error at the outputs on a feed, with the layers from `first` up to `end` lowered.
using OutputError = std::function<double(std::size_t feed, std::size_t first, std::size_t end)>;

/// For each layer, how many times its local error that at the outputs is. Neighbours are measured together, and apart
/// while `deadline` allows, those that do the most harm first. `local` has an entry for each feed. Small groups run on
/// as few as the time asks for, those on which their parents did worst.
std::vector<double> sensitivities(std::span<const LocalErrors> local, const OutputError& error_on, Instant deadline);

}  // namespace equigraph

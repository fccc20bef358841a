#pragma once

#include <string>
#include <vector>

#include "equigraph/options.h"
#include "equigraph/report.h"
#include "ir/graph.h"
#include "target/timing.h"

namespace equigraph {

/// A line or two on why there is no gain: where the time is, and what stopped the search, with the flag that would
/// help.
std::vector<std::string> why_no_gain(const Report& report, const Graph& original, const OptimizeOptions& options);

/// A warning if the timings scatter so widely that something else must be using the machine. Else it is empty.
std::string busy_machine_warning(const Report& report);

/// For a model that lists so many weights as inputs. `frozen` times it against itself with constants in their place.
std::string freezing_note(std::int64_t weights, const std::optional<Timings>& frozen);

/// Empty unless the result leaves far more weights than the original for the runtime to compute when it loads them.
std::string load_memory_note(const Graph& original, const Graph& result);

}  // namespace equigraph

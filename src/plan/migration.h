#pragma once

// All that is known of the plans of earlier releases.

#include <nlohmann/json_fwd.hpp>

#include "plan/anchors.h"

namespace equigraph {

/// Rewrites a plan of an earlier format in today's. Throws what the JSON library throws if it is malformed.
void migrate_plan(nlohmann::ordered_json& plan, const Graph& original);

}  // namespace equigraph

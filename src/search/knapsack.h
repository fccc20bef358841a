#pragma once

#include "search/agenda.h"

namespace equigraph {

/// Of priced candidates, some that do not overlap, whose growth fits in `room` bytes, and that gain about the most.
std::vector<Candidate> best_that_fit(const std::vector<Candidate>& candidates, std::int64_t room);

}  // namespace equigraph

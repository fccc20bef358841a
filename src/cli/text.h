#pragma once

// Results as they appear in a terminal.

#include <string>

#include "equigraph/bench.h"
#include "equigraph/report.h"

namespace equigraph::cli {

std::string to_text(const Report& report);
std::string to_text(const BenchReport& report);

}  // namespace equigraph::cli

#pragma once

// Results as they appear in a terminal.

#include <string>
#include <string_view>

#include "equigraph/bench.h"
#include "equigraph/report.h"

namespace equigraph::cli {

std::string to_text(const Report& report);
std::string to_text(const FolderReport& report);
std::string to_text(const BenchReport& report);

/// A message with its control characters spelled out, but for line ends. It may quote a model's names.
std::string printable_lines(std::string_view text);

}  // namespace equigraph::cli

#pragma once

#include "equigraph/report.h"
#include "support/files.h"

namespace equigraph {

/// Writes the report as one HTML file, in one step. Reads both of the report's models. Throws `InputError`.
void write_html_report(const Report& report, const fs::path& file);

}  // namespace equigraph

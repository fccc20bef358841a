#pragma once

#include "equigraph/report.h"
#include "support/files.h"

namespace equigraph {

/// Writes the report as one HTML file, in one step. Reads the original from the report's path, and the result from
/// `optimized`, where it may wait until the report is written. Returns warnings. Throws `InputError`.
std::vector<std::string> write_html_report(const Report& report, const fs::path& optimized, const fs::path& file);

/// Writes one page for a folder, which holds the page of each model. Those are in the files `pages`, by the model's
/// name.
std::vector<std::string> write_folder_report(const FolderReport& report, const std::map<fs::path, fs::path>& pages,
                                             const fs::path& file);

}  // namespace equigraph

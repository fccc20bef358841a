#pragma once

// Mistakes in the names of the files to write are found before the search, not after it.

#include <vector>

#include "support/files.h"

namespace equigraph {

/// Throws `InputError` unless each of `written` can be written, and is neither another of them nor one of `read`. Empty
/// paths are skipped.
void require_distinct_and_writable(const std::vector<fs::path>& written, std::vector<fs::path> read);

/// Throws `InputError` if `file` is a JSON report or a plan of a newer format, which writing over it would lose.
void require_not_newer(const fs::path& file, int known = 1);

}  // namespace equigraph

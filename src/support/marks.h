#pragma once

// Telling the files that Equigraph wrote from the user's own, without touching their bytes.

#include <cstdint>
#include <optional>

#include "support/files.h"

namespace equigraph {

/// What a file that Equigraph writes holds. Marks store these numbers.
enum class FileKind : std::uint8_t { model = 1, weights = 2, picture = 3, report = 4, plan = 5, node = 6, rules = 7 };

/// Marks `staged`, which is complete and about to be renamed to `file`, as made from `source`. That may be empty.
void mark_as_written(const fs::path& staged, const fs::path& file, FileKind kind, const fs::path& source = {});

/// What the file was made from, if it bears a mark of this kind. One that was since edited or renamed is the user's.
std::optional<fs::path> marked_source(const fs::path& file, FileKind kind);

/// Removes a file with its mark. A failure is ignored.
void remove_marked(const fs::path& file);

}  // namespace equigraph

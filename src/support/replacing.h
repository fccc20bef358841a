#pragma once

// What a file that replaces another keeps of it. `StagedFile` sees to both.

#include "support/files.h"

namespace equigraph {

/// The file that writing to this path writes: the end of its symbolic links, which need not exist.
fs::path through_links(fs::path file);

/// Gives `file` the mode of `former`, and its owner and group where that is allowed. Does nothing without a `former`.
void take_permissions(const fs::path& file, const fs::path& former, fs::perms added = fs::perms::none);

}  // namespace equigraph

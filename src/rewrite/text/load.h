#pragma once

#include "rewrite/rule.h"
#include "support/files.h"

namespace equigraph {

/// The rules in a text, unverified. Throws `InputError` with `file_name:line:column` and the cause.
Rules parse_rules(std::string_view text, const std::string& file_name);

/// The same for a file.
Rules load_rules(const fs::path& file);

/// The rules in `rules/`.
Rules shipped_text_rules();

}  // namespace equigraph

#include "rewrite/text/load.h"

#include <algorithm>

#include "support/embedded.h"

namespace equigraph {

Rules load_rules(const fs::path& file) { return parse_rules(map_file(file).view, file.string()); }

Rules shipped_text_rules() {
  Rules all;
  for (const auto& [name, text] : embedded_files()) {
    if (name.ends_with(".rules")) std::ranges::move(parse_rules(text, std::string(name)), std::back_inserter(all));
  }
  return all;
}

}  // namespace equigraph

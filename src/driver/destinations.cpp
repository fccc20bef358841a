#include "driver/destinations.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/fail.h"
#include "support/replacing.h"

namespace equigraph {

void require_distinct_and_writable(const std::vector<fs::path>& written, std::vector<fs::path> read) {
  const auto resolved = [](const fs::path& file) {
    return file.empty() ? file : fs::weakly_canonical(fs::absolute(through_links(file)));
  };
  for (const fs::path& file : written) {
    if (file.empty()) continue;
    if (std::ranges::count(read, resolved(file), resolved) > 0)
      fail<InputError>("writing '{}' would overwrite an input or another output; choose another name", file.string());
    const StagedFile probe(file);
    read.push_back(file);
  }
}

void require_not_newer(const fs::path& file, int known) {
  if (!fs::is_regular_file(file)) return;
  const auto stored = nlohmann::json::parse(map_file(file).view, nullptr, /*allow_exceptions=*/false);
  if (const auto version = stored.find("format_version");
      version != stored.end() && version->is_number() && *version > known) {
    fail<InputError>("'{}' has format version {}, and this release writes {}; upgrade, or choose another name",
                     file.string(), version->dump(), known);
  }
}

}  // namespace equigraph

#include "support/output_file.h"

#include <cerrno>
#include <cstdio>
#include <utility>

#include "support/fail.h"
#include "support/mapped_pages.h"
#include "support/replacing.h"

namespace equigraph {
namespace {

/// In one step, so that two runs never take the same name.
bool create_if_absent(const fs::path& file) {
  std::FILE* created = std::fopen(file.c_str(), "wxe");
  if (!created && errno != EEXIST)
    fail<InputError>("cannot write '{}': {}", file.string(), std::generic_category().message(errno));
  return created && std::fclose(created) == 0;
}

}  // namespace

OutputFile::OutputFile(fs::path named, FileKind kind, fs::path source)
    : named_(std::move(named)),
      destination_(through_links(named_)),
      kind_(kind),
      source_(std::move(source)),
      staged_(destination_) {}

std::vector<std::string> OutputFile::commit() {
  std::vector<std::string> notes;
  if (would_lose_a_file()) {
    notes.push_back(fmt::format("'{}' was replaced, and what it held is kept as '{}'", named_.string(),
                                keep_replaced_file().string()));
  }
  mark_as_written(path(), destination_, kind_, source_);
  staged_.commit();
  return notes;
}

bool OutputFile::would_lose_a_file() const {
  if (!fs::exists(destination_) || fs::is_empty(destination_) || is_same_file(source_, destination_)) return false;
  const std::optional<fs::path> made_from = marked_source(destination_, kind_);
  return (!made_from || is_same_file(*made_from, destination_)) && !has_same_bytes(destination_, path());
}

/// A copy, so that the destination is never missing. It lies in the same folder, where a model finds its external data.
fs::path OutputFile::keep_replaced_file() const {
  for (int number = 0;; ++number) {
    fs::path kept = destination_.string() + (number == 0 ? ".bak" : fmt::format(".{}.bak", number));
    if (!fs::is_symlink(kept) && has_same_bytes(kept, destination_)) return kept;
    if (!create_if_absent(kept)) continue;
    std::error_code error;
    if (fs::copy_file(destination_, kept, fs::copy_options::overwrite_existing, error)) return kept;
    fs::remove(kept);
    fail<InputError>("cannot write '{}', to keep the file that the output replaces: {}", kept.string(),
                     error.message());
  }
}

std::vector<std::string> write_output(const fs::path& file, FileKind kind, std::string_view bytes) {
  OutputFile output(file, kind);
  write_file(output.path(), bytes);
  return output.commit();
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

bool has_same_bytes(const fs::path& a, const fs::path& b) {
  if (!fs::is_regular_file(a) || !fs::is_regular_file(b) || fs::file_size(a) != fs::file_size(b)) return false;
  constexpr std::size_t piece = 64 << 20;
  const SharedBytes first = map_file(a), second = map_file(b);
  for (std::size_t start = 0; start < first.view.size(); start += piece) {
    if (start > 0) release_mapped_pages();  // Or both files would end up in memory.
    if (first.view.substr(start, piece) != second.view.substr(start, piece)) return false;
  }
  return true;
}

}  // namespace equigraph

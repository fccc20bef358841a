#include "support/marks.h"

#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <fstream>

namespace equigraph {
namespace {

constexpr const char* mark_attribute = "user.equigraph.result";

/// Holds the mark where the file system has no extended attributes.
fs::path mark_file_of(const fs::path& file) {
  return file.parent_path() / fmt::format(".{}.equigraph", file.filename().string());
}

/// A mark is this, and then the path from the file's folder to its source, so that both may move together.
std::string mark_prefix(const fs::path& contents, const fs::path& file, FileKind kind) {
  return fmt::format("{} {} {} {}/", static_cast<int>(kind), fs::file_size(contents),
                     fs::last_write_time(contents).time_since_epoch().count(), file.filename().string());
}

std::string read_mark(const fs::path& file) {
  std::string mark(XATTR_SIZE_MAX, '\0');
  if (const ssize_t size = getxattr(file.c_str(), mark_attribute, mark.data(), mark.size()); size >= 0) {
    mark.resize(size);
  } else {
    std::getline(std::ifstream(mark_file_of(file)), mark = "", '\0');
  }
  return mark;
}

}  // namespace

// If neither way works, the next run takes the file for the user's, and loses nothing.
void mark_as_written(const fs::path& staged, const fs::path& file, FileKind kind, const fs::path& source) {
  std::string mark = mark_prefix(staged, file, kind);
  std::error_code ignored;
  if (!source.empty()) mark += fs::relative(source, fs::absolute(file).parent_path(), ignored).string();
  if (setxattr(staged.c_str(), mark_attribute, mark.data(), mark.size(), 0) != 0)
    std::ofstream(mark_file_of(file)) << mark;
}

std::optional<fs::path> marked_source(const fs::path& file, FileKind kind) {
  if (!fs::is_regular_file(file)) return std::nullopt;
  const std::string mark = read_mark(file), prefix = mark_prefix(file, file, kind);
  if (!mark.starts_with(prefix)) return std::nullopt;
  return mark == prefix ? fs::path() : file.parent_path() / mark.substr(prefix.size());
}

void remove_marked(const fs::path& file) {
  std::error_code ignored;
  fs::remove(file, ignored);
  fs::remove(mark_file_of(file), ignored);
}

}  // namespace equigraph

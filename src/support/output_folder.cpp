#include "support/output_folder.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "support/fail.h"
#include "support/replacing.h"

namespace equigraph {
namespace {

bool is_mount_point(const fs::path& folder) {
  struct stat own{}, outer{};
  return stat(folder.c_str(), &own) == 0 && stat(folder.parent_path().c_str(), &outer) == 0 &&
         own.st_dev != outer.st_dev;
}

}  // namespace

fs::path resolved_path(const fs::path& path) {
  const fs::path resolved = fs::weakly_canonical(fs::absolute(through_links(path)));
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return *resolved_path(path).lexically_relative(resolved_path(folder)).begin() != "..";
}

OutputFolder::OutputFolder(const fs::path& named) : destination_(resolved_path(named)) {
  if (fs::exists(destination_) && !fs::is_directory(destination_))
    fail<InputError>("cannot write the folder '{}': a file has that name", named.string());
  if (lies_in(fs::current_path(), destination_) || is_mount_point(destination_)) {
    fail<InputError>(
        "the output takes the place of '{}', which is a mount point or holds the working folder; name a new folder",
        named.string());
  }
  std::string pattern = destination_.parent_path() / ".equigraph-partial-XXXXXX";
  if (!mkdtemp(pattern.data()))
    fail<InputError>("cannot write '{}': {}", named.string(), std::generic_category().message(errno));
  staged_ = pattern;
  fs::create_directory(path());
  fs::create_directory(scratch());
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staged_, ignored);
}

std::vector<std::string> OutputFolder::commit() {
  take_permissions(path(), destination_, fs::perms::owner_all);
  if (!fs::exists(destination_) || fs::is_empty(destination_))
    return fs::rename(path(), destination_), std::vector<std::string>{};
  fs::path kept = destination_.string() + ".bak";
  for (int number = 1; fs::exists(fs::symlink_status(kept)); ++number)
    kept = fmt::format("{}.{}.bak", destination_.string(), number);
  fs::rename(destination_, kept);
  std::error_code error;
  fs::rename(path(), destination_, error);
  if (error) {
    fs::rename(kept, destination_);
    fail<InputError>("cannot write '{}': {}", destination_.string(), error.message());
  }
  return {fmt::format("'{}' was replaced, and what it held is kept as '{}'", destination_.string(), kept.string())};
}

}  // namespace equigraph

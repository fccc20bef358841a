#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace equigraph {

/// A folder that is filled under a temporary name beside its destination, and removed unless committed.
class OutputFolder {
 public:
  /// Throws `InputError` if the destination cannot be written.
  explicit OutputFolder(const fs::path& named);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  /// Where to put the contents.
  fs::path path() const { return staged_ / "contents"; }
  /// A folder on the same file system, which is no part of the result.
  fs::path scratch() const { return staged_ / "scratch"; }
  /// Puts the folder in place. One that it replaces is kept under another name, unless it is empty. Returns what the
  /// user must be told.
  [[nodiscard]] std::vector<std::string> commit();

 private:
  fs::path destination_, staged_;
};

/// Whether `path` is `folder` or lies below it, once links are followed. Neither need exist.
bool lies_in(const fs::path& path, const fs::path& folder);

/// Absolute, through its links, and with no slash at its end.
fs::path resolved_path(const fs::path& path);

}  // namespace equigraph

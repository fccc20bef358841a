#pragma once

// The files of a folder of models, and their way into the output under the same names.

#include <map>
#include <vector>

#include "support/files.h"

namespace equigraph {

class FolderFiles {
 public:
  /// Reads the names of all that is in the folder, through links. Throws `InputError` if no model is.
  explicit FolderFiles(const fs::path& folder);

  /// All names are relative to the folder.
  const std::vector<fs::path>& entries() const { return entries_; }
  const std::vector<fs::path>& models() const { return models_; }
  /// Of the largest model, with its external data.
  std::int64_t most_bytes() const { return most_bytes_; }
  /// Whether a link leads out of the folder, as in a download cache.
  bool leads_elsewhere() const;

  /// Fills `destination`. The models in `results` are moved there from those files, and all else is copied. Returns
  /// how many files are neither a model nor a model's data.
  int assemble(const std::map<fs::path, fs::path>& results, const fs::path& destination) const;

 private:
  void move_result(const fs::path& name, const fs::path& result, const fs::path& destination) const;

  fs::path folder_;
  std::vector<fs::path> entries_, models_;
  std::map<fs::path, std::vector<fs::path>>
      data_;  ///< The external data of each model that can be read, largest first.
  std::int64_t most_bytes_ = 0;
};

}  // namespace equigraph

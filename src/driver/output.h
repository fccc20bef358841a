#pragma once

#include "ir/graph.h"
#include "support/output_file.h"

namespace equigraph {

/// Whether the file is a model of at most `largest` bytes that mentions this data file, or cannot be read.
bool may_name_data(const fs::path& file, const fs::path& data, std::uintmax_t largest);

/// A model on its way to the user's file. Until `commit`, an earlier model there is whole, with its external data; from
/// then on this one is. No file that the input reads is written to.
///
/// Two files cannot be replaced in one step. So external data is named after its contents, and the model's rename
/// switches. A name then never stands for other weights, which a copy of an earlier model would load without a word.
class PendingOutput {
 public:
  /// Throws `InputError` if the destination cannot be written.
  PendingOutput(fs::path destination, fs::path input);
  PendingOutput(const PendingOutput&) = delete;
  PendingOutput& operator=(const PendingOutput&) = delete;
  ~PendingOutput();

  /// Writes the model under a temporary name, from which it can be loaded. It replaces what an earlier call wrote.
  const fs::path& write(const Model& model);
  /// The same with the input's own bytes, which must not name external data.
  const fs::path& copy_input();
  /// Puts the model in place, as `OutputFile` does. Returns what the user must be told.
  std::vector<std::string> commit();

 private:
  /// Gives the data its lasting name, and returns that.
  fs::path publish_data(const fs::path& staged);
  /// Takes back what `write` has made.
  void discard();
  /// Removes these data files, if we wrote them and no model beside them names them.
  void remove_unused(const std::vector<fs::path>& data, std::uintmax_t model_bytes) const;

  fs::path named_;        ///< As the user gave it, which may be a symbolic link.
  fs::path destination_;  ///< Where that leads.
  fs::path input_;
  OutputFile file_;
  std::vector<fs::path> new_data_;  ///< Made for the model that is not yet committed.
};

}  // namespace equigraph

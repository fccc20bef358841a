#pragma once

#include <optional>

#include "ir/graph.h"

namespace equigraph {

/// A model on its way to the user's file. Until `commit`, an earlier model there is whole, with its external data; from
/// then on this one is. No file that the input reads is written to.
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
  /// Puts the model in place. A file that it replaces is kept under another name, unless that is the input or an
  /// earlier result. Returns what the user must be told.
  std::vector<std::string> commit();

 private:
  void reserve_data_file();
  void remove_data_file(const fs::path& file) const;
  bool would_lose_a_file() const;
  fs::path keep_replaced_file() const;
  /// The external data of the model that is at the destination now, if we wrote it and the input does not need it.
  std::vector<fs::path> superseded_data() const;

  fs::path named_;        ///< As the user gave it, which may be a symbolic link.
  fs::path destination_;  ///< Where that leads.
  fs::path input_;
  StagedFile staged_;
  std::optional<fs::path> data_;
};

}  // namespace equigraph

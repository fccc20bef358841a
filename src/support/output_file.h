#pragma once

// The one way in which a command writes a file that the user named.

#include <string>
#include <vector>

#include "support/marks.h"

namespace equigraph {

/// A file that replaces another in one step, and loses nothing that cannot be made again.
class OutputFile {
 public:
  /// `source` is the file that this one is made from, and which it may replace. Throws `InputError` if `named` cannot
  /// be written.
  OutputFile(fs::path named, FileKind kind, fs::path source = {});

  /// Where to write the contents.
  const fs::path& path() const { return staged_.path(); }
  /// Puts the file in place. What it replaces is kept under another name, unless that is the source, or an earlier
  /// result of this kind that did not replace its own source. Returns what the user must be told.
  [[nodiscard]] std::vector<std::string> commit();

 private:
  bool would_lose_a_file() const;
  fs::path keep_replaced_file() const;

  fs::path named_;        ///< As the user gave it, which may be a symbolic link.
  fs::path destination_;  ///< Where that leads.
  FileKind kind_;
  fs::path source_;
  StagedFile staged_;
};

/// Writes an `OutputFile` with these bytes, and commits it.
[[nodiscard]] std::vector<std::string> write_output(const fs::path& file, FileKind kind, std::string_view bytes);

/// Whether both exist and are one file.
bool is_same_file(const fs::path& a, const fs::path& b);

/// Whether both are files, and hold the same bytes.
bool has_same_bytes(const fs::path& a, const fs::path& b);

}  // namespace equigraph

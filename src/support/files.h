#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace equigraph {

namespace fs = std::filesystem;

/// Bytes that stay valid for as long as any copy of this does.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static SharedBytes own(std::string bytes);
};

/// Maps a whole file read-only. Throws `InputError` if it cannot be read.
SharedBytes map_file(const fs::path& file);

/// A file that is written under a temporary name beside its destination, and removed unless committed.
class StagedFile {
 public:
  /// Throws `InputError` if the destination cannot be written.
  explicit StagedFile(fs::path destination);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const fs::path& path() const { return staged_; }
  void commit();

 private:
  fs::path destination_, staged_;
};

/// Writes a whole file. Throws `InputError` with the system's reason.
void write_file(const fs::path& file, std::string_view bytes);

/// A new folder in the system's temporary one, removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

/// The folder of the program or shared library that holds this code. The worker and the plugin lie beside it.
fs::path program_folder();

}  // namespace equigraph

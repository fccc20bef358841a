#include "driver/folder_files.h"

#include <algorithm>
#include <climits>
#include <fstream>

#include "driver/output.h"
#include "onnx/export.h"
#include "onnx/import.h"
#include "support/fail.h"
#include "support/interrupt.h"
#include "support/output_folder.h"

namespace equigraph {
namespace {

/// Moves the bytes of `from` to the end of `to`, from a page on, and returns where they start.
std::int64_t append_file(const fs::path& from, const fs::path& to) {
  constexpr std::uintmax_t page = 4096;
  if (fs::is_empty(to)) return fs::rename(from, to), 0;
  const std::uintmax_t start = (fs::file_size(to) + page - 1) / page * page;
  fs::resize_file(to, start);
  if (!(std::ofstream(to, std::ios::binary | std::ios::app)
        << std::ifstream(from, std::ios::binary).rdbuf() << std::flush))
    fail<InputError>("cannot write '{}'; free some space there", to.string());
  fs::remove(from);
  return static_cast<std::int64_t>(start);
}

}  // namespace

FolderFiles::FolderFiles(const fs::path& folder) : folder_(fs::absolute(folder)) {
  for (const auto& entry : fs::recursive_directory_iterator(folder_, fs::directory_options::follow_directory_symlink)) {
    const fs::path& path = entry.path();
    if (entry.is_symlink() && entry.is_directory() && lies_in(path.parent_path(), path))
      fail<InputError>("the link '{}' leads to a folder that holds it; remove it", path.string());
    entries_.push_back(path.lexically_relative(folder_));
    if (path.extension() == ".onnx" && entry.is_regular_file()) models_.push_back(entries_.back());
  }
  if (models_.empty()) fail<InputError>("there is no .onnx file in '{}' or below it", folder_.string());
  std::ranges::sort(entries_);
  std::ranges::sort(models_);
  for (const fs::path& model : models_) try {
      FileSummary summary = summarize_onnx(folder_ / model);
      most_bytes_ = std::max(most_bytes_, summary.bytes);
      std::ranges::stable_sort(summary.data_files, std::greater(),
                               [](const fs::path& file) { return fs::exists(file) ? fs::file_size(file) : 0; });
      for (const fs::path& file : summary.data_files)
        data_[model].push_back(file.lexically_normal().lexically_relative(folder_.lexically_normal()));
    } catch (const InputError&) {
      continue;  // Its job will say why.
    }
}

bool FolderFiles::leads_elsewhere() const {
  return std::ranges::any_of(entries_, [&](const fs::path& name) {
    return fs::is_symlink(folder_ / name) && !lies_in(folder_ / name, folder_);
  });
}

// A data file starts empty, unless a model that is copied reads it. Each result then adds its weights to the largest of
// the files that its original read.
int FolderFiles::assemble(const std::map<fs::path, fs::path>& results, const fs::path& destination) const {
  std::map<fs::path, bool> is_still_read;
  for (const auto& [model, files] : data_) {
    for (const fs::path& file : files) is_still_read[file] |= !results.contains(model);
  }
  for (const fs::path& name : entries_) {  // Such as a model that we cannot read, or a backup of one.
    if (results.contains(name) || is_still_read.contains(name)) continue;
    for (auto& [file, is_read] : is_still_read) is_read = is_read || may_name_data(folder_ / name, file, INT_MAX);
  }
  int others = 0;
  for (const fs::path& name : entries_) {
    check_interrupt();
    const fs::path from = folder_ / name, to = destination / name;
    if (fs::is_directory(from)) {
      fs::create_directory(to);
    } else if (is_still_read.contains(name) && !is_still_read[name]) {
      write_file(to, "");
    } else if (fs::is_regular_file(from) && !results.contains(name)) {
      fs::copy_file(from, to);
      fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
      others += !is_still_read.contains(name) && !std::ranges::binary_search(models_, name);
    } else if (fs::is_symlink(from) && !fs::exists(from)) {
      fs::copy_symlink(from, to);
    }
  }
  for (const auto& [name, result] : results) move_result(name, result, destination);
  // The copies are no more open to others than what they were made from.
  for (const fs::path& name : entries_) {
    const fs::path from = folder_ / name;
    const fs::perms own =
        fs::is_directory(from) ? fs::perms::owner_all : fs::perms::owner_read | fs::perms::owner_write;
    if (fs::exists(from) && fs::exists(destination / name))
      fs::permissions(destination / name, fs::status(from).permissions() | own);
  }
  fs::permissions(destination, fs::status(folder_).permissions() | fs::perms::owner_all);
  return others;
}

void FolderFiles::move_result(const fs::path& name, const fs::path& result, const fs::path& destination) const {
  for (const fs::path& file : summarize_onnx(result).data_files) {
    const bool is_new = !data_.contains(name);  // The result is too large for one file, and the original was not.
    const fs::path home = is_new ? name.parent_path() / file.filename() : data_.at(name).front();
    if (is_new) write_file(destination / home, "");
    rename_external_data(result, (destination / home).lexically_relative((destination / name).parent_path()),
                         append_file(file, destination / home));
  }
  fs::rename(result, destination / name);
}

}  // namespace equigraph

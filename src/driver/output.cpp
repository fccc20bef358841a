#include "driver/output.h"

#include <malloc.h>

#include <algorithm>
#include <utility>

#include "onnx/export.h"
#include "onnx/import.h"
#include "support/fail.h"
#include "support/hash.h"
#include "support/replacing.h"

namespace equigraph {
namespace {

/// `Hash` alone would take a second for each gigabyte.
Hash digest_of_file(const fs::path& file) {
  Hash digest;
  std::ifstream stream(file, std::ios::binary);
  for (std::string piece(1 << 20, '\0'); stream.read(piece.data(), std::ssize(piece)).gcount() > 0;)
    digest.add(std::hash<std::string_view>()(std::string_view(piece).substr(0, stream.gcount())));
  return digest;
}

std::vector<fs::path> data_files_of(const fs::path& model) try {
  return fs::exists(model) ? summarize_onnx(model).data_files : std::vector<fs::path>{};
} catch (const InputError&) {
  return {};  // What is there is not a model.
}

}  // namespace

bool may_name_data(const fs::path& file, const fs::path& data, std::uintmax_t largest) try {
  constexpr char ir_version_tag = 8;  // Every model starts with it.
  if (std::error_code gone; !fs::is_regular_file(file, gone) || fs::file_size(file, gone) > largest) return false;
  const SharedBytes bytes = map_file(file);
  return bytes.view.starts_with(ir_version_tag) && bytes.view.find(data.filename().string()) != std::string_view::npos;
} catch (const InputError&) {
  return true;
}

PendingOutput::PendingOutput(fs::path destination, fs::path input)
    : named_(std::move(destination)),
      destination_(through_links(named_)),
      input_(std::move(input)),
      file_(named_, FileKind::model, input_) {}

PendingOutput::~PendingOutput() { discard(); }

const fs::path& PendingOutput::write(const Model& model) {
  discard();
  if (!needs_external_data(model)) {
    export_onnx(model, file_.path());
    malloc_trim(0);  // The heap would keep the room of all the weights, beside the two models that are loaded next.
    return file_.path();
  }
  const StagedFile staged(destination_);
  DataFile data(staged.path());
  export_onnx(model, file_.path(), {.place = std::ref(data)});
  if (!fs::is_empty(staged.path())) rename_external_data(file_.path(), publish_data(staged.path()).filename());
  return file_.path();
}

const fs::path& PendingOutput::copy_input() {
  discard();
  const fs::perms mode = fs::status(file_.path()).permissions();
  fs::copy_file(input_, file_.path(), fs::copy_options::overwrite_existing);
  fs::permissions(file_.path(), mode);
  return file_.path();
}

fs::path PendingOutput::publish_data(const fs::path& staged) {
  for (Hash digest = digest_of_file(staged);; digest.add(1)) {
    fs::path file = fmt::format("{}.{:016x}.data", destination_.string(), digest.value());
    // A model that is opened through a link in another folder looks for its data in that folder.
    const fs::path beside_link = named_.parent_path() / file.filename();
    const auto exists = [](const fs::path& name) { return fs::exists(fs::symlink_status(name)); };
    if (exists(file) && !has_same_bytes(file, staged)) continue;
    if (exists(beside_link) && !is_same_file(beside_link, file) && beside_link != file) continue;
    if (!exists(file)) {
      mark_as_written(staged, file, FileKind::weights);
      fs::rename(staged, file);
      new_data_.push_back(file);
    }
    if (!exists(beside_link)) fs::create_symlink(fs::relative(file, fs::absolute(named_).parent_path()), beside_link);
    return file;
  }
}

void PendingOutput::discard() {
  if (new_data_.empty()) return;
  std::error_code ignored;
  const std::uintmax_t model_bytes = fs::file_size(file_.path(), ignored);
  fs::resize_file(file_.path(), 0, ignored);
  remove_unused(std::exchange(new_data_, {}), model_bytes);
}

std::vector<std::string> PendingOutput::commit() {
  const std::vector<fs::path> former_data = data_files_of(destination_);
  const std::uintmax_t former_bytes = former_data.empty() ? 0 : fs::file_size(destination_);
  std::vector<std::string> notes = file_.commit();
  new_data_.clear();
  remove_unused(former_data, former_bytes);
  return notes;
}

// A copy of a model loads only in the folder of its data, and is about as large as the model, even if it was edited.
void PendingOutput::remove_unused(const std::vector<fs::path>& data, std::uintmax_t model_bytes) const try {
  constexpr std::uintmax_t room_for_edits = 64 << 20;
  for (const fs::path& file : data) {
    if (!marked_source(file, FileKind::weights)) continue;
    const fs::path beside_link = named_.parent_path() / file.filename();
    const auto names_it = [&](const fs::path& other) {
      return may_name_data(other, file, model_bytes + room_for_edits);
    };
    const auto has_user = [&](const fs::path& place) {
      return std::ranges::any_of(fs::directory_iterator(fs::absolute(place).parent_path()), names_it);
    };
    if (may_name_data(input_, file, UINTMAX_MAX) || has_user(file) || (named_ != destination_ && has_user(named_)))
      continue;
    if (fs::is_symlink(beside_link) && is_same_file(beside_link, file)) fs::remove(beside_link);
    remove_marked(file);
  }
} catch (const fs::filesystem_error&) {
  return;  // A file that stays does no harm.
}

}  // namespace equigraph

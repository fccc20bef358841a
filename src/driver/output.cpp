#include "driver/output.h"

#include <malloc.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "onnx/export.h"
#include "onnx/import.h"
#include "support/fail.h"
#include "support/replacing.h"

namespace equigraph {
namespace {

/// In one step, so that two runs never take the same name.
bool create_if_absent(const fs::path& file) {
  std::FILE* created = std::fopen(file.c_str(), "wxe");
  if (!created && errno != EEXIST)
    fail<InputError>("cannot write '{}': {}", file.string(), std::generic_category().message(errno));
  return created && std::fclose(created) == 0;
}

/// Like `.data`, `.1.data`, `.2.data`.
std::string numbered(int number, std::string_view extension) {
  return number == 0 ? std::string(extension) : fmt::format(".{}{}", number, extension);
}

// A result is marked by an extended attribute, which leaves the model's bytes alone. The mark holds the file's size and
// time, so a result that was since edited counts as the user's.
constexpr const char* mark_name = "user.equigraph.result";

std::string mark_for(const fs::path& file) {
  return fmt::format("{} {}", fs::file_size(file), fs::last_write_time(file).time_since_epoch().count());
}

/// Where the file system has no such attributes, the next run only keeps a copy that it need not.
void mark_as_result(const fs::path& file) {
  const std::string mark = mark_for(file);
  setxattr(file.c_str(), mark_name, mark.data(), mark.size(), 0);
}

bool is_marked_as_result(const fs::path& file) {
  const std::string wanted = mark_for(file);
  std::string mark(wanted.size(), '\0');
  return getxattr(file.c_str(), mark_name, mark.data(), mark.size()) > 0 && mark == wanted;
}

}  // namespace

PendingOutput::PendingOutput(fs::path destination, fs::path input)
    : named_(std::move(destination)),
      destination_(through_links(named_)),
      input_(std::move(input)),
      staged_(destination_) {}

PendingOutput::~PendingOutput() {
  if (data_) remove_data_file(*data_);
}

const fs::path& PendingOutput::write(const Model& model) {
  if (!needs_external_data(model)) {
    export_onnx(model, staged_.path());
    malloc_trim(0);  // The heap would keep the room of all the weights, beside the two models that are loaded next.
    return staged_.path();
  }
  if (!data_) reserve_data_file();
  DataFile data(*data_);
  export_onnx(model, staged_.path(), {.place = std::ref(data)});
  return staged_.path();
}

const fs::path& PendingOutput::copy_input() {
  const fs::perms mode = fs::status(staged_.path()).permissions();
  fs::copy_file(input_, staged_.path(), fs::copy_options::overwrite_existing);
  fs::permissions(staged_.path(), mode);
  return staged_.path();
}

/// Two files cannot be replaced in one step. So the data gets a name that nothing uses, and the model's rename
/// switches.
void PendingOutput::reserve_data_file() {
  fs::path beside_link;
  for (int number = 0; !data_; ++number) {
    const fs::path file = destination_.string() + numbered(number, ".data");
    beside_link = named_.parent_path() / file.filename();
    if (!fs::exists(fs::symlink_status(beside_link)) && create_if_absent(file)) data_ = file;
  }
  take_permissions(*data_, destination_, fs::perms::owner_read | fs::perms::owner_write);
  // A model that is opened through a link in another folder looks for its data in that folder.
  if (!fs::exists(beside_link))
    fs::create_symlink(fs::relative(*data_, fs::absolute(named_).parent_path()), beside_link);
}

void PendingOutput::remove_data_file(const fs::path& file) const {
  std::error_code ignored;
  const fs::path beside_link = named_.parent_path() / file.filename();
  if (fs::is_symlink(beside_link, ignored) && fs::equivalent(beside_link, file, ignored))
    fs::remove(beside_link, ignored);
  fs::remove(file, ignored);
}

std::vector<std::string> PendingOutput::commit() {
  std::vector<std::string> notes;
  std::vector<fs::path> superseded;
  if (would_lose_a_file()) {
    notes.push_back(fmt::format("'{}' was replaced, and what it held is kept as '{}'", named_.string(),
                                keep_replaced_file().string()));
  } else {
    superseded = superseded_data();
  }
  mark_as_result(staged_.path());
  staged_.commit();
  if (const auto data = std::exchange(data_, std::nullopt); data && fs::is_empty(*data)) superseded.push_back(*data);
  for (const fs::path& file : superseded) remove_data_file(file);
  return notes;
}

bool PendingOutput::would_lose_a_file() const {
  return fs::exists(destination_) && !fs::is_empty(destination_) && !fs::equivalent(input_, destination_) &&
         !is_marked_as_result(destination_) && map_file(destination_).view != map_file(staged_.path()).view;
}

/// A copy, so that the destination is never missing. It lies in the same folder, and so still finds its external data.
fs::path PendingOutput::keep_replaced_file() const {
  for (int number = 0;; ++number) {
    fs::path kept = destination_.string() + numbered(number, ".bak");
    if (!create_if_absent(kept)) continue;
    std::error_code error;
    if (fs::copy_file(destination_, kept, fs::copy_options::overwrite_existing, error)) return kept;
    fs::remove(kept);
    fail<InputError>("cannot write '{}', to keep the file that the output replaces: {}", kept.string(),
                     error.message());
  }
}

std::vector<fs::path> PendingOutput::superseded_data() const try {
  if (!fs::exists(destination_)) return {};
  const auto needed =
      fs::equivalent(input_, destination_) ? std::vector<fs::path>{} : summarize_onnx(input_).data_files;
  std::vector<fs::path> files = summarize_onnx(destination_).data_files;
  std::erase_if(files, [&](const fs::path& file) {
    const bool is_ours =
        file.filename().string().starts_with(destination_.filename().string() + ".") && file.extension() == ".data";
    return !is_ours || !fs::exists(file) || (data_ && fs::equivalent(file, *data_)) ||
           std::ranges::any_of(needed, [&](const fs::path& other) { return fs::equivalent(file, other); });
  });
  return files;
} catch (const InputError&) {
  return {};  // What is there is not a model.
}

}  // namespace equigraph

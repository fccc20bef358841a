#include "support/files.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <system_error>

#include "support/fail.h"
#include "support/mapped_pages.h"
#include "support/replacing.h"

namespace equigraph {
namespace {

std::string system_reason() { return std::generic_category().message(errno); }

std::mutex mappings_lock;
std::map<void*, std::size_t> mappings;

void unmap(void* address) {
  const std::scoped_lock lock(mappings_lock);
  munmap(address, mappings.extract(address).mapped());
}

}  // namespace

SharedBytes SharedBytes::own(std::string bytes) {
  auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

SharedBytes map_file(const fs::path& file) {
  std::error_code error;
  const std::size_t size = fs::file_size(file, error);
  if (error) fail<InputError>("cannot read '{}': {}", file.string(), error.message());
  if (size == 0) return {};
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail<InputError>("cannot read '{}': {}", file.string(), system_reason());
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (address == MAP_FAILED) fail<InputError>("cannot map '{}': {}", file.string(), system_reason());
  {
    const std::scoped_lock lock(mappings_lock);
    mappings[address] = size;
  }
  return {{static_cast<const char*>(address), size}, {address, unmap}};
}

void release_mapped_pages() {
  const std::scoped_lock lock(mappings_lock);
  for (const auto& [address, size] : mappings) madvise(address, size, MADV_DONTNEED);
}

fs::path through_links(fs::path file) {
  constexpr int most_links = 40;  // As in Linux.
  for (int links = 0; fs::is_symlink(file); ++links) {
    if (links == most_links) fail<InputError>("cannot write '{}': its symbolic links form a loop", file.string());
    file = file.parent_path() / fs::read_symlink(file);
  }
  return file;
}

void take_permissions(const fs::path& file, const fs::path& former, fs::perms added) {
  struct stat old{};
  if (stat(former.c_str(), &old) != 0) return;
  // Only root can give a file away, and some file systems have no modes. The file is written all the same.
  [[maybe_unused]] const bool has_owner =
      chown(file.c_str(), old.st_uid, old.st_gid) == 0 || chown(file.c_str(), -1, old.st_gid) == 0;
  chmod(file.c_str(), (old.st_mode & ACCESSPERMS) | static_cast<mode_t>(added));
}

StagedFile::StagedFile(fs::path destination) : destination_(through_links(std::move(destination))) {
  static std::atomic<int> count;
  if (fs::exists(destination_) && !fs::is_regular_file(destination_)) {
    fail<InputError>("cannot write '{}': it is a folder or a device; name a file", destination_.string());
  }
  staged_ = destination_.parent_path() / fmt::format(".equigraph-{}-{}.partial", getpid(), count++);
  if (!std::ofstream(staged_)) fail<InputError>("cannot write '{}': {}", destination_.string(), system_reason());
  take_permissions(staged_, destination_, fs::perms::owner_read | fs::perms::owner_write);
}

StagedFile::~StagedFile() {
  std::error_code ignored;
  fs::remove(staged_, ignored);
}

void StagedFile::commit() {
  take_permissions(staged_, destination_);
  std::error_code error;
  fs::rename(staged_, destination_, error);
  if (error) fail<InputError>("cannot write '{}': {}", destination_.string(), error.message());
}

void write_file(const fs::path& file, std::string_view bytes) {
  std::ofstream stream(file, std::ios::binary);
  stream << bytes << std::flush;
  if (!stream) fail<InputError>("cannot write '{}': {}", file.string(), system_reason());
}

ScratchFolder::ScratchFolder() {
  std::string pattern = fs::temp_directory_path() / "equigraph-XXXXXX";
  if (!mkdtemp(pattern.data())) fail<InputError>("cannot create '{}': {}; set TMPDIR", pattern, system_reason());
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path program_folder() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&program_folder), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_main_program = *object->l_name == '\0';
  return fs::canonical(is_main_program ? "/proc/self/exe" : object->l_name).parent_path();
}

}  // namespace equigraph

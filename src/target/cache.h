#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "target/target.h"

struct sqlite3;

namespace equigraph {

/// Kernel times and lowerings of one target, kept in SQLite between runs. Several processes may share the file.
class KernelCache {
 public:
  static constexpr int format_version = 1;

  struct Entry {
    Micros time;
    int samples = 1;  ///< How many timings it is the mean of.
  };

  /// With an empty `file`, nothing is kept between runs. A file that cannot be read or written is reported through
  /// `warn`, and the run goes on without it. Throws `InputError` for a file of a newer format, and leaves it untouched.
  KernelCache(fs::path file, const TargetIdentity& target, std::function<void(const std::string&)> warn);

  std::optional<Entry> time(const std::string& signature);
  void store_time(const std::string& signature, Entry entry);

  /// The signatures of the kernels that a graph with this fingerprint lowers to.
  std::optional<std::vector<std::string>> lowering(std::uint64_t fingerprint);
  void store_lowering(std::uint64_t fingerprint, const std::vector<std::string>& signatures);

 private:
  using Row = std::vector<std::string>;
  /// Runs one statement, and returns its first row. On failure it warns, and gives the file up.
  Row execute(const char* sql, const Row& parameters = {});

  fs::path file_;
  std::string target_, lowerer_;  ///< The keys of times and of lowerings.
  std::function<void(const std::string&)> warn_;
  std::shared_ptr<sqlite3> database_;
  std::unordered_map<std::string, Entry> times_;
  std::unordered_map<std::uint64_t, std::vector<std::string>> lowerings_;
};

/// `equigraph/kernels.sqlite` in the user's cache folder, or empty if the user has none.
fs::path default_cache_file();

}  // namespace equigraph

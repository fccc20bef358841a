#include "target/cache.h"

#include <sqlite3.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/fail.h"

namespace equigraph {

KernelCache::KernelCache(fs::path file, const TargetIdentity& target, std::function<void(const std::string&)> warn)
    : file_(std::move(file)),
      target_(fmt::format("{}; {}; {}; {}{}", target.name, target.device, target.libraries, target.settings,
                          target.streams_weights ? "; weights from memory" : "")),
      lowerer_(target.lowering.empty() ? target_ : target_ + "; " + target.lowering),
      warn_(std::move(warn)) {
  if (file_.empty()) return;
  std::error_code reported_on_use;
  fs::create_directories(fs::absolute(file_).parent_path(), reported_on_use);
  sqlite3* handle = nullptr;
  sqlite3_open(file_.c_str(), &handle);
  database_.reset(handle, sqlite3_close);
  constexpr int patience_ms = 5000;
  sqlite3_busy_timeout(handle, patience_ms);
  execute("PRAGMA synchronous = OFF");  // Waiting for the disk would take longer than timing a kernel again.
  const Row version = execute("PRAGMA user_version");
  if (version.empty() || std::stoi(version[0]) == format_version) return;
  if (std::stoi(version[0]) > format_version) {
    fail<InputError>(
        "the cache '{}' has format version {}, and this release reads {}; upgrade, or name another with --cache",
        file_.string(), version[0], format_version);
  }
  execute(
      "CREATE TABLE IF NOT EXISTS kernel_times (target TEXT, signature TEXT, micros REAL, samples INTEGER, PRIMARY KEY "
      "(target, signature))");
  execute(
      "CREATE TABLE IF NOT EXISTS lowerings (target TEXT, graph TEXT, signatures TEXT, PRIMARY KEY (target, graph))");
  execute(fmt::format("PRAGMA user_version = {}", format_version).c_str());
}

KernelCache::Row KernelCache::execute(const char* sql, const Row& parameters) {
  if (!database_) return {};
  sqlite3_stmt* statement = nullptr;
  int status = sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr);
  for (int i = 0; status == SQLITE_OK && i < std::ssize(parameters); ++i) {
    status =
        sqlite3_bind_text64(statement, i + 1, parameters[i].data(), parameters[i].size(), SQLITE_STATIC, SQLITE_UTF8);
  }
  if (status == SQLITE_OK) status = sqlite3_step(statement);
  Row row;
  for (int i = 0; status == SQLITE_ROW && i < sqlite3_column_count(statement); ++i) {
    const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, i));
    row.emplace_back(text ? text : "");
  }
  sqlite3_finalize(statement);
  if (status != SQLITE_ROW && status != SQLITE_DONE) {
    warn_(fmt::format("going on without the cache '{}': {}", file_.string(), sqlite3_errmsg(database_.get())));
    database_.reset();
  }
  return row;
}

std::optional<KernelCache::Entry> KernelCache::time(const std::string& signature) {
  if (const auto known = times_.find(signature); known != times_.end()) return known->second;
  const Row row = execute(
      "SELECT CAST(micros AS REAL), CAST(samples AS INTEGER) FROM kernel_times WHERE target = ? AND signature = ? AND "
      "micros >= 0 AND samples BETWEEN 1 AND 1e6",
      {target_, signature});
  if (row.empty()) return std::nullopt;
  return times_[signature] = {Micros(std::stod(row[0])), std::stoi(row[1])};
}

void KernelCache::store_time(const std::string& signature, Entry entry) {
  times_[signature] = entry;
  execute("REPLACE INTO kernel_times VALUES (?, ?, ?, ?)",
          {target_, signature, fmt::to_string(entry.time.count()), fmt::to_string(entry.samples)});
}

std::optional<std::vector<std::string>> KernelCache::lowering(std::uint64_t fingerprint) {
  if (const auto known = lowerings_.find(fingerprint); known != lowerings_.end()) return known->second;
  const Row row = execute("SELECT signatures FROM lowerings WHERE target = ? AND graph = ?",
                          {lowerer_, fmt::to_string(fingerprint)});
  const auto list = nlohmann::json::parse(row.empty() ? "" : row[0], nullptr, /*allow_exceptions=*/false);
  if (!list.is_array() || !std::ranges::all_of(list, &nlohmann::json::is_string)) return std::nullopt;
  return lowerings_[fingerprint] = list.get<std::vector<std::string>>();
}

void KernelCache::store_lowering(std::uint64_t fingerprint, const std::vector<std::string>& signatures) {
  lowerings_[fingerprint] = signatures;
  const std::string list = nlohmann::json(signatures).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  execute("REPLACE INTO lowerings VALUES (?, ?, ?)", {lowerer_, fmt::to_string(fingerprint), list});
}

fs::path default_cache_file() {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  if (cache && *cache) return fs::path(cache) / "equigraph/kernels.sqlite";
  return home ? fs::path(home) / ".cache/equigraph/kernels.sqlite" : fs::path();
}

}  // namespace equigraph

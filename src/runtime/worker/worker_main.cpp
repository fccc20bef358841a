// The child process that holds ONNX Runtime. It answers `Runtime` on its standard input, which is a socket.

#include <dlfcn.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <utility>

#include "runtime/channel.h"
#include "runtime/worker/cuda_driver.h"
#include "runtime/worker/loaded_model.h"

namespace equigraph {
namespace {

using nlohmann::json;

/// The oldest C API that works: ONNX Runtime 1.17's. Newer calls are made only where the library's version has them.
constexpr std::uint32_t api_version = 17;

struct MemoryUse {
  rlim_t resident, data;  ///< In bytes.
};

MemoryUse memory_use() {
  std::array<rlim_t, 6> pages{};
  std::ifstream sizes("/proc/self/statm");
  for (rlim_t& count : pages) sizes >> count;
  return {pages[1] * getpagesize(), pages[5] * getpagesize()};
}

/// On top of what is mapped already, which under a sanitizer is terabytes.
void cap_memory(rlim_t bytes) {
  bytes += memory_use().data;
  const rlimit cap{bytes, bytes};
  setrlimit(RLIMIT_DATA, &cap);
}

class Server {
 public:
  Message answer(const Message& request) {
    const json& header = request.header;
    const std::string action = header["do"];
    if (action == "load") return {load(header)};
    if (action == "open") return {open(header)};
    LoadedModel& model = sessions_.at(header["session"]);
    if (action == "run") return to_message(model.run(header["slot"]));
    if (action == "time") return {{{"micros", model.time(header["slot"], header["runs"]).count()}}};
    if (action == "profile") return {{{"file", model.end_profiling()}}};
    if (action == "count") {
      const auto placement = model.placement();
      if (!placement) return {json::object()};
      return {{{"taken", placement->taken}, {"left", placement->left_to_cpu}, {"on_host", placement->on_host}}};
    }
    model.bind(header["slot"], header["names"], request.tensors);
    return {json::object()};
  }

  bool has_lost_device() const { return provider_ && provider_->runs_on_cuda() && cuda_driver::has_lost_device(); }

  void close(int session) {
    sessions_.erase(session);
    if (sessions_.empty()) trim_heap();
  }

 private:
  /// The heap would keep the room of large models for the whole run. Windows load much faster into pages that it kept.
  static void trim_heap() {
    constexpr rlim_t kept_bytes = 512 << 20;
    if (memory_use().resident > kept_bytes) malloc_trim(0);
  }

  json load(const json& request) {
    // Newer runtimes report to their makers as they load, before any call can turn that off.
    setenv("ORT_DISABLE_TELEMETRY", "1", 1);
    void* library = dlopen(request["library"].get<std::string>().c_str(), RTLD_NOW);
    void* entry = library ? dlsym(library, "OrtGetApiBase") : nullptr;
    if (!entry) throw std::runtime_error(dlerror());
    const OrtApiBase* base = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
    const OrtApi* api = base->GetApi(api_version);
    if (!api)
      throw std::runtime_error(std::string("it is version ") + base->GetVersionString() +
                               ", and 1.17 is the oldest that works");
    Ort::InitApi(api);
    environment_.emplace(ORT_LOGGING_LEVEL_FATAL, "equigraph");
    environment_->DisableTelemetryEvents();
    const std::string version = base->GetVersionString();
    release_ = std::stoi(version.substr(version.find('.') + 1));
    json reply{{"version", version}, {"providers", Ort::GetAvailableProviders()}};
    if (const auto named = request.find("provider"); named != request.end()) {
      provider_.emplace(*environment_, release_,
                        Provider{named->at("name"), named->at("options"), named->at("library")});
      reply["provider"] = provider_->full_name();
      reply["device"] = provider_->device();
    } else {
      cap_memory(request["memory_cap"]);
    }
    return reply;
  }

  json open(const json& request) {
    constexpr std::array levels{ORT_DISABLE_ALL, ORT_ENABLE_EXTENDED, ORT_ENABLE_ALL};
    using Entries = std::map<std::string, std::string>;
    Ort::SessionOptions options;
    options.SetGraphOptimizationLevel(levels.at(request["level"]));
    options.SetIntraOpNumThreads(request["threads"]);
    options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    options.AddConfigEntry("session.force_spinning_stop", "1");  // An idle session must not hold a core.
    for (const auto& [key, value] : request["config"].get<Entries>())
      options.AddConfigEntry(key.c_str(), value.c_str());
    set_scratch_arena(request["scratch"]);
    if (has_scratch_arena_) options.AddConfigEntry("session.use_env_allocators", "1").DisableMemPattern();
    if (const std::string file = request["save"]; !file.empty()) options.SetOptimizedModelFilePath(file.c_str());
    if (const std::string prefix = request["profile"]; !prefix.empty()) options.EnableProfiling(prefix.c_str());
    // A large model is copied several times as it loads. Blocks that are mapped go back as soon as they are freed.
    constexpr std::uintmax_t large_bytes = 64 << 20;
    std::error_code unreadable;
    mallopt(M_MMAP_MAX, fs::file_size(request["model"].get<std::string>(), unreadable) > large_bytes ? INT32_MAX : 0);
    sessions_.try_emplace(++last_id_, environment_.value(), release_, provider_ ? &*provider_ : nullptr,
                          request["model"].get<std::string>(), options);
    mallopt(M_MMAP_MAX, 0);
    if (!has_scratch_arena_) trim_heap();  // A load leaves copies of the weights behind.
    return {{"session", last_id_}};
  }

  /// The arena lives on in the sessions that use it, and no longer.
  void set_scratch_arena(bool is_wanted) {
    if (std::exchange(has_scratch_arena_, is_wanted) == is_wanted) return;
    const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    if (is_wanted) {
      // Room that is freed in one block serves a tensor of any size. Only the pages that are used are resident.
      constexpr int first_block = 1 << 30, most_waste = 1 << 20, doubling = 0;
      environment_.value().CreateAndRegisterAllocator(host, Ort::ArenaCfg(0, doubling, first_block, most_waste));
    } else {
      Ort::ThrowOnError(Ort::GetApi().UnregisterAllocator(environment_.value(), host));
    }
  }

  static Message to_message(const Outputs& outputs) {
    Message reply{{{"outputs", json::array()}}};
    for (const auto& [name, parts] : outputs) {
      reply.header["outputs"].push_back({{"name", name}, {"parts", parts.size()}});
      reply.tensors.insert(reply.tensors.end(), parts.begin(), parts.end());
    }
    return reply;
  }

  std::optional<Ort::Env> environment_;
  int release_ = 0;  ///< The runtime's minor version.
  std::optional<ProviderSetup> provider_;
  std::map<int, LoadedModel> sessions_;
  int last_id_ = 0;
  bool has_scratch_arena_ = false;
};

void serve() {
  Server server;
  while (const auto request = receive_message(STDIN_FILENO)) {
    if (request->header["do"] == "close") {
      server.close(request->header["session"]);
      continue;
    }
    try {
      send_message(STDIN_FILENO, server.answer(*request));
    } catch (const std::exception& error) {
      send_message(STDIN_FILENO, {{{"error", error.what()}, {"lost", server.has_lost_device()}}});
    }
  }
}

}  // namespace
}  // namespace equigraph

int main() {
  // The parent decides what Ctrl-C and a closed terminal mean, and what it prints.
  for (const int signal : {SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  // A fresh page takes longer to get than to fill, so large tensors come from the heap too, which keeps some room.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // If memory runs out below the cap, the kernel ends this process first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  std::thread([] {  // Ends with the parent, even in the middle of a run.
    for (pollfd hangup{STDIN_FILENO, POLLRDHUP, 0}; poll(&hangup, 1, -1) <= 0;) continue;
    _exit(0);
  })
      .detach();
  equigraph::serve();
  _exit(0);
}

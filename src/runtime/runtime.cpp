#include "runtime/runtime.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "runtime/channel.h"
#include "runtime/locate.h"
#include "runtime/provider_name.h"
#include "support/fail.h"
#include "support/interrupt.h"

namespace equigraph {
namespace {

/// A loop may never end on inputs that we made up.
constexpr Seconds usual_patience{600};

/// Whether a process that ends by this signal did so through a fault of its own.
bool is_crash(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGFPE || signal == SIGBUS || signal == SIGILL ||
         signal == SIGTRAP;
}

}  // namespace

bool Provider::replays_runs() const {
  return std::ranges::any_of(options, [](const auto& option) {
    const std::string key = short_provider_name(option.first), value = short_provider_name(option.second);
    return (key.find("cuda_graph") != std::string::npos || key.ends_with("graphcapture")) && value != "0" &&
           value != "false";
  });
}

// TensorRT builds its engines as it loads a model, and again in a run that brings new sizes.
Seconds Provider::patience() const {
  return short_provider_name(name).find("tensorrt") != std::string::npos ? std::chrono::hours(6) : usual_patience;
}

/// The child process. It ends when this object does, or when this process does.
class Worker {
 public:
  explicit Worker(Seconds patience) : patience_(patience) {
    std::array<int, 2> sockets{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0)
      throw DeviceError("cannot open a socket pair");
    std::string program = companion_file("equigraph-worker");
    std::array<char*, 2> arguments{program.data(), nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
    const int error = posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(sockets[1]);
    socket_ = sockets[0];
    if (error != 0) {
      close(socket_);
      fail<DeviceError>("cannot start '{}': {}", program, std::generic_category().message(error));
    }
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  bool is_alive() const { return socket_ >= 0; }

  /// Sends a message that has no reply.
  void tell(const Message& message) const {
    if (is_alive()) send_message(socket_, message);
  }

  Message ask(const Message& request, std::optional<Seconds> patience = std::nullopt) {
    if (!is_alive()) throw RuntimeFailure("ONNX Runtime crashed, or lost its device, on another model");
    if (send_message(socket_, request)) wait_for_reply(patience.value_or(patience_));
    auto reply = receive_message(socket_);
    if (!reply) {
      const int status = reap();
      if (WIFSIGNALED(status) && !is_crash(WTERMSIG(status))) {
        fail<WorkerKilled>("the process that holds ONNX Runtime was ended from outside ({}), as when memory runs out",
                           strsignal(WTERMSIG(status)));
      }
      fail<RuntimeFailure>("ONNX Runtime crashed ({})",
                           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    }
    if (reply->header.value("lost", false)) stop();  // Only a new process gets the device back.
    if (reply->header.contains("error")) throw RuntimeFailure(reply->header["error"].get<std::string>());
    return std::move(*reply);
  }

 private:
  void wait_for_reply(Seconds patience) {
    constexpr int tick_ms = 100;
    const Instant deadline = now() + patience;
    try {
      for (pollfd readable{socket_, POLLIN, 0}; check_interrupt(), poll(&readable, 1, tick_ms) <= 0;) {
        if (now() > deadline) fail<RuntimeFailure>("ONNX Runtime did not answer in {:.0f} s", patience.count());
      }
    } catch (const Error&) {
      stop();
      throw;
    }
  }

  void stop() {
    if (!is_alive()) return;
    kill(process_, SIGKILL);
    reap();
  }

  /// The child ends when its socket closes, if it has not already. Returns its status.
  int reap() {
    int status = 0;
    close(std::exchange(socket_, -1));
    waitpid(process_, &status, 0);
    return status;
  }

  Seconds patience_;
  pid_t process_ = 0;
  int socket_ = -1;
};

Session::~Session() {
  if (worker_) worker_->tell({{{"do", "close"}, {"session", id_}}});
}

bool Session::is_alive() const { return worker_->is_alive(); }

void Session::bind(const Feed& feed, int slot) {
  Message request{{{"do", "bind"}, {"session", id_}, {"slot", slot}, {"names", nlohmann::json::array()}}};
  for (const auto& [name, tensor] : feed) {
    request.header["names"].push_back(name);
    request.tensors.push_back(tensor);
  }
  worker_->ask(request);
}

Outputs Session::run(int slot) { return outputs_of(slot, std::nullopt); }

Outputs Session::run(const Feed& feed, Seconds patience) { return bind(feed), outputs_of(0, patience); }

Outputs Session::outputs_of(int slot, std::optional<Seconds> patience) {
  const Message reply = worker_->ask({{{"do", "run"}, {"session", id_}, {"slot", slot}}}, patience);
  Outputs outputs;
  auto next = reply.tensors.begin();
  for (const auto& output : reply.header["outputs"]) {
    const auto first = std::exchange(next, next + output["parts"].get<int>());
    outputs.push_back({output["name"], {first, next}});
  }
  return outputs;
}

Micros Session::time(int runs, int slot) {
  return Micros(worker_->ask({{{"do", "time"}, {"session", id_}, {"slot", slot}, {"runs", runs}}})
                    .header["micros"]
                    .get<double>());
}

std::optional<Placement> Session::placement() {
  const auto counts = worker_->ask({{{"do", "count"}, {"session", id_}}}).header;
  if (!counts.contains("taken")) return std::nullopt;
  return Placement{counts["taken"], counts["left"], counts["on_host"]};
}

std::vector<KernelRun> Session::profile() {
  const fs::path file = worker_->ask({{{"do", "profile"}, {"session", id_}}}).header["file"].get<std::string>();
  const auto events = nlohmann::json::parse(map_file(file).view, nullptr, /*allow_exceptions=*/false);
  fs::remove(file);
  if (!events.is_array()) throw RuntimeFailure("ONNX Runtime wrote a profile that is not JSON");
  constexpr std::string_view suffix = "_kernel_time";
  std::vector<KernelRun> runs;
  for (const auto& event : events) {
    const std::string name = event["name"];
    if (event["cat"] != "Node" || !name.ends_with(suffix)) continue;
    const auto& details = event["args"];
    runs.push_back({name.substr(0, name.size() - suffix.size()), details["op_name"],
                    details["input_type_shape"].dump() + details["output_type_shape"].dump(),
                    Micros(event["dur"].get<double>()), std::stoll(details["output_size"].get<std::string>())});
  }
  return runs;
}

// The cap leaves room for several sessions of the model with their packed weights and activations.
Runtime::Runtime(fs::path library, std::int64_t model_bytes)
    : library_(library.empty() ? default_ort_library() : std::move(library)),
      memory_cap_((std::int64_t{10} << 30) + 8 * model_bytes) {
  start();
}

Runtime Runtime::on(Provider provider) const {
  Runtime other = *this;
  if (!provider.library.empty()) provider.library = fs::absolute(provider.library);
  other.provider_ = std::move(provider);
  other.start();
  return other;
}

bool Runtime::has_provider(const std::string& name) const {
  return std::ranges::count(providers_, short_provider_name(name), short_provider_name) > 0;
}

void Runtime::start() {
  worker_ = std::make_shared<Worker>(provider_ ? provider_->patience() : usual_patience);
  Message request{{{"do", "load"}, {"library", fs::absolute(library_)}, {"memory_cap", memory_cap_}}};
  if (provider_) {
    request.header["provider"] = {
        {"name", provider_->name}, {"options", provider_->options}, {"library", provider_->library}};
  }
  try {
    const nlohmann::json reply = worker_->ask(request).header;
    version_ = reply["version"];
    providers_ = reply["providers"];
    provider_name_ = reply.value("provider", "CPUExecutionProvider");
    device_ = reply.value("device", "");
  } catch (const RuntimeFailure& failure) {
    if (provider_) throw DeviceError(failure.what());
    fail<InputError>("cannot use '{}' as ONNX Runtime: {}; name a libonnxruntime.so with --ort-library",
                     library_.string(), failure.what());
  }
}

bool Runtime::revive() { return !worker_->is_alive() && (start(), true); }

Session Runtime::open(const fs::path& model, const SessionOptions& options) {
  revive();
  const Message request{{{"do", "open"},
                         {"model", model},
                         {"level", options.level},
                         {"threads", options.threads},
                         {"save", options.save_optimized},
                         {"profile", options.profile_prefix},
                         {"config", options.config},
                         {"scratch", options.is_scratch}}};
  return {worker_, worker_->ask(request).header["session"]};
}

}  // namespace equigraph

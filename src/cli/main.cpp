#include <fmt/format.h>

#include <atomic>
#include <csignal>
#include <filesystem>

#include "cli/commands.h"
#include "cli/text.h"
#include "driver/inputs.h"
#include "equigraph/error.h"
#include "support/fail.h"
#include "support/time.h"

namespace equigraph::cli {

namespace {

/// A terminal that has gone away is no reason to stop cleaning up, so a failure is ignored.
void print_to_stderr(const std::string& lines) { std::fputs((printable_lines(lines) + "\n").c_str(), stderr); }

}  // namespace

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) print_to_stderr("warning: " + warning);
}

void add_run_flags(CLI::App& command, RunOptions& options) {
  const auto add = [&](const char* name, auto& field, const char* value, const char* help) {
    return command.add_option(name, field, help)->option_text(value)->group("Where and on what it runs");
  };
  const auto read_shapes = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) add_input_shape(options, text);
  };
  const auto read_axes = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.axes.push_back(parse_axes(text));
  };
  const auto read_provider_options = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::size_t equals = text.find('=');
      if (equals == std::string::npos || equals == 0)
        fail<InputError>("'{}' is not a provider option; write it like device_type=CPU", text);
      options.provider_options[text.substr(0, equals)] = text.substr(equals + 1);
    }
  };
  const auto add_repeatable = [&](const char* name, const auto& read, const char* value, const char* help) {
    command.add_option_function<std::vector<std::string>>(name, read, help)
        ->option_text(value)
        ->allow_extra_args(false)
        ->group("Where and on what it runs");
  };
  add("--target", options.target, "NAME",
      "auto, cuda, cpu, static or static-cuda; auto takes a GPU that works, else the CPU");
  add("--provider", options.provider, "NAME", "An execution provider of the runtime, like cuda, tensorrt or openvino");
  add_repeatable("--provider-option", read_provider_options, "KEY=VALUE", "An option of that provider; repeatable");
  add("--provider-library", options.provider_library, "FILE", "The library of a plug-in provider");
  add("--threads", options.threads, "N", "As in deployment; default: the runtime's own")->check(CLI::Range(0, 4096));
  add("--device", options.device, "N", "Which GPU")->check(CLI::NonNegativeNumber);
  add("--ort-library", options.ort_library, "FILE", "The libonnxruntime to measure and check with");
  add("--inputs", options.inputs, "FILE.npz|DIR|NAME:FILE.npy", "Real inputs to time and check on; repeatable")
      ->allow_extra_args(false);
  add_repeatable("--axes", read_axes, "NAME=SIZE,NAME=LOW..HIGH", "Sizes, by the names of dynamic axes; repeatable");
  add_repeatable("--input-shapes", read_shapes, "NAME:1,3,224,224", "A size for a dynamic input; repeatable");
  add("--rtol", options.rtol, "X", "Tolerance relative to each value; default for float32: 1e-4");
  add("--atol", options.atol, "X", "Absolute tolerance; default for float32: 1e-4 of the output's largest magnitude");
  for (CLI::Option* option :
       {command.add_flag_callback(
            "--no-tf32", [&options] { options.tf32 = false; }, "On a GPU, time with TF32 off"),
        command.add_flag("--cuda-graph", options.cuda_graph, "On a GPU, time whole models as CUDA graphs")}) {
    option->group("Where and on what it runs");
  }
  options.progress = print_to_stderr;
}

namespace {

enum ExitCode : std::uint8_t { done = 0, check_failed = 1, bad_input = 2, device_failed = 3, interrupted = 130 };

/// Whether the reader of our output has gone, as `head` does.
std::atomic<bool> is_pipe_closed{false};

int refuse(std::string_view cause, ExitCode code) {
  if (!is_pipe_closed) print_to_stderr(fmt::format("error: {}", cause));
  return code;
}

/// The first signal asks the command to stop and clean up. One that comes a second or more later ends the program:
/// `timeout` and the like send two at once.
void on_signal(int signal) {
  static std::atomic<double> first{0};
  const double time = now().time_since_epoch().count();
  if (first == 0) first = time;
  if (time < first + 1) return interrupt();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// CLI11 skips a comma in a number, and so would read 0,001 as 1.
void refuse_commas_in_numbers(CLI::App& command) {
  const auto without_comma = [](const std::string& text) {
    return text.find(',') == std::string::npos
               ? std::string()
               : fmt::format("'{}' is not a number; write it with a decimal point, and with no comma", text);
  };
  for (CLI::Option* option : command.get_options()) {
    const std::string type = option->get_type_name();
    // A transform comes before the option's checks, which would judge the misread number.
    if (type.starts_with("FLOAT") || type.starts_with("INT") || type.starts_with("UINT"))
      option->transform(CLI::Validator(without_comma, ""));
  }
  for (CLI::App* subcommand : command.get_subcommands({})) refuse_commas_in_numbers(*subcommand);
}

int run(int argc, char** argv) {
  CLI::App app("Equigraph makes an ONNX model faster without changing its answers.", "equigraph");
  app.set_version_flag("--version", "equigraph " EQUIGRAPH_VERSION);
  app.footer(
      "Examples:\n"
      "  equigraph optimize model.onnx\n"
      "  equigraph bench model.onnx model.optimized.onnx\n"
      "  equigraph compare model.onnx model.optimized.onnx\n"
      "  equigraph render model.onnx -o model.svg\n"
      "  equigraph optimize --help");
  app.require_subcommand(1);
  add_optimize(app);
  add_bench(app);
  add_compare(app);
  add_rules(app);
  add_render(app);
  refuse_commas_in_numbers(app);
  try {
    app.parse(argc, argv);
    return done;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? done : bad_input;
  } catch (const CheckFailed&) {
    return check_failed;
  } catch (const RequirementNotMet& error) {
    return refuse(error.what(), check_failed);
  } catch (const Interrupted& error) {
    return refuse(error.what(), interrupted);
  } catch (const InputError& error) {
    return refuse(error.what(), bad_input);
  } catch (const std::filesystem::filesystem_error& error) {
    return refuse(error.what(), bad_input);
  } catch (const Error& error) {
    return refuse(error.what(), device_failed);
  } catch (const std::bad_alloc&) {
    return refuse("there is not enough memory", device_failed);
  } catch (const std::exception& error) {
    if (std::ferror(stdout)) return bad_input;  // The caller reports it.
    return refuse(fmt::format("{}; this is a bug in Equigraph", error.what()), device_failed);
  }
}

void handle_signals() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_signal);
  if (std::signal(SIGHUP, on_signal) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // As under `nohup`.
  std::signal(SIGPIPE, [](int /*signal*/) {
    is_pipe_closed = true;
    interrupt();
  });
  std::signal(SIGXFSZ, SIG_IGN);  // A write past the file-size limit then fails like any other.
}

/// The exit code of a command that has cleaned up, once its results have left the program.
int finish(int code) {
  const bool is_printed = std::fflush(stdout) == 0 && !std::ferror(stdout);
  if (is_pipe_closed) {
    std::signal(SIGPIPE, SIG_DFL);
    std::raise(SIGPIPE);
  }
  return is_printed ? code : refuse("cannot write to stdout, which is full or closed", bad_input);
}

}  // namespace
}  // namespace equigraph::cli

int main(int argc, char** argv) {
  equigraph::cli::handle_signals();
  return equigraph::cli::finish(equigraph::cli::run(argc, argv));
}

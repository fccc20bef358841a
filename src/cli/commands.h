#pragma once

#include <CLI/CLI.hpp>

#include "equigraph/options.h"

namespace equigraph::cli {

/// Thrown by a command whose check said no, after it has printed why. The program exits with 1.
struct CheckFailed {};

// Each adds a subcommand, whose callback does the work.
void add_optimize(CLI::App& app);
void add_bench(CLI::App& app);
void add_compare(CLI::App& app);
void add_rules(CLI::App& app);
void add_render(CLI::App& app);

/// The flags that every command which runs models shares. Progress goes to stderr.
void add_run_flags(CLI::App& command, RunOptions& options);

/// To stderr.
void print_warnings(const std::vector<std::string>& warnings);

}  // namespace equigraph::cli

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "cli/commands.h"
#include "rewrite/text/load.h"
#include "rewrite/text/pattern.h"
#include "support/fail.h"
#include "verify/verify.h"

namespace equigraph::cli {
namespace {

struct Selection {
  std::vector<fs::path> files;
  std::string glob = "*";

  Rules rules() const {
    Rules all = files.empty() ? builtin_rules() : Rules{};
    for (const fs::path& file : files) std::ranges::move(load_rules(file), std::back_inserter(all));
    std::erase_if(all, [&](const Rule& rule) { return fnmatch(glob.c_str(), rule.name.c_str(), 0) != 0; });
    if (all.empty()) fail<InputError>("no rule's name matches '{}'", glob);
    return all;
  }
};

std::string findings(const Rule&, const Verification& result) {
  std::string text;
  for (const char c : result.detail) text += c == '\n' ? "\n    " : std::string(1, c);
  return result.caveat.empty() ? text : text + "; outside the reals, " + result.caveat;
}

std::string summary(const Rule& rule, const Verification&) {
  constexpr std::array phases{"cleanup", "portable", "tuned"};
  return fmt::format("{:8}  {:8}  {}", phases.at(static_cast<std::size_t>(rule.phase)),
                     rule.domain == Domain::any ? "any-type" : "reals", rule.pattern ? rule.pattern->source : "(C++)");
}

/// Prints a line a rule, and returns whether all hold.
bool print_verdicts(const Rules& rules, std::string (*describe)(const Rule&, const Verification&)) {
  const std::vector<Verification> results = verify(rules);
  std::size_t width = 0;
  for (const Rule& rule : rules) width = std::max(width, rule.name.size());
  std::map<Verdict, int> counts;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    fmt::print("{:{}}  {:7}  {}\n", rules[i].name, width, name_of(results[i].verdict), describe(rules[i], results[i]));
    ++counts[results[i].verdict];
  }
  std::vector<std::string> totals;
  for (const auto& [verdict, count] : counts) totals.push_back(fmt::format("{} {}", count, name_of(verdict)));
  std::fflush(stdout);
  fmt::print(stderr, "{}\n", fmt::join(totals, ", "));
  return std::ranges::all_of(results, &Verification::holds);
}

std::shared_ptr<Selection> add_selection(CLI::App& command) {
  auto selection = std::make_shared<Selection>();
  command.add_option("files", selection->files, "Rule files; default: the rules that ship")->option_text("FILE...");
  command.add_option("--only", selection->glob, "Only the rules whose names match")->option_text("GLOB");
  return selection;
}

}  // namespace

void add_rules(CLI::App& app) {
  CLI::App& rules = *app.add_subcommand("rules", "List, verify or generate rewrite rules");
  rules.require_subcommand(1);

  CLI::App& list = *rules.add_subcommand("list", "Show each rule with its verdict, its tags and its text");
  list.callback([selection = add_selection(list)] { print_verdicts(selection->rules(), summary); });

  CLI::App& check = *rules.add_subcommand("verify", "Prove, check or refute each rule; exit 1 unless all hold");
  check.footer("Example: equigraph rules verify my.rules");
  check.callback([selection = add_selection(check)] {
    if (!print_verdicts(selection->rules(), findings)) throw CheckFailed();
  });
}

}  // namespace equigraph::cli

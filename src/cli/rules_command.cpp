#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands.h"
#include "equigraph/rules.h"
#include "render/labels.h"
#include "rewrite/text/pattern.h"
#include "support/output_file.h"
#include "verify/generate/generate.h"
#include "verify/selection.h"
#include "verify/verify.h"

namespace equigraph::cli {
namespace {

struct Selection {
  std::vector<fs::path> files;
  VerifyOptions options;
};

std::string findings(const Rule&, const Verification& result) {
  std::string text;
  for (const char c : result.detail) text += c == '\n' ? "\n    " : std::string(1, c);
  return result.caveat.empty() ? text : text + "; outside the reals, " + result.caveat;
}

std::string_view tag_of(Phase phase) {
  switch (phase) {
    case Phase::cleanup: return "cleanup";
    case Phase::portable: return "portable";
    case Phase::tuned: return "tuned";
    case Phase::finish: return "finish";
  }
  return "";
}

std::string listing(const Rule& rule, const Verification&) {
  return fmt::format("{:8}  {:8}  {}{}{}", tag_of(rule.phase), rule.domain == Domain::any ? "any-type" : "reals",
                     rule.is_text() ? rule.forms[0]->source : "(C++)", rule.summary.empty() ? "" : "  # ",
                     view::printable(rule.summary));
}

std::size_t longest_name(const Rules& rules) {
  std::size_t width = 0;
  for (const Rule& rule : rules) width = std::max(width, rule.name.size());
  return width;
}

void print_summaries(const Rules& rules) {
  const std::size_t width = longest_name(rules);
  for (const Rule& rule : rules) fmt::print("{:{}}  {}\n", rule.name, width, rule.summary);
}

/// Prints a line a rule, and returns whether all hold.
bool print_verdicts(const Selection& selection, std::string (*describe)(const Rule&, const Verification&)) {
  const Rules rules = select_rules(selection.files, selection.options.only);
  const std::vector<Verification> results = verify(rules, selection.options.effort);
  const std::size_t width = longest_name(rules);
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
  command.add_option("--only", selection->options.only, "Only the rules whose names match")->option_text("GLOB");
  command.add_option("--effort", selection->options.effort, "Check N times as many instances")
      ->option_text("N")
      ->check(CLI::Range(1, 1000));
  return selection;
}

void add_generate(CLI::App& rules) {
  struct Arguments {
    int max_ops = most_generated_ops;
    fs::path output;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *rules.add_subcommand("generate", "Discover rules by enumerating small graphs, and verify them");
  command.footer("Example: equigraph rules generate --max-ops 3 -o my.rules");
  command.add_option("--max-ops", arguments->max_ops, "The most operators on a side, from 2 to 4; default 4")
      ->option_text("N")
      ->check(CLI::Range(fewest_generated_ops, most_generated_ops));
  command.add_option("-o,--output", arguments->output, "The rule file to write")->option_text("FILE")->required();
  command.callback([arguments] {
    OutputFile file(arguments->output, FileKind::rules);  // A place that cannot be written is refused before the work.
    write_file(file.path(),
               generate_rules(arguments->max_ops, [](const std::string& line) { fmt::print(stderr, "{}\n", line); }));
    print_warnings(file.commit());
  });
}

}  // namespace

void add_rules(CLI::App& app) {
  CLI::App& rules = *app.add_subcommand("rules", "List, verify or generate rewrite rules");
  rules.footer("Without a subcommand, it says what each shipped rule does and why that can be faster.");
  rules.require_subcommand(0, 1);
  rules.callback([&rules] {
    if (rules.get_subcommands().empty()) print_summaries(builtin_rules());
  });

  CLI::App& list = *rules.add_subcommand("list", "Show each rule with its verdict, its tags, its text and its summary");
  list.footer("Example: equigraph rules list --only 'cancel-*'");
  list.callback([selection = add_selection(list)] { print_verdicts(*selection, listing); });

  CLI::App& check = *rules.add_subcommand("verify", "Prove, check or refute each rule; exit 1 unless all hold");
  check.footer("Example: equigraph rules verify my.rules");
  check.callback([selection = add_selection(check)] {
    if (!print_verdicts(*selection, findings)) throw CheckFailed();
  });

  add_generate(rules);
}

}  // namespace equigraph::cli

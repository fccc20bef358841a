#include "verify/generate/summarize.h"

#include <fmt/ranges.h>

#include <map>

namespace equigraph::generate {
namespace {

/// Like "one Add and two Transposes": the operators that `side` has more of than `other`.
std::string surplus(const Forest& forest, int side, int other) {
  std::map<std::string_view, int> counts;
  for (const auto& [root, step] : {std::pair(side, 1), std::pair(other, -1)}) {
    for (const int tree : forest.below(root)) {
      const Head head = forest.trees[tree].head;
      if (head != Head::variable && head != Head::pair) counts[name_of(head)] += step;
    }
  }
  constexpr std::array numbers{"one", "two", "three", "four"};
  std::vector<std::string> items;
  for (const auto& [name, count] : counts) {
    if (count > 0) items.push_back(fmt::format("{} {}{}", numbers.at(count - 1), name, count > 1 ? "s" : ""));
  }
  return fmt::to_string(fmt::join(items, " and "));
}

}  // namespace

std::string summary_of(const Forest& forest, const Equation& equation) {
  const std::string dropped = surplus(forest, equation.left, equation.right),
                    added = surplus(forest, equation.right, equation.left);
  if (!dropped.empty() && added.empty())
    return fmt::format("Gets the same result with {} fewer, so that fewer kernels run.", dropped);
  if (!dropped.empty())
    return fmt::format("Trades {} for {}, which can be cheaper or can fold into constants.", dropped, added);
  if (!added.empty())
    return fmt::format("Reorders the operators at the price of {} more, so that some can fold, fuse or cancel.", added);
  const std::string_view last = name_of(forest.trees[equation.right].head);
  if (last == name_of(forest.trees[equation.left].head))
    return "Regroups the same operators, which can give them less to do or constants to fold.";
  return fmt::format("Reorders the operators so that {} comes last, which can give them less to do or let them fuse.",
                     last);
}

}  // namespace equigraph::generate

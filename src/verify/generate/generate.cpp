#include "verify/generate/generate.h"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <map>
#include <set>

#include "verify/generate/generalize.h"
#include "verify/generate/summarize.h"

namespace equigraph {
namespace generate {
namespace {

std::set<int> variables_of(const Forest& forest, int side) {
  std::set<int> variables;
  for (const int tree : forest.below(side)) {
    if (forest.trees[tree].head == Head::variable) variables.insert(tree);
  }
  return variables;
}

template <class Test>
std::int64_t count_heads(const Forest& forest, int side, Test test) {
  return std::ranges::count_if(forest.below(side), [&](int tree) { return test(forest.trees[tree].head); });
}

/// Drops renamings, instances of a more general equation, and equations whose sides share a subgraph.
std::vector<Equation> general_equations(const Forest& forest) {
  std::vector<std::pair<std::array<std::int64_t, 3>, Equation>> ranked;
  for (const Equation& equation : forest.equations) {
    const auto count = [&](auto test) {
      return count_heads(forest, equation.left, test) + count_heads(forest, equation.right, test);
    };
    // What holds of images without a window holds of matrices too.
    if (shares_subgraph(forest, equation) || (forest.world == World::images && count(has_window) == 0)) continue;
    std::set<int> variables = variables_of(forest, equation.left);
    variables.merge(variables_of(forest, equation.right));
    ranked.push_back({{forest.trees[equation.left].size + forest.trees[equation.right].size, -std::ssize(variables),
                       count([](Head head) { return head == Head::pointwise_conv; })},
                      equation});
  }
  // An equation comes after all that it can be an instance of.
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
  std::vector<Equation> kept;
  for (const auto& [rank, equation] : ranked) {
    const auto covers = [&](const Equation& general) {
      return is_instance(forest, equation, general) || is_instance(forest, {equation.right, equation.left}, general);
    };
    if (std::ranges::none_of(kept, covers)) kept.push_back(equation);
  }
  return kept;
}

/// Whether the right side needs no other variables, and each result of the left can be found from the one before.
bool can_be_written(const Forest& forest, const Equation& equation) {
  if (!std::ranges::includes(variables_of(forest, equation.left), variables_of(forest, equation.right))) return false;
  if (forest.trees[equation.left].head != Head::pair) return true;
  const auto [first, second] = forest.trees[equation.left].operands;
  std::set<int> all = variables_of(forest, first), shared = variables_of(forest, second);
  all.merge(shared);
  return !shared.empty() && forest.trees[first].size > 0 && forest.trees[second].size > 0;
}

std::multiset<Head> heads_of(const Forest& forest, int side) {
  std::multiset<Head> heads;
  for (const int tree : forest.below(side)) heads.insert(forest.trees[tree].head);
  return heads;
}

/// The search times every site, so a true rule that matches everywhere and cannot pay only uses up its budget.
bool is_worth_trying(const Forest& forest, const Equation& equation) {
  const Tree &left = forest.trees[equation.left], &right = forest.trees[equation.right];
  const std::multiset<Head> before = heads_of(forest, equation.left), after = heads_of(forest, equation.right);
  const auto is_costly = [](Head head) { return head == Head::matmul || has_window(head); };
  const auto costly_before = std::ranges::count_if(before, is_costly),
             costly_after = std::ranges::count_if(after, is_costly);
  const bool reads_each_once = after.count(Head::variable) == variables_of(forest, equation.left).size() ||
                               before.count(Head::variable) == variables_of(forest, equation.left).size();
  if (left.size < 2 || costly_after > costly_before || !reads_each_once) return false;
  if (right.size < left.size || (right.size == left.size && before != after)) return true;
  // What only regroups or grows must be a single step, and do more than shift brackets or add to its inside.
  return left.size == 2 && right.size <= 3 && (left.head != right.head || left.head == Head::matmul);
}

void add_rules(World world, int max_ops, std::map<std::string, std::string>& texts,
               const std::function<void(const std::string&)>& progress) {
  const Forest forest = enumerate(world, max_ops);
  const std::vector<Equation> general = general_equations(forest);
  std::vector<Equation> moves;
  for (const Equation& equation : general) {
    for (const Equation& move : {equation, Equation{equation.right, equation.left}}) {
      if (can_be_written(forest, move) && is_worth_trying(forest, move)) moves.push_back(move);
    }
  }
  progress(fmt::format("Over {}: {} graphs, {} equal pairs, {} after pruning; verifying {} rules",
                       world == World::matrices ? "matrices" : "images", forest.trees.size(), forest.equations.size(),
                       general.size(), moves.size()));
  std::vector<std::optional<Found>> found(moves.size());
  tbb::parallel_for(
      std::size_t{0}, moves.size(), [&](std::size_t i) { found[i] = generalize(forest, moves[i]); },
      tbb::simple_partitioner());
  // Now that axes are names, more rules are instances of others. Of two that cover each other, the first stays.
  const auto covers = [&](std::size_t i, std::size_t j) {
    return found[i] && found[j] && (found[i]->has_any_axis || !found[j]->has_any_axis) &&
           is_instance(forest, moves[j], moves[i], found[i]->has_any_axis);
  };
  std::set<std::string> lefts;
  for (std::size_t j = 0; j < moves.size(); ++j) {
    bool is_needed = found[j].has_value();
    for (std::size_t i = 0; is_needed && i < moves.size(); ++i)
      is_needed = i == j || !covers(i, j) || (j < i && covers(j, i));
    // Of several rules with one left side, the first has the smallest right side.
    if (is_needed && lefts.insert(found[j]->left).second)
      texts.emplace(found[j]->name, fmt::format("# {}\n{}", summary_of(forest, moves[j]), found[j]->text));
  }
}

}  // namespace
}  // namespace generate

std::string generate_rules(int max_ops, const std::function<void(const std::string&)>& progress) {
  std::map<std::string, std::string> texts;
  for (const auto world : {generate::World::matrices, generate::World::images})
    generate::add_rules(world, max_ops, texts, progress);
  progress(fmt::format("{} rules are verified", texts.size()));
  std::string file = fmt::format(
      "# {} rules, generated and verified by this command. Edits will be lost.\n"
      "#   equigraph rules generate --max-ops {} -o rules/generated.rules\nversion 2\n",
      texts.size(), max_ops);
  for (const auto& [name, text] : texts) file += "\n" + text;
  return file;
}

}  // namespace equigraph

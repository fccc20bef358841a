#include "workload/couplings.h"

#include <algorithm>
#include <cmath>

#include "workload/clues.h"

namespace equigraph {
namespace {

constexpr std::int64_t longest_description = 8;
constexpr std::size_t most_couplings = 300;

/// Whether an input is a few whole numbers that are neither indices nor a mask.
bool may_describe(const Graph& graph, const Port& port) {
  const Type& type = graph[port.value].type;
  const bool is_whole = type.dtype == DataType::i32 || type.dtype == DataType::i64;
  if (port.fallback || !is_whole || !type.is_known() || type.rank() > 2 || suggests(port.name, Clue::mask))
    return false;
  if (type.rank() > 0 && (type.dim(-1).is_static() ? type.dim(-1).size() > longest_description : type.rank() > 1))
    return false;
  return std::ranges::none_of(readings_of(graph, port.value), [](const Reading& reading) {
    return reading.is("Gather", 1) && reading.operand(0).constant;
  });
}

std::vector<Relation> relations_for(const Type& type) {
  using enum Relation::Kind;
  const bool is_list = type.rank() == 1 && !type.dim(0).is_static();
  const std::int64_t row = type.rank() == 0 ? 1 : is_list ? 2 : type.dim(-1).size();
  if (row < 2) return {{factors, 1}, {beyond}, {constant, 1}, {constant, 2}};
  return {{factors, 2}, {parts}, {offsets}, {factors, row > 2 ? 3 : 1}, {beyond}, {constant, 1}, {constant, 2}};
}

/// `count` numbers whose product is `length`, as nearly equal as can be.
Ints even_factors(std::int64_t length, std::int64_t count) {
  Ints factors;
  for (; count > 1; --count) {
    auto factor = std::max<std::int64_t>(std::llround(std::pow(length, 1.0 / static_cast<double>(count))), 1);
    while (length % factor != 0) --factor;
    factors.push_back(factor);
    length /= factor;
  }
  factors.push_back(length);
  return factors;
}

std::int64_t related_value(const Relation& relation, std::int64_t length, std::int64_t place, std::int64_t row) {
  switch (relation.kind) {
    case Relation::Kind::factors: {
      const std::int64_t count = std::min(relation.count, row);
      return place < row - count ? 1 : even_factors(length, count)[place - (row - count)];
    }
    case Relation::Kind::parts: return length * (place + 1) / row - length * place / row;
    case Relation::Kind::offsets: return row == 1 ? length : length * place / (row - 1);
    case Relation::Kind::beyond: return 2 * length;
    case Relation::Kind::constant: break;
  }
  return relation.count;
}

}  // namespace

std::vector<Coupling> couplings_for(const Graph& graph, const InputAxes& axes, const Feed& given) {
  std::vector<const Port*> ports;
  for (const Port& port : graph.inputs()) {
    if (!given.contains(port.name) && may_describe(graph, port)) ports.push_back(&port);
  }
  // Each guess is extended by each later input, so the list grows by the number of inputs that have a relation.
  std::vector<std::pair<Coupling, std::size_t>> guesses{{}};
  std::vector<Coupling> couplings;
  for (std::size_t next = 0; next < guesses.size() && couplings.size() < most_couplings; ++next) {
    for (std::size_t index = guesses[next].second; index < ports.size(); ++index) {
      for (const Relation& relation : relations_for(graph[ports[index]->value].type)) {
        Coupling guess = guesses[next].first;
        guess.relations[ports[index]->name] = relation;
        const auto is_related = [&](const InputAxis& axis) { return guess.relations.contains(axis.input); };
        const auto is_batch = [&](const InputAxis& axis) { return axis.role == AxisRole::batch && !is_related(axis); };
        for (const std::int64_t rows : {1, 2}) {
          if (rows > 1 && std::ranges::none_of(axes.all(), is_related)) break;
          couplings.push_back({guess.relations, false, rows});
          if (std::ranges::any_of(axes.all(), is_batch)) couplings.push_back({guess.relations, true, rows});
        }
        guesses.emplace_back(std::move(guess), index + 1);
      }
    }
  }
  return couplings;
}

std::vector<SizeChoice> coupled_ladder(const Coupling& coupling, const InputAxes& axes, const SizeChoice& settled) {
  using enum AxisRole;
  std::vector<SizeChoice> ladder;
  for (const std::int64_t length : {16, 64, 256}) {  // Squares whose sides can be halved twice.
    SizeChoice choice = settled;
    choice.roles.emplace(batch, coupling.is_flat ? length : 1);
    for (const AxisRole role : {sequence, past, context, samples, height, width}) choice.roles.emplace(role, length);
    for (const InputAxis& axis : axes.all()) {
      if (coupling.relations.contains(axis.input) && !axis.name.empty()) choice.axes.emplace(axis.name, coupling.rows);
    }
    InputShapes shapes = axes.shapes(settled);
    for (const InputAxis& axis : axes.all()) {
      if (axis.required || settled.shapes.contains(axis.input)) continue;
      const auto named = choice.axes.find(axis.name);
      shapes[axis.input][axis.index] = named != choice.axes.end()                ? named->second
                                       : coupling.relations.contains(axis.input) ? coupling.rows
                                       : axis.role == total ? choice.roles[past] + choice.roles[sequence]
                                                            : std::min(axis.limit, choice.roles[axis.role]);
    }
    ladder.push_back({shapes});
  }
  return ladder;
}

Feed coupled_values(const Coupling& coupling, const Graph& graph, const InputAxes& axes, const InputShapes& shapes) {
  std::int64_t length = 1;
  for (const InputAxis& axis : axes.all()) {
    if (!axis.required && !coupling.relations.contains(axis.input))
      length = std::max(length, shapes.at(axis.input)[axis.index]);
  }
  Feed feed;
  for (const Port& port : graph.inputs()) {
    const auto relation = coupling.relations.find(port.name);
    if (relation == coupling.relations.end()) continue;
    const Ints& dims = shapes.at(port.name);
    Ints values(product(dims));
    // The rows of a table share the length.
    const std::int64_t row = dims.empty() ? 1 : dims.back(), rows = dims.size() == 2 ? dims[0] : 1;
    for (std::int64_t index = 0; index < std::ssize(values); ++index)
      values[index] = related_value(relation->second, length / rows, index % row, row);
    feed[port.name] = Tensor::of(graph[port.value].type.dtype, dims, std::move(values));
  }
  return feed;
}

}  // namespace equigraph

#include "workload/values.h"

#include <algorithm>
#include <array>

#include "ops/numeric.h"
#include "support/fail.h"
#include "workload/clues.h"

namespace equigraph {
namespace {

using Readings = std::vector<Reading>;

constexpr double usual_sample_rate = 16000;

template <class Generate>
Tensor generated(DataType dtype, const Ints& dims, Generate generate) {
  std::vector<decltype(generate(0))> values(product(dims));
  for (std::int64_t index = 0; index < std::ssize(values); ++index) values[index] = generate(index);
  return Tensor::of(dtype, dims, std::move(values));
}

Tensor filled(DataType dtype, const Ints& dims, double value) {
  return generated(dtype, dims, [&](std::int64_t) { return value; });
}

bool is_masked(std::int64_t index, std::int64_t length, int variant) {
  constexpr std::int64_t padding = 3;
  return std::array{false, index % length >= length - padding, index % length < padding, true}.at(variant);
}

bool is_divisor(const Readings& readings) {
  return std::ranges::count(readings, OperandRole::divisor, &Reading::role) > 0;
}

/// How many rows all the tables have that the value indexes. Nothing if it indexes none.
std::optional<std::int64_t> table_rows(const Readings& readings) {
  std::optional<std::int64_t> rows;
  for (const Reading& reading : readings) {
    const bool gathers = reading.role() == OperandRole::index;
    if (!gathers && !reading.is("EmbedLayerNormalization", 0)) continue;
    const Type& table = reading.operand(gathers ? 0 : 2).type;
    const auto* given =
        reading.node->attributes.get_if<std::int64_t>(reading.node->domain.empty() ? "axis" : "gather_axis");
    const std::int64_t axis = given ? *given : 0;
    const bool is_known = -table.rank() <= axis && axis < table.rank() && table.dim(axis).is_static();
    rows = std::min(rows.value_or(INT64_MAX), is_known ? std::max<std::int64_t>(table.dim(axis).size(), 1) : 1);
  }
  return rows;
}

/// The first of these attributes that a reader has, unless it is empty.
template <class List>
const List* listed(const Readings& readings, std::initializer_list<std::string_view> attributes) {
  for (const Reading& reading : readings) {
    for (const std::string_view name : attributes) {
      if (const auto* list = reading.node->attributes.get_if<List>(name); list && !list->empty()) return list;
    }
  }
  return nullptr;
}

/// The numbers that an encoder or a spelled-out one-hot tells apart.
std::vector<double> categories(const Readings& readings) {
  constexpr std::int64_t most = 1 << 16;
  if (const auto* list = listed<Ints>(readings, {"cats_int64s", "keys_int64s"})) return {list->begin(), list->end()};
  for (const Reading& reading : readings) {
    if (reading.is("OneHot", 0)) {
      const double depth = std::clamp<double>(uniform_value(reading.operand(1)).value_or(1), 1, most);
      std::vector<double> classes;
      while (static_cast<double>(classes.size() + 1) <= depth) classes.push_back(static_cast<double>(classes.size()));
      return classes;
    }
    if (reading.node->op_type != "Equal") continue;
    const Value& other = reading.operand(1 - reading.slot);
    if (other.constant && is_computable(other.type.dtype) && other.type.bytes() <= most && !uniform_value(other))
      return evaluate(*other.constant).values<double>();
  }
  return {};
}

/// The length that an input of whole numbers states for each row of a batch, if it states one.
std::optional<std::int64_t> stated_length(const std::string& name, const Readings& readings, const Lengths& lengths) {
  const std::int64_t total = lengths.past + lengths.sequence;
  for (const Reading& reading : readings) {
    if (reading.role() == OperandRole::last_position) return total - 1;
    if (reading.role() == OperandRole::total_length) return total;
    if (reading.role() != OperandRole::lengths) continue;
    if (const Type& steps = reading.operand(0).type; steps.rank() > 0) return steps.dim(0).size_at(lengths.extents);
  }
  if (!suggests(name, Clue::length)) return std::nullopt;
  return suggests(name, Clue::total) ? total : suggests(name, Clue::cache) ? lengths.past : lengths.sequence;
}

/// The values that take the branches of an If that follows from this reading.
std::vector<double> branch_values(const Reading& reading, const std::string& name) {
  if (reading.is("If", 0)) return {1, 0};
  const std::string& comparison = reading.node->op_type;
  if (comparison != "Equal" && !comparison.starts_with("Less") && !comparison.starts_with("Greater")) return {};
  const auto bound = uniform_value(reading.operand(1 - reading.slot));
  const auto picks_branch = [](const Reading& next) { return next.is("If", 0); };
  if (!bound || std::ranges::none_of(readings_of(*reading.graph, reading.node->output()), picks_branch)) return {};
  if (comparison != "Equal") return {*bound + 1, *bound - 1};
  return {*bound, suggests(name, Clue::sample_rate) ? *bound / 2 : *bound == 1 ? 0 : *bound + 1};
}

/// Drawing an image takes longer than convolving it, so a large one repeats. The period is a prime, which no row
/// shares.
Tensor normal_noise(DataType dtype, const Ints& dims, std::mt19937& random) {
  constexpr std::int64_t period = 65521;
  std::normal_distribution<float> normal;
  std::vector<float> drawn(std::min(product(dims), period));
  std::ranges::generate(drawn, [&] { return normal(random); });
  return generated(dtype, dims, [&](std::int64_t index) { return drawn[index % period]; });
}

}  // namespace

Tensor draw_noise(const Graph& graph, const Port& port, const Ints& dims, int variant, std::mt19937& random) {
  constexpr std::int64_t largest_bytes = std::int64_t{4} << 30;
  const Value& value = graph[port.value];
  const DataType dtype = value.type.dtype;
  if (Type{bit_width(dtype) > 0 ? dtype : DataType::u8, to_shape(dims)}.bytes() > largest_bytes)
    fail<InputError>("the input '{}', {}, is over 4 GiB", port.name, Type{dtype, to_shape(dims)}.text());
  const std::int64_t count = product(dims);
  if (dtype == DataType::string) return Tensor::of_strings(dims, std::vector<std::string>(count, "text"));
  if (!is_computable(dtype))
    return {dtype, dims, SharedBytes::own(std::string((count * bit_width(dtype) + 7) / 8, '\0'))};
  if (const auto contents = value.contents ? sample_sizes(*value.contents) : std::nullopt)
    return Tensor::of(dtype, dims, *contents);
  if (suggests(port.name, Clue::mask)) {
    const std::int64_t length = dims.empty() ? 1 : dims.back();
    return generated(dtype, dims, [&](std::int64_t index) { return is_masked(index, length, variant) ? 0.F : 1.F; });
  }
  if (is_float(dtype)) return normal_noise(dtype, dims, random);
  if (dtype == DataType::boolean && count == 1) return filled(dtype, dims, 1 - variant % 2);
  // Where no table says more, 0 and 1 are the likeliest to be valid.
  const Readings readings = readings_of(graph, port.value);
  const std::int64_t least = is_divisor(readings) ? 1 : 0, largest = bit_width(dtype) <= 8 ? INT8_MAX : INT32_MAX;
  const std::int64_t limit = std::min(table_rows(readings).value_or(2), dtype == DataType::boolean ? 2 : largest);
  return generated(dtype, dims, [&](std::int64_t) { return least + static_cast<std::int64_t>(random() % limit); });
}

std::optional<Tensor> meaningful_value(const Graph& graph, const Port& port, const Ints& dims, const Lengths& lengths,
                                       int variant, std::mt19937& random) {
  constexpr std::int64_t most_settings = 4;
  const DataType dtype = graph[port.value].type.dtype;
  const std::string& name = port.name;
  const Readings readings = readings_of(graph, port.value);
  const std::int64_t count = product(dims), row = dims.empty() ? 1 : dims.back();
  if (dtype == DataType::string) {
    const auto* words = listed<std::vector<std::string>>(readings, {"cats_strings", "keys_strings", "pool_strings"});
    if (!words) return std::nullopt;
    std::vector<std::string> drawn(count);
    for (std::string& word : drawn) word = (*words)[random() % words->size()];
    return Tensor::of_strings(dims, drawn);
  }
  if (!is_computable(dtype) || dtype == DataType::boolean || suggests(name, Clue::mask)) return std::nullopt;
  if (suggests(name, Clue::sample_rate)) return filled(dtype, dims, usual_sample_rate);
  if (row == 2 && !lengths.image.empty() && suggests(name, Clue::image_size))
    return generated(dtype, dims, [&](std::int64_t index) { return lengths.image[index % 2]; });
  if (const std::vector<double> classes = categories(readings); !classes.empty() && !table_rows(readings))
    return generated(dtype, dims, [&](std::int64_t) { return classes[random() % classes.size()]; });
  if (is_float(dtype)) {
    // A factor of exactly 1 would hide from the check where it is applied.
    const double factor = std::array{1.0, 0.9, 1.2, 1.1}.at(variant);
    if (std::min(count, dims.size() == 2 ? row : count) > most_settings) return std::nullopt;
    if (suggests(name, Clue::threshold)) return filled(dtype, dims, factor / 2);
    const bool is_factor = is_divisor(readings) || suggests(name, Clue::factor);
    return is_factor ? std::optional(filled(dtype, dims, factor)) : std::nullopt;
  }
  const std::optional<std::int64_t> rows = table_rows(readings);
  if (suggests(name, Clue::positions)) {
    const std::int64_t limit = rows.value_or(INT64_MAX);
    return generated(dtype, dims, [&](std::int64_t index) { return (lengths.past + index % row) % limit; });
  }
  if (rows) return std::nullopt;
  if (const auto length = dims.size() < 2 || row == 1 ? stated_length(name, readings, lengths) : std::nullopt) {
    const auto of_row = [&](std::int64_t index) { return variant > 0 && index < *length ? *length - index : *length; };
    return generated(dtype, dims, of_row);
  }
  if (dtype == DataType::u8 && dims.size() > 2)
    return generated(dtype, dims, [&](std::int64_t) { return static_cast<float>(random() % (UINT8_MAX + 1)); });
  return count == 1 && variant == 0 ? std::optional(filled(dtype, dims, 1)) : std::nullopt;
}

std::vector<BranchInput> branch_inputs(const Graph& graph) {
  std::vector<BranchInput> inputs;
  for (const Port& port : graph.inputs()) {
    const Type& type = graph[port.value].type;
    if (port.fallback || !type.is_known() || !is_computable(type.dtype) || product(type.shape) != 1) continue;
    // The values that the model names come before those that are made up to differ from them.
    std::vector<double> values, others;
    for (const Reading& reading : readings_of(graph, port.value)) {
      const std::vector<double> pair = branch_values(reading, port.name);
      if (pair.empty() || std::ranges::count(values, pair[0]) > 0) continue;
      values.push_back(pair[0]);
      others.push_back(pair[1]);
    }
    const auto other = std::ranges::find_if(others, [&](double each) { return std::ranges::count(values, each) == 0; });
    if (other != others.end()) values.push_back(*other);
    if (!values.empty()) inputs.push_back({port.name, values});
  }
  return inputs;
}

}  // namespace equigraph

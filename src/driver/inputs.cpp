#include "driver/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "check/feed.h"
#include "driver/workbench.h"
#include "onnx/import.h"
#include "support/fail.h"
#include "workload/finder.h"
#include "workload/sources.h"

namespace equigraph {
namespace {

InputShapes shapes_of(const Feed& feed) {
  InputShapes shapes;
  for (const auto& [name, tensor] : feed) shapes[name] = tensor.dims();
  return shapes;
}

/// Like `batch=1,sequence=128`.
std::string spelled(const Sizes& sizes) {
  std::vector<std::string> entries;
  for (const auto& [name, size] : sizes) entries.push_back(fmt::format("{}={}", name, size));
  return fmt::to_string(fmt::join(entries, ","));
}

WorkloadRequest request_for_shapes(const InputShapes& shapes, const Graph& graph) {
  std::vector<std::string> entries;
  for (const auto& [name, dims] : shapes) {
    const Type& type = graph[input_named(graph, name, "a shape").value].type;
    if (type.dtype == DataType::unknown || !has_room_for(type, dims))
      fail<InputError>("the shape [{}] contradicts the input '{}', which is {}", fmt::join(dims, ","), name,
                       type.text());
    entries.push_back(fmt::format("{}:{}", name, fmt::join(dims, "x")));
  }
  return {fmt::to_string(fmt::join(entries, " ")), {shapes}};
}

/// The geometric mean, as round as both ends are: a model may need its sizes to divide evenly.
std::int64_t middle_of(const AxisSizes& range) {
  constexpr std::int64_t roundest = 32;
  const std::int64_t step = std::gcd(std::gcd(range.low, range.high), roundest);
  const double mean = std::sqrt(static_cast<double>(std::max(range.low, step)) * static_cast<double>(range.high));
  return range.low == range.high ? range.low : step * std::llround(mean / static_cast<double>(step));
}

/// The sizes that stand for these ranges: the middles, the low ends and the high ends, without repeats.
std::vector<Sizes> sizes_within(const std::map<std::string, AxisSizes>& ranges) {
  std::array<Sizes, 3> picks;
  for (const auto& [name, range] : ranges) {
    if (range.low < 0) fail<InputError>("the size of the axis '{}' cannot be negative", name);
    if (range.high < range.low)
      fail<InputError>("the range {}..{} of the axis '{}' is empty; put its low end first", range.low, range.high,
                       name);
    picks[0][name] = middle_of(range);
    picks[1][name] = range.low;
    picks[2][name] = range.high;
  }
  std::vector<Sizes> distinct;
  for (const Sizes& pick : picks) {
    if (std::ranges::count(distinct, pick) == 0) distinct.push_back(pick);
  }
  return distinct;
}

WorkloadRequest request_for_axes(const Sizes& sizes, const InputAxes& axes) {
  std::set<std::string> names;
  for (const InputAxis& axis : axes.all()) names.insert(axis.name);
  names.erase("");
  for (const auto& [name, size] : sizes) {
    if (axes.knows(name)) continue;
    fail<InputError>("no input has a dynamic axis named '{}'; {}", name,
                     names.empty() ? "none has a name, so use --input-shapes"
                                   : fmt::format("their names are '{}'", fmt::join(names, "', '")));
  }
  return {spelled(sizes), {.axes = sizes}};
}

/// Whether real inputs have the sizes that were asked for, as far as they go.
bool agrees(const Feed& feed, const SizeChoice& sizes, const InputAxes& axes) {
  const auto keeps_shape = [&](const auto& shape) {
    return !feed.contains(shape.first) || feed.at(shape.first).dims() == shape.second;
  };
  const auto keeps_axis = [&](const InputAxis& axis) {
    return !feed.contains(axis.input) || !sizes.axes.contains(axis.name) ||
           feed.at(axis.input).dims()[axis.index] == sizes.axes.at(axis.name);
  };
  return std::ranges::all_of(sizes.shapes, keeps_shape) && std::ranges::all_of(axes.all(), keeps_axis);
}

/// What the user asked for. Sizes complete the real inputs that they agree with, and else are a workload of their own.
std::vector<WorkloadRequest> users_requests(const fs::path& file, const Graph& graph, const InputAxes& axes,
                                            const RunOptions& options) {
  std::vector<WorkloadRequest> sized, requests;
  for (const InputShapes& shapes : options.input_shapes) {
    if (!shapes.empty()) sized.push_back(request_for_shapes(shapes, graph));
  }
  for (const auto& ranges : options.axes) {
    for (const Sizes& sizes : sizes_within(ranges)) sized.push_back(request_for_axes(sizes, axes));
  }
  std::set<const WorkloadRequest*> used;
  for (const Workload& real : read_workloads(options.inputs, graph, file, options.progress)) {
    const std::size_t before = requests.size();
    for (const WorkloadRequest& each : sized) {
      if (!agrees(real.feed, each.sizes, axes)) continue;
      used.insert(&each);
      requests.push_back({real.name + " at " + each.name, each.sizes, real.feed});
      requests.back().sizes.shapes.merge(shapes_of(real.feed));
    }
    if (requests.size() == before) requests.push_back({real.name, {shapes_of(real.feed)}, real.feed});
  }
  std::ranges::copy_if(sized, std::back_inserter(requests), [&](const auto& each) { return !used.contains(&each); });
  for (WorkloadRequest& request : requests) {  // Several new tokens are a prefill, unless the user says otherwise.
    if (axes.pinned(request.sizes, AxisRole::sequence) > 1) request.sizes.roles[AxisRole::past] = 0;
    request.sizes.roles[AxisRole::sequence] = 1;
    if (!axes.has(AxisRole::past)) request.sizes.roles.clear();
  }
  return requests;
}

/// Tells the user the shapes that were chosen for them.
void tell_choice(const Workload& workload, const WorkloadRequest& request, const InputAxes& axes,
                 const RunOptions& options) {
  constexpr std::size_t most_listed = 4;
  std::vector<std::string> inputs, entries;
  for (const InputAxis& axis : axes.all()) {
    if (request.sizes.shapes.contains(axis.input) || (!inputs.empty() && inputs.back() == axis.input)) continue;
    inputs.push_back(axis.input);
    if (inputs.size() <= most_listed && workload.feed.contains(axis.input))
      entries.push_back(fmt::format("{} [{}]", axis.input, fmt::join(workload.feed.at(axis.input).dims(), ",")));
  }
  if (inputs.size() > most_listed) entries.push_back(fmt::format("and {} more", inputs.size() - most_listed));
  if (!entries.empty()) tell(options, fmt::format("Workload '{}': {}", workload.name, fmt::join(entries, ", ")));
}

/// The flags that change the default workloads, with the first of them as the example.
std::string advice(const Feed& feed, const InputAxes& axes) {
  Sizes named;
  for (const InputAxis& axis : axes.all()) {
    if (axis.required || axis.role == AxisRole::total || !feed.contains(axis.input)) continue;
    const Ints& dims = feed.at(axis.input).dims();
    if (axis.name.empty()) return fmt::format("--input-shapes {}:{}", axis.input, fmt::join(dims, ","));
    if (axis.name.find_first_of(" +*,(") == std::string::npos) named.emplace(axis.name, dims[axis.index]);
  }
  return named.empty() ? "--input-shapes" : "--axes " + spelled(named);
}

/// The places of the requests, in an order whose every start spans their sizes: the first, the largest, the smallest,
/// and then those halfway between.
std::vector<std::size_t> spread_order(const std::vector<WorkloadRequest>& requests, const InputAxes& axes) {
  std::multimap<double, std::size_t> by_size;
  for (std::size_t i = 0; i < requests.size(); ++i) by_size.emplace(element_count(axes.shapes(requests[i].sizes)), i);
  std::vector<std::size_t> rising, order;
  for (const auto& [size, place] : by_size) rising.push_back(place);
  const auto add = [&](std::size_t place) {
    if (std::ranges::count(order, place) == 0) order.push_back(place);
  };
  for (const std::size_t place : {std::size_t{0}, rising.back(), rising.front()}) add(place);
  for (std::size_t step = rising.size() / 2; step > 0; step /= 2) {
    for (std::size_t i = step; i < rising.size(); i += step) add(rising[i]);
  }
  return order;
}

/// Which of the real inputs that sample an error are worth timing: a few sizes, and each setting of the flags and
/// numbers that may pick a branch.
class SampleChoice {
 public:
  explicit SampleChoice(std::size_t most_sizes) : most_sizes_(most_sizes) {}

  bool takes(const Feed& feed) {
    Feed switches = feed;
    std::erase_if(switches, [](const auto& input) {
      const Tensor& value = input.second;
      return value.dtype() == DataType::boolean ? value.count() != 1 : is_float(value.dtype()) || !value.dims().empty();
    });
    const bool is_new = settings_.size() < most_sizes_ && std::ranges::count(settings_, switches) == 0;
    if (is_new) settings_.push_back(std::move(switches));
    return (sizes_.size() < most_sizes_ && sizes_.insert(shapes_of(feed)).second) || is_new;
  }

 private:
  std::size_t most_sizes_;
  std::vector<Feed> settings_;
  std::set<InputShapes> sizes_;
};

/// What the user asked for stays even if it does not run, so that they are told why.
Workloads users_workloads(const std::vector<WorkloadRequest>& requests, const InputAxes& axes, WorkloadFinder& finder,
                          const RunOptions& options, const std::optional<Tuning>& tuning) {
  // Each workload is run some forty times in all, and each move that wins is priced on it.
  constexpr std::size_t always_timed = 3;
  constexpr double runs_of_each = 40, seconds_for_each = 4, fewest_by_count = 6;
  const bool is_limited = tuning && requests.size() > always_timed;
  Workloads workloads(requests.size());
  std::size_t timed = 0;
  Seconds runs{};
  const auto is_real = [](const WorkloadRequest& request) { return !request.given.empty(); };
  const bool are_samples = is_limited && tuning->are_samples && std::ranges::all_of(requests, is_real);
  const auto is_affordable = [&] {
    return !is_limited || timed < always_timed ||
           (runs * runs_of_each < tuning->budget &&
            static_cast<double>(timed) < std::max(tuning->budget.count() / seconds_for_each, fewest_by_count));
  };
  SampleChoice samples(always_timed);
  for (const std::size_t i : spread_order(requests, axes)) {
    const bool is_timed = are_samples ? samples.takes(requests[i].given) : is_affordable();
    const std::optional<Workload> found = is_timed ? finder.find(requests[i]) : std::nullopt;
    workloads[i] = found ? *found : finder.guess(requests[i]);
    workloads[i].is_timed = is_timed;
    timed += is_timed ? 1 : 0;
    if (is_timed && is_limited) runs += finder.time_of(workloads[i].feed).value_or(Seconds{});
  }
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (workloads[i].is_timed) tell_choice(workloads[i], requests[i], axes, options);
  }
  if (timed == requests.size()) return workloads;
  if (!are_samples)
    tuning->warn(fmt::format(
        "the time budget allows for timing {} of the {} workloads, the smallest and the largest among them; the others "
        "are checked as far as time allows",
        timed, requests.size()));
  std::ranges::stable_partition(workloads, &Workload::is_timed);
  return workloads;
}

Workloads default_workloads(const InputAxes& axes, WorkloadFinder& finder, const RunOptions& options,
                            const std::optional<Tuning>& tuning) {
  constexpr double longest_share = 1.0 / 200;  // Of the budget, for one run at the large end.
  const std::vector<WorkloadRequest> requests = finder.default_requests();
  Workloads workloads;
  for (const WorkloadRequest& request : requests) {
    if (std::optional<Workload> found = finder.find(request)) workloads.push_back(std::move(*found));
  }
  if (workloads.empty()) workloads.push_back(finder.guess(requests.front()));
  if (tuning && tuning->covers_range)
    std::ranges::move(finder.range(longest_share * tuning->budget), std::back_inserter(workloads));
  for (const Workload& workload : workloads) tell_choice(workload, {}, axes, options);
  if (!axes.all().empty()) {
    tell(options, fmt::format("The inputs are dynamic. Choose their sizes with {}, or give real ones with --inputs.",
                              advice(workloads.front().feed, axes)));
  }
  return workloads;
}

}  // namespace

Model load_model(const fs::path& file, const RunOptions& options, std::optional<int> opset, bool freezes_weights) {
  const InputShapes given = options.input_shapes.empty() ? InputShapes{} : options.input_shapes.front();
  ImportOptions import{.input_shapes = given, .opset = opset};
  import.freeze_weights = freezes_weights;
  import.inline_functions = true;
  if (!options.axes.empty()) import.axes = sizes_within(options.axes.front()).front();
  Model model = import_onnx(file, import);
  const Workloads real = read_workloads(options.inputs, model.graph, file);
  for (const auto& [name, dims] : real.empty() ? InputShapes{} : shapes_of(real.front().feed)) {
    if (!is_static(model.graph[*model.graph.find(name)].type.shape)) import.input_shapes[name] = dims;
  }
  if (import.input_shapes != given) model = import_onnx(file, import);
  return model;
}

Workloads workloads_for(const fs::path& file, const Graph& graph, const RunOptions& options, Runtime& runtime,
                        const std::optional<Tuning>& tuning) {
  const InputAxes axes(graph);
  WorkloadFinder finder(file, graph, axes, runtime, options.threads);
  const std::vector<WorkloadRequest> asked = users_requests(file, graph, axes, options);
  Workloads workloads = asked.empty() ? default_workloads(axes, finder, options, tuning)
                                      : users_workloads(asked, axes, finder, options, tuning);
  if (options.inputs.empty()) std::ranges::move(finder.variants(), std::back_inserter(workloads));
  return workloads;
}

std::vector<fs::path> files_read(const fs::path& model, const RunOptions& options) {
  std::vector<fs::path> files = summarize_onnx(model).data_files;
  for (const std::string& source : options.inputs) files.push_back(path_of_source(source));
  files.push_back(options.ort_library);
  return files;
}

std::pair<std::string, Ints> parse_input_shape(const std::string& text) {
  const auto refuse = [&] { fail<InputError>("'{}' is not an input shape; write it like image:1,3,224,224", text); };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0) refuse();
  std::string list = text.substr(colon + 1);
  std::erase(list, ' ');
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  Ints dims;
  for (const char *next = list.data(), *end = next + list.size(); next != end;) {
    if (!dims.empty() && *next != ',' && *next != 'x') refuse();
    if (!dims.empty()) ++next;
    const auto [stop, error] = std::from_chars(next, end, dims.emplace_back());
    if (error != std::errc() || dims.back() < 0) refuse();
    next = stop;
  }
  return {text.substr(0, colon), dims};
}

void add_input_shape(RunOptions& options, const std::string& text) {
  const auto shape = parse_input_shape(text);
  for (InputShapes& shapes : options.input_shapes) {
    if (shapes.insert(shape).second) return;
  }
  options.input_shapes.push_back({shape});
}

std::map<std::string, AxisSizes> parse_axes(const std::string& text) {
  const auto refuse = [&] {
    fail<InputError>("'{}' does not give sizes to axes; write it like batch=1,sequence=16..512", text);
  };
  const auto size_in = [&](const std::string& digits) {
    std::int64_t size = -1;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, size).ptr != end || size < 0) refuse();
    return size;
  };
  std::map<std::string, AxisSizes> axes;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::size_t equals = entry.rfind('=');
    if (equals == std::string::npos) refuse();
    const std::string sizes = entry.substr(equals + 1);
    const std::size_t dots = sizes.find("..");
    axes[entry.substr(0, equals)] = {size_in(sizes.substr(0, dots)),
                                     size_in(dots == std::string::npos ? sizes : sizes.substr(dots + 2))};
  }
  return axes;
}

}  // namespace equigraph

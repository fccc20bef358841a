#include "workload/finder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "workload/clues.h"
#include "workload/ladders.h"

namespace equigraph {
namespace {

/// Sizes grow until the next run would take longer than this.
constexpr Seconds longest_run{0.7};
/// A model that takes longer than this is checked at smaller sizes.
constexpr Seconds slow_run{0.1};
/// After so long spent on runs, nothing more is tried.
constexpr Seconds patience{6};
constexpr std::size_t most_default_workloads = 4;

double element_count(const InputShapes& shapes) {
  double count = 1;
  for (const auto& [name, dims] : shapes) count += static_cast<double>(product(dims));
  return count;
}

/// In a decoder that holds both of its forms, such an input says whether there is a cache.
bool asks_for_cache(const BranchInput& input) { return suggests(input.name, Clue::cache); }

Tensor single_value(const Graph& graph, const std::string& input, double value) {
  const Type& type = graph[*graph.find(input)].type;
  return Tensor::scalar(type.dtype, value).reshaped(sizes(type.shape));
}

/// Whether a model takes floats of fixed shapes alone, so that it has no reason to refuse noise.
bool takes_any_values(const Graph& graph) {
  return std::ranges::all_of(graph.inputs(), [&](const Port& port) {
    const Type& type = graph[port.value].type;
    return port.fallback || (is_float(type.dtype) && type.has_shape && is_static(type.shape));
  });
}

}  // namespace

WorkloadFinder::WorkloadFinder(fs::path file, const Graph& graph, const InputAxes& axes, Runtime& runtime, int threads)
    : file_(std::move(file)),
      graph_(graph),
      axes_(axes),
      runtime_(runtime),
      threads_(threads),
      branches_(branch_inputs(graph)) {}

std::vector<WorkloadRequest> WorkloadFinder::default_requests() const {
  std::vector<WorkloadRequest> requests{{"default"}};
  const bool has_cache = axes_.has(AxisRole::past);
  if (has_cache) {
    requests = {{"decode step", {.roles = {{AxisRole::sequence, 1}}}}};
    if (axes_.has(AxisRole::sequence)) requests.push_back({"prefill", {.roles = {{AxisRole::past, 0}}}});
  }
  const WorkloadRequest first = requests.front();
  for (const BranchInput& branch : branches_) {
    if (requests.size() > 1 && has_cache && asks_for_cache(branch)) continue;
    const auto name_for = [&](double value) {
      return fmt::format("{}{}={}", has_cache ? first.name + ", " : "", branch.name, value);
    };
    if (requests.size() == 1) requests[0].name = name_for(branch.values[0]);
    for (const double value : std::span(branch.values).subspan(1))
      requests.push_back({name_for(value), first.sizes, {{branch.name, single_value(graph_, branch.name, value)}}});
  }
  requests.resize(std::min(requests.size(), most_default_workloads));
  return requests;
}

Feed WorkloadFinder::draw(const WorkloadRequest& request, int variant, const Coupling& coupling) const {
  const InputShapes shapes = axes_.shapes(request.sizes);
  const Lengths lengths = axes_.lengths(shapes);
  Feed feed = request.given;
  feed.merge(coupled_values(coupling, graph_, axes_, shapes));
  for (const BranchInput& branch : branches_) {
    const bool lacks_cache = asks_for_cache(branch) && axes_.has(AxisRole::past) && lengths.past == 0;
    feed.emplace(branch.name, single_value(graph_, branch.name, lacks_cache ? 0 : branch.values[0]));
  }
  std::mt19937 random(variant);
  for (const Port& port : graph_.inputs()) {
    if (!shapes.contains(port.name) || feed.contains(port.name)) continue;
    const Ints& dims = shapes.at(port.name);
    const Tensor noise = draw_noise(graph_, port, dims, variant, random);
    feed[port.name] = meaningful_value(graph_, port, dims, lengths, variant, random).value_or(noise);
  }
  return feed;
}

bool WorkloadFinder::is_out_of_time() const { return spent_ > patience; }

std::optional<Seconds> WorkloadFinder::attempt(const Feed& feed) {
  if (takes_any_values(graph_)) return Seconds{};
  try {
    if (session_) session_->bind({});
  } catch (const RuntimeFailure&) {
    session_.reset();  // The last attempt crashed the runtime.
  }
  try {
    if (can_load_ && !session_) session_.emplace(runtime_.open(file_, {.threads = threads_}));
  } catch (const RuntimeFailure&) {
    can_load_ = false;
  }
  if (!can_load_) return std::nullopt;
  const Instant start = now();
  std::optional<Seconds> time;
  try {
    session_->bind(feed);
    time = session_->time(1);
  } catch (const RuntimeFailure&) {
    time.reset();
  }
  spent_ += now() - start;
  return time;
}

std::optional<WorkloadFinder::Solution> WorkloadFinder::climb(const WorkloadRequest& request,
                                                              const std::vector<SizeChoice>& ladder,
                                                              const Coupling& coupling) {
  std::optional<Solution> best;
  InputShapes last;
  for (const SizeChoice& rung : ladder) {
    const InputShapes shapes = axes_.shapes(rung);
    if (&rung != &ladder.front() && shapes == last) continue;
    last = shapes;
    if (best) {
      // Time grows with the elements, or more slowly where reading the weights takes most of it.
      const double growth = element_count(shapes) / element_count(best->request.sizes.shapes);
      if (best->time * std::max(growth, 2.0) > longest_run || is_out_of_time()) break;
    }
    const WorkloadRequest sized{request.name, {shapes}, request.given};
    if (best) best->is_cut_short = true;
    if (const auto time = attempt(draw(sized, 0, coupling))) best = {sized, *time, false, coupling};
  }
  return best;
}

std::optional<WorkloadFinder::Solution> WorkloadFinder::find_coupled(const WorkloadRequest& request) {
  for (const Coupling& coupling : couplings_for(graph_, axes_, request.given)) {
    if (!can_load_ || is_out_of_time()) break;
    if (auto found = climb(request, coupled_ladder(coupling, axes_, request.sizes), coupling)) return found;
  }
  return std::nullopt;
}

std::optional<Workload> WorkloadFinder::find(const WorkloadRequest& request) {
  const auto is_given = [&](const Port& port) { return port.fallback || request.given.contains(port.name); };
  if (!request.given.empty() && std::ranges::all_of(graph_.inputs(), is_given)) return {{request.name, request.given}};
  std::vector<InputShapes> tried;
  std::optional<Solution> best;
  for (const std::vector<SizeChoice>& ladder : size_ladders(graph_, axes_, request.sizes)) {
    if ((best && (!best->is_cut_short || tried.size() > 1)) || (!tried.empty() && is_out_of_time())) break;
    const InputShapes top = axes_.shapes(ladder.back());
    if (std::ranges::count(tried, top) > 0) continue;
    tried.push_back(top);
    const std::optional<Solution> found = climb(request, ladder);
    if (found && (!best || element_count(found->request.sizes.shapes) > element_count(best->request.sizes.shapes)))
      best = found;
  }
  if (!best) best = find_coupled(request);
  if (!best) return std::nullopt;
  solutions_.push_back(*best);
  return {{request.name, draw(best->request, 0, best->coupling)}};
}

Workload WorkloadFinder::guess(const WorkloadRequest& request) const {
  return {request.name, draw({request.name, size_ladders(graph_, axes_, request.sizes)[0].back(), request.given}, 0)};
}

Workloads WorkloadFinder::variants() {
  const auto is_mask = [](const Port& port) { return suggests(port.name, Clue::mask); };
  const bool has_mask = std::ranges::any_of(graph_.inputs(), is_mask);
  Workloads workloads;
  for (int variant = 1; variant < feed_variants && !solutions_.empty(); ++variant) {
    const auto& [base, time, is_cut_short, coupling] = solutions_[variant % solutions_.size()];
    // What is slow even at the smallest sizes gets one variant, or the checks would take much of the budget.
    if (variant > 1 && time > longest_run && !has_mask) break;
    std::vector<InputShapes> candidates = varied_shapes(axes_, base.sizes.shapes, variant, time > slow_run);
    if (!coupling.relations.empty() && variant < feed_variants - 1)  // Few lengths suit such a model.
      candidates.insert(candidates.end() - 1, coupled_ladder(coupling, axes_, {}).at(variant - 1).shapes);
    for (const InputShapes& shapes : candidates) {
      const Feed feed = draw({base.name, {shapes}, base.given}, variant, coupling);
      if (!attempt(feed)) continue;
      workloads.push_back({fmt::format("{}, variant {}", base.name, variant), feed, false});
      break;
    }
  }
  return workloads;
}

}  // namespace equigraph

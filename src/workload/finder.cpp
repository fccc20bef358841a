#include "workload/finder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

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

double element_count(const InputShapes& shapes) {
  double count = 1;
  for (const auto& [name, dims] : shapes) count += static_cast<double>(product(dims));
  return count;
}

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
  return takes_any_values(graph_) ? Seconds{} : time_of(feed);
}

std::optional<Seconds> WorkloadFinder::time_of(const Feed& feed) {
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
  Seconds last_time{};
  for (const SizeChoice& rung : ladder) {
    const InputShapes shapes = axes_.shapes(rung);
    if (&rung != &ladder.front() && shapes == last) continue;
    // A wrong guess at an axis may cost time and memory by its square before a late layer refuses it.
    if (!best && last_time * std::pow(element_count(shapes) / element_count(last), 2) > 4 * longest_run) {
      fails_slowly_ = true;
      break;
    }
    last = shapes;
    if (best) {
      // Time grows with the elements, or more slowly where reading the weights takes most of it.
      const double growth = element_count(shapes) / element_count(best->request.sizes.shapes);
      if (best->time * std::max(growth, 2.0) > longest_run || is_out_of_time()) break;
    }
    const WorkloadRequest sized{request.name, {shapes}, request.given};
    if (best) best->is_cut_short = true;
    const Seconds before = spent_;
    if (const auto time = attempt(draw(sized, 0, coupling)))
      best = {sized, *time, false, coupling, request.sizes, rung};
    last_time = spent_ - before;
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

std::optional<WorkloadFinder::Solution> WorkloadFinder::find_from_within(const WorkloadRequest& request) {
  std::set<InputShapes> tried;
  for (const SizeChoice& sizes : sizes_from_within(graph_, axes_, request.sizes)) {
    if (!can_load_ || is_out_of_time()) break;
    const std::vector<SizeChoice> ladder = size_ladders(graph_, axes_, sizes)[0];
    const WorkloadRequest fixed{request.name, sizes, request.given};
    if (tried.insert(axes_.shapes(ladder[0])).second && climb(fixed, {ladder[0]})) return climb(fixed, ladder);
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
  if (!best) best = find_from_within(request);
  if (!best) return std::nullopt;
  solutions_.push_back(*best);
  return {{request.name, draw(best->request, 0, best->coupling)}};
}

Workload WorkloadFinder::guess(const WorkloadRequest& request) const {
  const std::vector<SizeChoice> usual = size_ladders(graph_, axes_, request.sizes)[0];
  return {request.name, draw({request.name, fails_slowly_ ? usual.front() : usual.back(), request.given}, 0)};
}

Workloads WorkloadFinder::range(Seconds longest) {
  if (solutions_.empty()) return {};
  const Solution& typical = solutions_[0];
  Workloads workloads;
  // Adds the first of the choices that is smaller or larger than `from`, and runs. Returns it, or else `from`.
  const auto add = [&](const std::string& name, const std::vector<SizeChoice>& choices, bool grows, Solution from) {
    for (const SizeChoice& choice : choices) {
      const WorkloadRequest request{name, {axes_.shapes(choice)}, typical.request.given};
      const double growth = element_count(request.sizes.shapes) / element_count(from.request.sizes.shapes);
      if (grows ? growth <= 1 || from.time * growth > longest : growth >= 1) continue;
      Feed feed = draw(request, 0, typical.coupling);
      const std::optional<Seconds> time = attempt(feed);
      if (!time || (grows && *time > 2 * longest)) continue;
      workloads.push_back(
          {typical.request.name == "default" ? name : typical.request.name + ", " + name, std::move(feed), true, true});
      return Solution{.request = request, .time = *time, .rung = choice};
    }
    return from;
  };
  RangeEnds ends = range_ends(graph_, typical.rung, typical.settled);
  if (!typical.coupling.relations.empty()) ends = {coupled_ladder(typical.coupling, axes_, {}), {}};
  const Solution small = add("small", ends.small, false, typical);
  add("large", ends.large, true, typical);
  std::vector<SizeChoice> batches;
  for (const std::int64_t rows : {8, 4, 2}) batches.emplace_back(small.rung).roles[AxisRole::batch] = rows;
  add("batched", batches, true, small);
  return workloads;
}

Workloads WorkloadFinder::variants() {
  const auto is_mask = [](const Port& port) { return suggests(port.name, Clue::mask); };
  const bool has_mask = std::ranges::any_of(graph_.inputs(), is_mask);
  Workloads workloads;
  for (int variant = 1; variant < feed_variants && !solutions_.empty(); ++variant) {
    const auto& [base, time, is_cut_short, coupling, settled, rung] = solutions_[variant % solutions_.size()];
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

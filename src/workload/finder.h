#pragma once

// Finding workloads that a model runs on, by trying them.

#include "runtime/runtime.h"
#include "workload/axes.h"
#include "workload/couplings.h"
#include "workload/workload.h"

namespace equigraph {

/// What is settled about a workload. The rest is found.
struct WorkloadRequest {
  std::string name;
  SizeChoice sizes{};  ///< With the shapes of the arrays in `given`.
  Feed given{};
};

/// One more than all these shapes hold.
double element_count(const InputShapes& shapes);

class WorkloadFinder {
 public:
  /// `file` holds the model whose graph is `graph`. It is loaded once something has to be tried.
  WorkloadFinder(fs::path file, const Graph& graph, const InputAxes& axes, Runtime& runtime, int threads);

  /// The requests for a user who gave none: a decoder's decode step and prefill, and each branch of an If on an input.
  std::vector<WorkloadRequest> default_requests() const;
  /// Fills in a request, at the largest usual sizes at which the model runs in a reasonable time. Nothing if it runs at
  /// none. A request that leaves nothing to find is not tried.
  std::optional<Workload> find(const WorkloadRequest& request);
  /// Fills in a request without trying it.
  Workload guess(const WorkloadRequest& request) const;
  /// The first workload that was found, at the ends of the usual range of sizes: small, large, and as a batch. Those
  /// that the model refuses are left out, and so are larger ones that would take over `longest` to run.
  Workloads range(Seconds longest);
  /// Workloads like those found so far that widen the check, with other sizes, values and masks.
  Workloads variants();
  /// How long a run takes, or nothing if the model refuses the feed.
  std::optional<Seconds> time_of(const Feed& feed);

 private:
  /// A request with all its sizes, and how long the model took on it.
  struct Solution {
    WorkloadRequest request;
    Seconds time{};
    bool is_cut_short = false;  ///< Whether the model refused the larger sizes.
    Coupling coupling{};
    SizeChoice settled{}, rung{};  ///< The sizes that were asked for, and those that gave the shapes.
  };

  Feed draw(const WorkloadRequest& request, int variant, const Coupling& coupling = {}) const;
  /// Like `time_of`, but a model that has no reason to refuse the feed is not run.
  std::optional<Seconds> attempt(const Feed& feed);
  std::optional<Solution> climb(const WorkloadRequest& request, const std::vector<SizeChoice>& ladder,
                                const Coupling& coupling = {});
  /// For a model that runs at no size while its inputs are drawn one by one.
  std::optional<Solution> find_coupled(const WorkloadRequest& request);
  /// For one that needs a certain size, which no formula of its inputs' sizes shows.
  std::optional<Solution> find_from_within(const WorkloadRequest& request);
  bool is_out_of_time() const;

  fs::path file_;
  const Graph& graph_;
  const InputAxes& axes_;
  Runtime& runtime_;
  int threads_;
  std::vector<BranchInput> branches_;
  std::optional<Session> session_;
  bool can_load_ = true;
  bool fails_slowly_ = false;  ///< It works long on sizes that it then refuses, so that large ones are not safe to try.
  Seconds spent_{};            ///< On runs.
  std::vector<Solution> solutions_;
};

}  // namespace equigraph

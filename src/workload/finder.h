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
  /// Workloads like those found so far that widen the check, with other sizes, values and masks.
  Workloads variants();

 private:
  /// A request with all its sizes, and how long the model took on it.
  struct Solution {
    WorkloadRequest request;
    Seconds time{};
    bool is_cut_short = false;  ///< Whether the model refused the larger sizes.
    Coupling coupling{};
  };

  Feed draw(const WorkloadRequest& request, int variant, const Coupling& coupling = {}) const;
  /// How long a run takes, or nothing if the model refuses the feed.
  std::optional<Seconds> attempt(const Feed& feed);
  std::optional<Solution> climb(const WorkloadRequest& request, const std::vector<SizeChoice>& ladder,
                                const Coupling& coupling = {});
  /// For a model that runs at no size while its inputs are drawn one by one.
  std::optional<Solution> find_coupled(const WorkloadRequest& request);
  bool is_out_of_time() const;

  fs::path file_;
  const Graph& graph_;
  const InputAxes& axes_;
  Runtime& runtime_;
  int threads_;
  std::vector<BranchInput> branches_;
  std::optional<Session> session_;
  bool can_load_ = true;
  Seconds spent_{};  ///< On runs.
  std::vector<Solution> solutions_;
};

}  // namespace equigraph

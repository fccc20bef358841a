#pragma once

#include <optional>
#include <string>
#include <vector>

#include "check/difference.h"
#include "runtime/stage.h"

namespace equigraph {

/// Compares models with an original, on ONNX Runtime's CPU provider.
///
/// The reference is the original with the runtime's optimizer off. A candidate must agree with it both with that
/// optimizer off and as deployed, unless the optimizer already fails on the original.
class Checker {
 public:
  Checker(Runtime& runtime, const fs::path& original, const std::vector<Feed>& feeds, Tolerance tolerance);

  /// Whether the runtime ran the original, repeatably, on at least one feed.
  bool can_check() const { return !references_.empty(); }
  /// Whether the original runs as deployed on the first feed, so that it can be timed.
  bool can_time() const { return can_time_; }
  /// What the user should know of the above.
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// The worst difference. A candidate that fails to run differs. If nothing can be checked, everything agrees.
  Difference operator()(const fs::path& candidate);

 private:
  struct Reference {
    Feed feed;
    Outputs outputs;
  };
  Difference compare(const fs::path& model, Level level);

  Runtime& runtime_;
  Tolerance tolerance_;
  std::vector<Reference> references_;
  bool trusts_optimizer_ = true, can_time_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace equigraph

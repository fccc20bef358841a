#pragma once

#include "equigraph/options.h"
#include "support/time.h"

namespace equigraph::cli {

/// While it lives, and stderr is a terminal, the stages of the work show as a bar on the last line.
class ProgressBar {
 public:
  /// `options` must outlive this.
  explicit ProgressBar(OptimizeOptions& options);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

 private:
  void draw(const std::string& stage, double seconds_left);
  void clear();

  std::string first_stage_;
  Instant start_ = now();
  bool is_shown_ = false;
};

}  // namespace equigraph::cli

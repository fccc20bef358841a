#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/interrupt.h"
#include "support/time.h"

namespace equigraph {

/// Tells the user what is going on, and keeps the warnings for the report. While it lives, no stage on its thread is
/// silent for long.
class Narrator {
 public:
  /// From now on, the lines that go to `progress` pass through this.
  explicit Narrator(std::function<void(const std::string&)>& progress);

  void say(const std::string& line);
  /// `activity` is like `loading the model`. It is said only if it takes long.
  void begin(std::string activity) { activity_ = std::move(activity); }
  void warn(const std::string& warning);
  void warn(const std::vector<std::string>& warnings);
  const std::vector<std::string>& warnings() const { return warnings_; }
  Instant start() const { return start_; }

 private:
  bool break_silence();

  std::function<void(const std::string&)> listener_;
  Instant start_ = now(), last_line_ = start_;
  std::string activity_ = "loading the model";
  std::vector<std::string> warnings_;
  InterruptWatch watch_{[this] { return break_silence(); }};
};

}  // namespace equigraph

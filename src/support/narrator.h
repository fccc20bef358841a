#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/interrupt.h"
#include "support/time.h"

namespace equigraph {

/// Tells the user what is going on, and keeps the warnings for the report. While it lives, no stage on its thread is
/// silent for long.
class Narrator {
 public:
  using StageListener = std::function<void(const std::string& stage, double seconds_left)>;

  /// From now on, the lines that go to `progress` pass through this. Without `on_stage`, each stage is such a line.
  explicit Narrator(std::function<void(const std::string&)>& progress, StageListener on_stage = {});

  void say(const std::string& line);
  /// `stage` is like `loading the model`. With `end`, the work is now expected to be over by then.
  void begin(std::string stage, std::optional<Instant> end = {});
  void warn(const std::string& warning);
  void warn(const std::vector<std::string>& warnings);
  const std::vector<std::string>& warnings() const { return warnings_; }
  Instant start() const { return start_; }

 private:
  void tick();
  bool break_silence();

  std::function<void(const std::string&)> listener_;
  StageListener on_stage_;
  Instant start_ = now(), last_line_ = start_, last_tick_ = start_, end_ = start_;
  std::string stage_;
  std::vector<std::string> warnings_;
  InterruptWatch watch_{[this] { return break_silence(); }};
};

}  // namespace equigraph

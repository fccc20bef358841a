#include "support/narrator.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

namespace equigraph {

Narrator::Narrator(std::function<void(const std::string&)>& progress, StageListener on_stage)
    : listener_(std::exchange(progress, [this](const std::string& line) { say(line); })),
      on_stage_(std::move(on_stage)) {}

void Narrator::begin(std::string stage, std::optional<Instant> end) {
  stage_ = std::move(stage);
  end_ = end.value_or(end_);
  if (on_stage_) return tick();
  say(static_cast<char>(std::toupper(stage_.at(0))) + stage_.substr(1));
}

void Narrator::tick() {
  last_tick_ = now();
  on_stage_(stage_, std::max(end_ - now(), Seconds{}).count());
}

void Narrator::say(const std::string& line) {
  last_line_ = now();
  if (listener_) listener_(line);
}

void Narrator::warn(const std::string& warning) {
  if (std::ranges::count(warnings_, warning) > 0) return;
  say("warning: " + warning);
  warnings_.push_back(warning);
}

void Narrator::warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) warn(warning);
}

// Every long loop and every wait for the runtime asks whether to stop, which is the moment to speak.
bool Narrator::break_silence() {
  constexpr Seconds longest_silence{6}, between_ticks{0.25};
  if (on_stage_ && now() > last_tick_ + between_ticks) tick();
  if (!on_stage_ && now() > last_line_ + longest_silence)
    say(fmt::format("Still {} ({:.0f} s)", stage_, (now() - start_).count()));
  return false;
}

}  // namespace equigraph

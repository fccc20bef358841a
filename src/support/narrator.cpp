#include "support/narrator.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace equigraph {

Narrator::Narrator(std::function<void(const std::string&)>& progress)
    : listener_(std::exchange(progress, [this](const std::string& line) { say(line); })) {}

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
  constexpr Seconds longest_silence{6};
  if (now() > last_line_ + longest_silence)
    say(fmt::format("Still {} ({:.0f} s)", activity_, (now() - start_).count()));
  return false;
}

}  // namespace equigraph

#include "cli/progress_bar.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <utility>

namespace equigraph::cli {

ProgressBar::ProgressBar(OptimizeOptions& options) {
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal && std::string_view(terminal) == "dumb")) return;
  options.on_stage = std::bind_front(&ProgressBar::draw, this);
  options.progress = [this, print = options.progress](const std::string& line) {
    clear();
    print(line);
  };
}

void ProgressBar::draw(const std::string& stage, double seconds_left) {
  constexpr int cells = 24, usual_columns = 80;
  if (first_stage_.empty()) first_stage_ = stage;
  if (stage == first_stage_) start_ = now();  // Each model of a folder starts there.
  const double spent = (now() - start_).count();
  const auto full = static_cast<std::size_t>(cells * spent / (spent + std::max(seconds_left, 0.5)));
  const std::string line =
      fmt::format("[{:<{}}] {}{}", std::string(full, '#'), cells, stage,
                  seconds_left > 0 ? fmt::format(", about {:.0f} s left", std::ceil(seconds_left)) : "");
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  std::fputs(fmt::format("\r{:.{}}\033[K", line, (size.ws_col > 1 ? size.ws_col : usual_columns) - 1).c_str(), stderr);
  is_shown_ = true;
}

void ProgressBar::clear() {
  if (std::exchange(is_shown_, false)) std::fputs("\r\033[K", stderr);
}

}  // namespace equigraph::cli

#pragma once

#include <chrono>

namespace equigraph {

using Micros = std::chrono::duration<double, std::micro>;
using Seconds = std::chrono::duration<double>;
using Clock = std::chrono::steady_clock;
using Instant = std::chrono::time_point<Clock, Seconds>;

inline Instant now() { return Clock::now(); }

}  // namespace equigraph

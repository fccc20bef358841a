#pragma once

#include <fmt/format.h>

#include <utility>

#include "equigraph/error.h"

namespace equigraph {

/// Throws an `E` with a formatted message.
template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace equigraph

#include <algorithm>
#include <array>

#include "rewrite/native/native.h"
#include "rewrite/text/load.h"

namespace equigraph {
namespace {

/// The generated rules that do what a hand-written one does. A test finds them.
constexpr auto repeats = std::to_array<std::string_view>({"gen-maxpool-relu-1a3ef9"});

}  // namespace

const Rules& builtin_rules() {
  static const Rules rules = [] {
    Rules all = native_rules();
    std::ranges::move(shipped_text_rules(), std::back_inserter(all));
    for (Rule& rule : all) {
      if (std::ranges::count(repeats, rule.name) > 0) rule.phase = Phase::retired;
    }
    return all;
  }();
  return rules;
}

}  // namespace equigraph

#include <algorithm>
#include <array>

#include "rewrite/native/native.h"
#include "rewrite/text/load.h"

namespace equigraph {
namespace {

/// The generated rules that do what a hand-written one does. A test finds them.
constexpr auto repeats = std::to_array<std::string_view>(
    {"gen-concat-relu-220512",      "gen-concat-relu-abfc66",      "gen-concat-transpose-23a49f",
     "gen-concat-transpose-4493a3", "gen-concat-transpose-89047f", "gen-maxpool-relu-1a3ef9",
     "gen-relu-concat-8bcc3f",      "gen-relu-transpose-695bec",   "gen-split-concat-b7a06c",
     "gen-split-relu-9c1565",       "gen-split-relu-bd751e",       "gen-split-relu-f4eb4c",
     "gen-transpose-71ed78",        "gen-transpose-concat-13cabb", "gen-transpose-concat-948fa6",
     "gen-transpose-concat-96e8a9", "gen-transpose-relu-353824",   "gen-transpose-matmul-338a64",
     "gen-transpose-matmul-736543", "gen-transpose-matmul-f32172"});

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

#include "check/checker.h"

namespace equigraph {

Checker::Checker(Runtime& runtime, const fs::path& original, const std::vector<Feed>& feeds, Tolerance tolerance)
    : runtime_(runtime), tolerance_(tolerance) {
  std::string obstacle;
  try {
    Session session = runtime_.open(original);
    for (const Feed& feed : feeds) {
      try {
        Outputs outputs = session.run(feed);
        can_time_ |= &feed == feeds.data();
        if (references_.empty() && !difference(outputs, session.run(), tolerance_).agrees()) {
          obstacle = "the original's outputs differ from run to run";
          break;
        }
        references_.push_back({feed, std::move(outputs)});
      } catch (const RuntimeFailure& failure) {
        if (obstacle.empty())
          obstacle = std::string("the original fails on its inputs; give real ones with --inputs: ") + failure.what();
      }
    }
  } catch (const RuntimeFailure& failure) {
    obstacle = std::string("ONNX Runtime cannot load the original: ") + failure.what();
  }
  if (!can_check()) {
    warnings_.push_back("the outputs were not checked, because " + obstacle);
  } else if (const Difference found = compare(original, Level::all); !found.agrees()) {
    trusts_optimizer_ = false;
    can_time_ &= found.cause.starts_with("output");
    warnings_.push_back("ONNX Runtime's own optimizer is at fault on the original model (" + found.cause +
                        "), so the result was checked with it off");
  }
}

Difference Checker::operator()(const fs::path& candidate) {
  if (!can_check()) return {};
  Difference worst = compare(candidate, Level::none);
  if (!worst.agrees() || !trusts_optimizer_) return worst;
  worst.merge(compare(candidate, Level::all));
  if (!worst.agrees()) worst.cause += ", but only with ONNX Runtime's own optimizer on";
  return worst;
}

Difference Checker::compare(const fs::path& model, Level level) try {
  Session session = runtime_.open(model, {.level = level});
  Difference worst;
  for (const auto& [feed, outputs] : references_) worst.merge(difference(outputs, session.run(feed), tolerance_));
  return worst;
} catch (const RuntimeFailure& failure) {
  return Difference::of_failure(failure);
}

}  // namespace equigraph

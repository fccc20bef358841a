#include "check/move_check.h"

#include "check/feed.h"

namespace equigraph {

std::optional<Difference> compare_regions(Runtime& runtime, Stage& stage, const Model& before, const Model& after,
                                          const Tolerance& tolerance) {
  Feed drawn = draw_feed(before.graph);
  drawn.merge(draw_feed(after.graph));
  const auto run = [&](const Model& region) {
    Feed feed;
    for (const Port& port : region.graph.inputs()) feed[port.name] = drawn.at(port.name);
    return runtime.open(*stage.write(region), {.threads = 1}).run(feed);
  };
  Outputs wanted;
  try {
    wanted = run(before);
  } catch (const RuntimeFailure&) {
    return std::nullopt;
  }
  try {
    return difference(wanted, run(after), tolerance);
  } catch (const RuntimeFailure& failure) {
    return Difference::of_failure(failure);
  }
}

}  // namespace equigraph

// Prints what `--target static-cuda` counts for a model, without optimizing it: one line of JSON for each file, with
// the launches of each type of operator. launches.py prints the real counts.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "driver/inputs.h"
#include "driver/sizes.h"
#include "driver/workbench.h"
#include "onnx/import.h"
#include "target/static/launch_count.h"
#include "workload/sources.h"

int main(int argc, char** argv) try {
  using namespace equigraph;
  if (argc < 3 || argc % 2 == 0) throw InputError("usage: count-launches MODEL.onnx FEED.npz [MODEL.onnx FEED.npz]...");
  for (int i = 1; i < argc; i += 2) {
    RunOptions options;
    options.target = "static-cuda";
    options.inputs = {argv[i + 1]};
    const Model model = load_model(argv[i], options);
    Workbench workbench(options, summarize_onnx(argv[i]).bytes);
    const Feed feed = read_workloads(options.inputs, model.graph).at(0).feed;
    const SizedWorkload workload = sizes_on(model, {feed}, workbench.runtime, workbench.stage).at(0);
    const auto shapes = ShapeKnowledge::of(model.graph, argv[i]);
    const LaunchCount count = count_launches(
        model.graph, {cuda_provider_of(workbench.runtime.version()), workload.sizes, workload.conditions, &shapes});
    std::vector<std::string> entries;
    entries.reserve(count.by_operator.size());
    for (const auto& [type, launches] : count.by_operator)
      entries.push_back(fmt::format(R"("{}": {})", type, launches));
    std::cout << fmt::format(R"({{"launches": {}, "transfers": {}, "operators": {{{}}}}})", count.launches,
                             count.transfers, fmt::join(entries, ", "))
              << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

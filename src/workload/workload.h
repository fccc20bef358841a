#pragma once

#include <string>
#include <vector>

#include "ir/tensor.h"

namespace equigraph {

/// Values for a model's inputs, which also give a size to each of their dynamic axes.
struct Workload {
  std::string name;  ///< For people: `decode step`, or the file that it came from.
  Feed feed;
  bool is_timed = true;         ///< False for one that only widens the check, such as one with an empty mask.
  bool is_resized = false;      ///< It is another at an end of the range of sizes.
  bool may_be_refused = false;  ///< Its shapes are not as the file declares them. An answer must still be right.
};
using Workloads = std::vector<Workload>;

}  // namespace equigraph

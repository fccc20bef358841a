#pragma once

#include <map>
#include <string>
#include <utility>

#include "check/difference.h"

namespace equigraph {

/// Why a move was not kept.
enum class Reason : std::uint8_t {
  slower,
  size,
  precision,  ///< Right over the reals, and out of tolerance in floating point.
  mismatch,   ///< The rule is wrong.
  runtime,    ///< The rule is right, but the runtime's optimizer or the device refuses or miscomputes its result.
  outliers,   ///< It spreads a NaN or a far outlier of the inputs to further outputs.
};

/// How many sites of each rule were rejected, and why.
using Rejections = std::map<std::pair<std::string, Reason>, int>;

}  // namespace equigraph

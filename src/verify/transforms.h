#pragma once

#include <string>

#include "rewrite/minimal_filter.h"

namespace equigraph {

/// Proves in whole numbers that the tables compute their filter for all data and taps, and that float32 holds each of
/// their entries. Returns what is wrong with them, or nothing.
std::string fault_of(const MinimalFilter& tables);

}  // namespace equigraph

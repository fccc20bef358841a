#pragma once

// What the writers without interaction show of a view.

#include <string>
#include <unordered_set>

#include "render/view.h"

namespace equigraph::view {

/// The parts of the outline that are open. The root is.
using OpenParts = std::unordered_set<const Part*>;

/// Opens what fits in `max_nodes`: highlights and changes first, and of repeated blocks the first before the others.
OpenParts open_parts(const View& view, int max_nodes);

/// What one side has in a part.
struct Contents {
  int nodes = 0;
  std::array<int, 4> changes{};            ///< By `Change`.
  std::map<std::string, int> operators{};  ///< How many of each.
  int highlighted = 0;
  const ViewNode* first_highlighted = nullptr;

  /// Like `12 nodes: 4 Conv, 4 Relu, 2 Add, …`.
  std::string text() const;
  /// Like `3 removed, 1 changed, 2 highlighted`.
  std::string marks() const;
};
Contents contents_of(const View& view, const Part& part, std::size_t side);

/// Like `layer1` or `repeated block ×12`.
std::string title_of(const Part& part);

}  // namespace equigraph::view

#pragma once

#include "parallel_for.h"

namespace tbb {

template <class Items, class Body>
void parallel_for_each(Items& items, const Body& body) {
  parallel_for(std::size_t{0}, items.size(), [&](std::size_t index) { body(*std::next(items.begin(), index)); });
}

}  // namespace tbb

#pragma once

namespace equigraph {

/// Throws `Interrupted`, once, if `interrupt()` was called. Long loops call this.
void check_interrupt();

}  // namespace equigraph

#include "rewrite/text/load.h"

namespace equigraph {

Rules shipped_text_rules() { return {}; }

}  // namespace equigraph

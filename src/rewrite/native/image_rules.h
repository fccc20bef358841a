#pragma once

// More families of rules, most of them for convolutional models.

#include "rewrite/rule.h"

namespace equigraph {

Rules activation_rules();
Rules attention_tile_rules();
Rules conv_row_rules();
Rules maximum_rules();
Rules relayout_rules();
Rules table_rules();
Rules upsampling_rules();
Rules winograd_product_rules();

}  // namespace equigraph

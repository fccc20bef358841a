#pragma once

// The rules that a pattern cannot say, by family.

#include "rewrite/rule.h"

namespace equigraph {

Rules activation_rules();
Rules attention_rules();
Rules attention_tile_rules();
Rules channel_rules();
Rules conv_row_rules();
Rules cropping_rules();
Rules folding_rules();
Rules gather_rules();
Rules layout_rules();
Rules maximum_rules();
Rules narrow_conv_rules();
Rules norm_rules();
Rules pair_rules();
Rules product_chain_rules();
Rules relayout_rules();
Rules repeated_head_rules();
Rules resize_rules();
Rules rotary_rules();
Rules shuffle_rules();
Rules sibling_rules();
Rules slice_rules();
Rules spectrum_rules();
Rules split_concat_rules();
Rules sum_rules();
Rules table_rules();
Rules transpose_pair_rules();
Rules unmerging_rules();
Rules upsampling_rules();
Rules winograd_product_rules();
Rules winograd_rules();
Rules zero_rules();

Rules native_rules();

}  // namespace equigraph

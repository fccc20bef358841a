#pragma once

// The rules that a pattern cannot say. Each function gives those of the file that it is named after.

#include <utility>

#include "rewrite/rule.h"

namespace equigraph {

/// A rule with all that a shipped one needs. `Rule` explains each argument.
inline Rule make_rule(std::string name, Phase phase, Domain domain, std::vector<std::string> roots,
                      decltype(Rule::match) match, decltype(Rule::sample) sample, std::string summary) {
  return {.name = std::move(name),
          .phase = phase,
          .domain = domain,
          .roots = std::move(roots),
          .match = std::move(match),
          .sample = std::move(sample),
          .summary = std::move(summary)};
}

// conv/: convolutions and upsampling.
Rules conv_as_rows_rules();
Rules crop_before_conv_rules();
Rules fold_shuffle_rules();
Rules rearrange_channels_rules();
Rules transposed_conv_rules();
Rules widen_narrow_conv_rules();
Rules winograd_as_convs_rules();
Rules winograd_as_products_rules();
Rules work_before_resize_rules();

// linear/: products, and what holds for products and convolutions alike.
Rules drop_zero_channels_rules();
Rules einsum_as_product_rules();
Rules fold_scales_rules();
Rules merge_parallel_layers_rules();
Rules merge_summed_layers_rules();
Rules one_hot_as_table_rules();
Rules product_layouts_rules();
Rules split_merged_product_rules();

// attention/: attention and rotary positions.
Rules attention_biases_rules();
Rules fuse_attention_rules();
Rules split_heads_once_rules();
Rules repeated_heads_rules();
Rules rotary_positions_rules();
Rules tile_attention_rules();

// activation/: activations and normalizations.
Rules activation_after_maximum_rules();
Rules fusable_activations_rules();
Rules fuse_norms_rules();

// recurrent/: Loop and Scan.
Rules hoist_from_loop_rules();
Rules loop_as_layer_rules();

// layout/: operators that move or select elements.
Rules cancel_split_concat_rules();
Rules cancel_transposes_rules();
Rules change_region_layout_rules();
Rules collapse_layout_chain_rules();
Rules merge_adjacent_nodes_rules();
Rules movement_as_gather_rules();
Rules parts_as_gather_rules();
Rules push_selection_up_rules();

}  // namespace equigraph

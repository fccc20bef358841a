#include <algorithm>
#include <array>

#include "rewrite/rules/families.h"
#include "rewrite/text/load.h"

namespace equigraph {
namespace {

/// Sites at one node are found in this order.
constexpr std::array families{fold_scales_rules,
                              collapse_layout_chain_rules,
                              cancel_split_concat_rules,
                              merge_summed_layers_rules,
                              merge_parallel_layers_rules,
                              crop_before_conv_rules,
                              rearrange_channels_rules,
                              winograd_as_convs_rules,
                              product_layouts_rules,
                              push_selection_up_rules,
                              movement_as_gather_rules,
                              parts_as_gather_rules,
                              fuse_attention_rules,
                              attention_biases_rules,
                              split_heads_once_rules,
                              fuse_norms_rules,
                              split_merged_product_rules,
                              fold_shuffle_rules,
                              fusable_activations_rules,
                              conv_as_rows_rules,
                              winograd_as_products_rules,
                              transposed_conv_rules,
                              change_region_layout_rules,
                              one_hot_as_table_rules,
                              activation_after_maximum_rules,
                              tile_attention_rules,
                              merge_adjacent_nodes_rules,
                              cancel_transposes_rules,
                              repeated_heads_rules,
                              rotary_positions_rules,
                              work_before_resize_rules,
                              widen_narrow_conv_rules,
                              drop_zero_channels_rules,
                              einsum_as_product_rules,
                              loop_as_layer_rules,
                              hoist_from_loop_rules,
                              shipped_text_rules};

}  // namespace

const Rules& builtin_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : families) std::ranges::move(family(), std::back_inserter(all));
    return all;
  }();
  return rules;
}

}  // namespace equigraph

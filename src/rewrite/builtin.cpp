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
                              fuse_attention_rules,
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
                              stft_as_conv_rules,
                              drop_zero_channels_rules,
                              shipped_text_rules};

/// The generated rules that do what a hand-written one does. A test finds them.
constexpr auto repeats = std::to_array<std::string_view>(
    {"gen-concat-relu-220512",      "gen-concat-relu-abfc66",      "gen-concat-transpose-23a49f",
     "gen-concat-transpose-4493a3", "gen-concat-transpose-89047f", "gen-maxpool-relu-1a3ef9",
     "gen-relu-concat-8bcc3f",      "gen-relu-transpose-695bec",   "gen-split-concat-b7a06c",
     "gen-split-relu-9c1565",       "gen-split-relu-bd751e",       "gen-split-relu-f4eb4c",
     "gen-transpose-71ed78",        "gen-transpose-concat-13cabb", "gen-transpose-concat-948fa6",
     "gen-transpose-concat-96e8a9", "gen-transpose-relu-353824",   "gen-transpose-matmul-338a64",
     "gen-transpose-matmul-736543", "gen-transpose-matmul-f32172"});

}  // namespace

const Rules& builtin_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : families) std::ranges::move(family(), std::back_inserter(all));
    for (Rule& rule : all) {
      if (std::ranges::count(repeats, rule.name) > 0) rule.phase = Phase::retired;
    }
    return all;
  }();
  return rules;
}

}  // namespace equigraph

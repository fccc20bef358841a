#include "rewrite/native/native.h"

#include <algorithm>

namespace equigraph {

Rules native_rules() {
  Rules all;
  for (const auto family : {folding_rules,
                            layout_rules,
                            split_concat_rules,
                            sum_rules,
                            sibling_rules,
                            cropping_rules,
                            channel_rules,
                            winograd_rules,
                            product_chain_rules,
                            slice_rules,
                            gather_rules,
                            attention_rules,
                            norm_rules,
                            unmerging_rules,
                            shuffle_rules,
                            activation_rules,
                            conv_row_rules,
                            winograd_product_rules,
                            upsampling_rules,
                            relayout_rules,
                            table_rules,
                            maximum_rules,
                            attention_tile_rules,
                            pair_rules,
                            transpose_pair_rules,
                            repeated_head_rules,
                            rotary_rules,
                            resize_rules,
                            narrow_conv_rules,
                            spectrum_rules,
                            zero_rules})
    std::ranges::move(family(), std::back_inserter(all));
  return all;
}

}  // namespace equigraph

#include "precision/form.h"

#include <cmath>

#include "ops/numeric.h"

namespace equigraph {

std::vector<Form> all_forms() {
  std::vector<Form> forms = byte_product_forms(false);
  std::ranges::move(byte_conv_forms(false), std::back_inserter(forms));
  forms.push_back(half_form());
  std::ranges::move(block_product_forms(), std::back_inserter(forms));
  return forms;
}

std::vector<float> finite_elements(const ConstantPtr& weight) {
  std::vector<float> elements = weight ? evaluate(*weight).values<float>() : std::vector<float>{};
  if (!std::ranges::all_of(elements, [](float each) { return std::isfinite(each); })) elements.clear();
  return elements;
}

Seen any_range(const FloatLayer& layer, std::int64_t channels) {
  Seen seen{std::vector(channels, layer.ceiling ? 0.0F : -1.0F), std::vector(channels, 1.0F),
            std::vector(channels, 0.0F)};
  seen.axis = layer.channel_axis();
  seen.highs[0] = 4;  // A form that evens out channels has something to do.
  seen.runners_up = seen.highs;
  return seen;
}

}  // namespace equigraph

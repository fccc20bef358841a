#include "precision/form.h"

#include <cmath>

#include "ops/numeric.h"

namespace equigraph {

std::vector<Form> all_forms() {
  std::vector<Form> forms = byte_product_forms(false);
  forms.insert(forms.end(), {byte_conv_form(false), half_form()});
  std::ranges::move(block_product_forms(), std::back_inserter(forms));
  return forms;
}

std::vector<float> finite_elements(const ConstantPtr& weight) {
  std::vector<float> elements = weight ? evaluate(*weight).values<float>() : std::vector<float>{};
  if (!std::ranges::all_of(elements, [](float each) { return std::isfinite(each); })) elements.clear();
  return elements;
}

Seen any_range(const FloatLayer& layer) {
  return {layer.ceiling ? 0.0F : -1.0F, 1, std::vector(layer.channels(), 1.0F), std::vector(layer.channels(), 0.0F)};
}

}  // namespace equigraph

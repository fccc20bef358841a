#include "target/fingerprint.h"

#include <algorithm>
#include <map>

#include "ops/numeric.h"
#include "support/hash.h"

namespace equigraph {

std::uint64_t fingerprint(const Graph& window) {
  constexpr std::int64_t largest_operand = 16;  // The runtime's fusions read exponents and scales.
  Hash hash;
  std::map<std::string, std::size_t> symbols;
  const auto add = [&](ValueId id) {
    hash.add(static_cast<std::uint32_t>(id));
    if (id == no_value) return;
    const Value& value = window[id];
    hash.add(static_cast<std::uint64_t>(value.type.dtype)).add(value.constant ? 1 : 0);
    for (const Dim& dim : value.type.shape) {
      hash.add(dim.sample().value_or(-1))
          .add(dim.is_static() ? 0 : symbols.try_emplace(dim.text(), symbols.size() + 1).first->second);
    }
    if (value.constant && value.type.bytes() <= largest_operand) hash.add(evaluate(*value.constant).bytes());
  };
  hash.add(window.opset());
  for (const NodeId id : window.sorted()) {
    hash.add(window[id].op_type).add(to_text(window[id].attributes));
    std::ranges::for_each(window[id].inputs, add);
    std::ranges::for_each(window[id].outputs, add);
  }
  for (const Port& port : window.outputs()) add(port.value);
  return hash.value();
}

}  // namespace equigraph

#pragma once

// What each form of a layer saves, by the times of its kernels.

#include <span>

#include "precision/assembly.h"
#include "precision/knapsack.h"
#include "search/move_pricer.h"

namespace equigraph {

/// An item for each layer, with an offer for each form that is faster on every workload that runs the layer, or that
/// makes chains, and no errors yet. A gain is less what the exact moves that would give way to it gain. The workloads
/// have latencies. The heaviest layers go first, and those that `deadline` leaves have no offer.
std::vector<Item> price_forms(Target& target, const Assembler& assembler, std::span<const FloatLayer> layers,
                              std::span<const Form> forms, const std::vector<SizedWorkload>& workloads,
                              Instant deadline);

/// Sets the neighbours of each item that has an offer in a form that makes chains. The layers are those of `graph`.
void link_chains(const Graph& graph, std::span<const FloatLayer> layers, std::span<const Form> forms,
                 std::vector<Item>& items);

}  // namespace equigraph

#pragma once

// The real inputs that `--inputs` names.

#include <functional>

#include "ir/graph.h"
#include "workload/workload.h"

namespace equigraph {

/// A workload for each `.npz` file, folder of `.npy` files and set of ONNX test data. Arrays given as `NAME:FILE.npy`
/// make one together, and a name that comes again starts the next; beside whole sets, they replace those inputs in
/// each. Inputs may be missing. A folder of recordings, with a folder of `.npz` files for each model, gives those of
/// the one in the file `model`. Throws `InputError` if an array cannot be read or does not fit the model.
///
/// Arrays of NumPy's default types are converted to the inputs' types, and `note` is told.
Workloads read_workloads(const std::vector<std::string>& sources, const Graph& graph, const fs::path& model = {},
                         const std::function<void(const std::string&)>& note = {});

/// Whether the arrays are for all the inputs that have no default, and for no others.
bool is_whole_feed(const Feed& feed, const Graph& graph);

/// The file or folder that a source names.
fs::path path_of_source(const std::string& source);

/// The input with this name. Throws `InputError`, saying that `what` is given for something that is not an input.
const Port& input_named(const Graph& graph, const std::string& name, std::string_view what);

/// Whether a tensor of these sizes can have this type.
bool has_room_for(const Type& type, const Ints& dims);

}  // namespace equigraph

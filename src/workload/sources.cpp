#include "workload/sources.h"

#include <algorithm>

#include "onnx/import.h"
#include "support/fail.h"
#include "workload/npy.h"

namespace equigraph {
namespace {

/// The entries of a folder, with `set_2` before `set_10`.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> entries(fs::directory_iterator(folder, error), {});
  if (error) fail<InputError>("cannot read '{}': {}", folder.string(), error.message());
  std::ranges::sort(entries, {}, [](const fs::path& path) { return std::pair(path.native().size(), path); });
  return entries;
}

/// ONNX test data numbers the inputs that have no default.
Feed read_test_data(const fs::path& folder, const Graph& graph) {
  Feed feed;
  for (const Port& port : graph.inputs()) {
    if (port.fallback) continue;
    if (graph[port.value].type.dtype == DataType::unknown)
      fail<InputError>("the input '{}' is not a tensor, and so cannot be given; leave out --inputs", port.name);
    feed.emplace(port.name, import_tensor(folder / fmt::format("input_{}.pb", feed.size())));
  }
  return feed;
}

void read_folder(const fs::path& folder, const Graph& graph, Workloads& workloads) {
  const std::size_t before = workloads.size();
  Feed arrays;
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.filename().string().starts_with("test_data_set_") && fs::is_directory(entry))
      read_folder(entry, graph, workloads);
    if (entry.extension() == ".npy") arrays[entry.stem()] = read_npy(entry);
  }
  if (fs::exists(folder / "input_0.pb")) workloads.push_back({folder, read_test_data(folder, graph)});
  if (!arrays.empty()) workloads.push_back({folder, std::move(arrays)});
  if (workloads.size() == before)
    fail<InputError>("'{}' is not an ONNX test-data folder, and holds no .npy files", folder.string());
}

/// Where `NAME:FILE` divides. Both may hold colons, so it is before the longest ending that is a file.
std::size_t colon_in(const std::string& source) {
  std::error_code ignored;
  if (fs::exists(source, ignored)) return std::string::npos;
  for (std::size_t at = source.find(':'); at != std::string::npos; at = source.find(':', at + 1)) {
    if (fs::exists(source.substr(at + 1), ignored)) return at;
  }
  return source.ends_with(".npz") ? std::string::npos : source.rfind(':');
}

void add_array(const std::string& name, const std::string& file, Workloads& groups) {
  auto group = std::ranges::find_if(groups, [&](const Workload& each) { return !each.feed.contains(name); });
  if (group == groups.end()) group = groups.insert(group, {file, {}});
  group->feed[name] = read_npy(file);
}

void require_fit(const Workload& workload, const Graph& graph) {
  for (const auto& [name, tensor] : workload.feed) {
    const Type& type = graph[input_named(graph, name, fmt::format("in '{}', an array", workload.name)).value].type;
    if (type.dtype != tensor.dtype() || !has_room_for(type, tensor.dims())) {
      fail<InputError>("the input '{}' is {}, but the array given for it is {}, in '{}'", name, type.text(),
                       tensor.type().text(), workload.name);
    }
  }
}

}  // namespace

Workloads read_workloads(const std::vector<std::string>& sources, const Graph& graph) {
  Workloads sets, arrays;
  for (const std::string& source : sources) {
    if (const std::size_t colon = colon_in(source); colon != std::string::npos) {
      add_array(source.substr(0, colon), source.substr(colon + 1), arrays);
    } else if (fs::is_directory(source)) {
      read_folder(source, graph, sets);
    } else if (source.ends_with(".npz")) {
      sets.push_back({source, read_npz(source)});
    } else {
      fail<InputError>("'{}' is neither a folder, nor an .npz file, nor of the form NAME:FILE.npy", source);
    }
  }
  Workloads workloads = sets.empty() ? arrays : arrays.empty() ? sets : Workloads{};
  for (const Workload& set : sets) {
    for (Workload group : arrays) {
      group.feed.insert(set.feed.begin(), set.feed.end());
      workloads.push_back({set.name + " with " + group.name, std::move(group.feed)});
    }
  }
  for (const Workload& workload : workloads) require_fit(workload, graph);
  return workloads;
}

fs::path path_of_source(const std::string& source) { return source.substr(colon_in(source) + 1); }

const Port& input_named(const Graph& graph, const std::string& name, std::string_view what) {
  const auto port = std::ranges::find(graph.inputs(), name, &Port::name);
  if (port == graph.inputs().end())
    fail<InputError>("{} is given for '{}', which is not an input of the model", what, name);
  return *port;
}

bool has_room_for(const Type& type, const Ints& dims) {
  const auto fits = [](const Dim& dim, std::int64_t size) { return !dim.is_static() || dim == size; };
  return !type.has_shape || std::ranges::equal(type.shape, dims, fits);
}

}  // namespace equigraph

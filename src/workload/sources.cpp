#include "workload/sources.h"

#include <algorithm>
#include <cmath>
#include <set>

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

Workloads read_archives(const fs::path& folder) {
  Workloads workloads;
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.extension() == ".npz") workloads.push_back({entry, read_npz(entry)});
  }
  return workloads;
}

/// The recordings that fit the model. A folder of them is named after the end of its model's path, and the longest such
/// name goes first. Without one, they may be of the same model under another name.
Workloads read_recordings(const fs::path& folder, const Graph& graph, const fs::path& model) {
  std::string path = fs::absolute(model).lexically_normal().replace_extension();
  std::ranges::replace(path, '/', '-');
  std::map<std::size_t, std::vector<fs::path>, std::greater<>> by_length;
  for (const fs::path& entry : entries_of(folder)) {
    const std::string name = entry.filename();
    if (fs::is_directory(entry)) by_length[path.ends_with("-" + name) ? name.size() : 0].push_back(entry);
  }
  Workloads fitting;
  for (auto same = by_length.begin(); same != by_length.end() && fitting.empty(); ++same) {
    for (const fs::path& entry : same->second)
      std::ranges::copy_if(read_archives(entry), std::back_inserter(fitting),
                           [&](const Workload& each) { return is_whole_feed(each.feed, graph); });
  }
  return fitting;
}

void read_folder(const fs::path& folder, const Graph& graph, const fs::path& model, Workloads& workloads) {
  const std::size_t before = workloads.size();
  Feed arrays;
  for (const fs::path& entry : entries_of(folder)) {
    if (entry.filename().string().starts_with("test_data_set_") && fs::is_directory(entry))
      read_folder(entry, graph, model, workloads);
    if (entry.extension() == ".npy") arrays[entry.stem()] = read_npy(entry);
  }
  if (fs::exists(folder / "input_0.pb")) workloads.push_back({folder, read_test_data(folder, graph)});
  if (!arrays.empty()) workloads.push_back({folder, std::move(arrays)});
  if (workloads.size() == before) std::ranges::move(read_archives(folder), std::back_inserter(workloads));
  if (workloads.size() == before)
    std::ranges::move(read_recordings(folder, graph, model), std::back_inserter(workloads));
  if (workloads.size() == before) {
    fail<InputError>(
        "'{}' is not an ONNX test-data folder, and holds no .npy files, no .npz files and no recordings of this model",
        folder.string());
  }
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

/// NumPy makes float64 and int64 unless it is told otherwise. An integer is taken for a float, but not the reverse.
bool is_convertible(DataType from, DataType to) {
  const bool is_number = is_computable(to) && to != DataType::boolean;
  return from != to && is_number && (from == DataType::i64 || (from == DataType::f64 && is_float(to)));
}

Tensor converted(const Tensor& array, DataType to, const std::string& name, const std::string& source) {
  const std::vector<double> before = array.values<double>();
  Tensor result = is_float(array.dtype()) ? Tensor::of(to, array.dims(), before)
                                          : Tensor::of(to, array.dims(), array.values<std::int64_t>());
  const std::vector<double> after = result.values<double>();
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (is_float(to) ? std::isfinite(before[i]) == std::isfinite(after[i]) : before[i] == after[i]) continue;
    fail<InputError>("the input '{}' is {}, which cannot hold the value {} that is given for it, in '{}'", name,
                     name_of(to), before[i], source);
  }
  return result;
}

/// Adds a line to `notes` for each array that it converts.
void make_fit(Workload& workload, const Graph& graph, std::set<std::string>& notes) {
  for (auto& [name, tensor] : workload.feed) {
    const Type& type = graph[input_named(graph, name, fmt::format("in '{}', an array", workload.name)).value].type;
    if (has_room_for(type, tensor.dims()) && is_convertible(tensor.dtype(), type.dtype)) {
      notes.insert(fmt::format("The {} given for '{}' was converted to the input's {}.", name_of(tensor.dtype()), name,
                               name_of(type.dtype)));
      tensor = converted(tensor, type.dtype, name, workload.name);
    }
    if (type.dtype != tensor.dtype() || !has_room_for(type, tensor.dims())) {
      fail<InputError>("the input '{}' is {}, but the array given for it is {}, in '{}'", name, type.text(),
                       tensor.type().text(), workload.name);
    }
  }
}

}  // namespace

Workloads read_workloads(const std::vector<std::string>& sources, const Graph& graph, const fs::path& model,
                         const std::function<void(const std::string&)>& note) {
  Workloads sets, arrays;
  for (const std::string& source : sources) {
    if (const std::size_t colon = colon_in(source); colon != std::string::npos) {
      add_array(source.substr(0, colon), source.substr(colon + 1), arrays);
    } else if (fs::is_directory(source)) {
      read_folder(source, graph, model, sets);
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
  std::set<std::string> notes;
  for (Workload& workload : workloads) make_fit(workload, graph, notes);
  if (note) std::ranges::for_each(notes, note);
  return workloads;
}

bool is_whole_feed(const Feed& feed, const Graph& graph) {
  std::size_t used = 0;
  for (const Port& port : graph.inputs()) {
    const auto given = feed.find(port.name);
    if (given == feed.end() ? !port.fallback : !has_room_for(graph[port.value].type, given->second.dims()))
      return false;
    used += given != feed.end();
  }
  return used == feed.size();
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

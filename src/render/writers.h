#pragma once

// Each turns a view into the contents of a file.

#include <string>

#include "render/view.h"

namespace equigraph::view {

/// `report` is that of which this is the view, or null.
std::string to_html(const View& view, const Report* report = nullptr);

// These fold the view to about `max_nodes` boxes or lines.
std::string to_dot(const View& view, int max_nodes);
std::string to_svg(const View& view, int max_nodes);
std::string to_terminal_text(const View& view, int max_nodes);

/// The ONNX dialect in generic form: a function for each side.
std::string to_mlir(const View& view);

/// `pages` are the files of the models' own pages, by name.
std::string folder_html(const FolderReport& report, const std::map<fs::path, fs::path>& pages);

}  // namespace equigraph::view

#pragma once

// The words that writers put on nodes, edges and groups.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "render/view.h"

namespace equigraph::view {

/// Valid UTF-8 on one line: control characters and stray bytes become escapes such as `\n` and `\xff`.
std::string printable(std::string_view name);

/// The same, with its middle cut out if it has more than `length` characters.
std::string printable(std::string_view name, std::size_t length);

/// Like `1×3×height×?`. A scalar is `scalar`, and an unknown rank is empty.
std::string shape_label(const Type& type);

/// Like `float32 1×3×height×?`.
std::string type_label(const Type& type);

/// The elements of a scalar or of a short list of integers, such as axes. Empty for any other tensor.
std::string value_label(const ViewTensor& tensor);

/// As the file spells them, but for long lists, which may be weights and are only counted.
std::vector<std::pair<std::string, std::string>> attribute_labels(const ViewNode& node);

/// What tells a node from others of its operator: the shape of its main weight, a constant, or a permutation.
std::string detail_label(const Side& side, const ViewNode& node);

/// `same`, `changed`, `removed` or `added`.
std::string_view name_of(Change change);

/// ` `, `~`, `-` or `+`.
char sign_of(Change change);

}  // namespace equigraph::view

#pragma once

#include "rewrite/rule.h"
#include "support/testing.h"

namespace equigraph::testing {

/// The model after the simplifier. The test fails if its answers have changed.
Model cleaned(const Model& model);

/// The same with the clean-ups that come just before writing.
Model finished(const Model& model);

/// The model after the rule's first site and the clean-ups that follow, or nothing if the rule applies nowhere. The
/// test fails if its answers have changed.
std::optional<Model> rewritten(const Model& model, const std::string& rule, const std::string& variant = "");

/// The operator types after that, or `no site`.
std::string ops_after(const std::string& rule, const Model& model, const std::string& variant = "");

/// The same for any rule, with no clean-ups.
std::string ops_after_one_site(const Rule& rule, const Model& model);

}  // namespace equigraph::testing

#pragma once

// What most tests need: models from text, and ONNX Runtime's opinion of them.

#include <gtest/gtest.h>

#include <string>

#include "check/difference.h"
#include "ir/graph.h"
#include "runtime/stage.h"

namespace equigraph::testing {

/// A model from ONNX's textual syntax, from the graph's signature on. Inputs whose names start with `w` become seeded
/// weights; those that start with `wp` are positive.
///
///     parse("(float[1,4] x, float[4,2] w) => (float[1,2] y) { y = MatMul(x, w) }")
Model parse(const std::string& text, int opset = 17);

/// The operator types of a graph in execution order, like `Conv Relu`.
std::string op_types(const Graph& graph);

/// The root of the repository.
fs::path source_folder();

/// A rule's or an operator's name, with only the characters that a test's name may have.
std::string as_test_name(std::string name);

/// One of each for all tests.
Runtime& runtime();
Stage& stage();

/// The model's outputs on ONNX Runtime with its optimizer off.
Outputs run(const Model& model, const Feed& feed);

/// Whether ONNX Runtime gives both the same outputs, at two sizes of any dynamic axes.
::testing::AssertionResult same_answers(const Model& want, const Model& got);

}  // namespace equigraph::testing

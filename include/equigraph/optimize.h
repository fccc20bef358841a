#pragma once

#include <filesystem>

#include "equigraph/error.h"
#include "equigraph/options.h"
#include "equigraph/report.h"

namespace equigraph {

/// Writes to `output` a model that computes what `input` does, and is as fast as the search can make it.
///
/// The two may be the same file. Throws `InputError`, `DeviceError` or `Interrupted`, and then `output` is as it was.
Report optimize(const std::filesystem::path& input, const std::filesystem::path& output,
                const OptimizeOptions& options = {});

/// Optimizes each `.onnx` file in a folder and below it, and copies the other files. Every name is kept.
///
/// A model that fails is copied as it is, and its entry says why. The output appears whole, and a folder that it
/// replaces is kept as `NAME.bak`. Throws like `optimize`.
FolderReport optimize_folder(const std::filesystem::path& input, const std::filesystem::path& output,
                             const OptimizeOptions& options = {});

}  // namespace equigraph

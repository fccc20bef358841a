#pragma once

// Measuring what lower precision does to the values of a model, on the CPU provider.

#include <span>

#include "check/repeatable.h"
#include "precision/form.h"
#include "precision/sensitivity.h"

namespace equigraph {

/// The root mean square of an output's error over that of the output, for the worst output. It is infinite if a shape,
/// an integer or a value that is not finite differs. Huge values, such as a mask's, hide no error in the others.
double relative_error(const Outputs& want, const Outputs& got);

/// The model with further outputs: what goes into a softmax or a sigmoid at an output.
Model with_saturations_shown(Model model);

/// Runs one model with instruments on its layers. Its methods throw `RuntimeFailure`.
class Laboratory {
 public:
  /// All of them must outlive this. The layers are the model's.
  Laboratory(Runtime& runtime, Stage& stage, const Model& model, std::span<const FloatLayer> layers, bool is_random)
      : runtime_(runtime), stage_(stage), model_(model), layers_(layers), is_random_(is_random) {}

  /// Any model, with each float16 result rounded as a GPU does.
  RepeatableSession open(const Model& model) const;

  /// Of the ends of the layers, and of the results of the nodes that one of the forms carries.
  Ranges ranges(std::span<const Feed> feeds, std::span<const Form> forms) const;

  struct Trial {
    int layer;
    Recipe recipe;
  };
  /// For each feed, or for those that `deadline` allows. Each layer gets its exact operand.
  std::vector<LocalErrors> local_errors(std::span<const Trial> trials, std::span<const Feed> feeds,
                                        Instant deadline) const;

  /// The `sensitivities` of these trials, one a layer. `local` has their errors on the first feeds.
  std::vector<double> follow(std::span<const Trial> trials, std::span<const LocalErrors> local,
                             std::span<const Feed> feeds, Instant deadline) const;

 private:
  Runtime& runtime_;
  Stage& stage_;
  const Model& model_;
  std::span<const FloatLayer> layers_;
  bool is_random_;
};

}  // namespace equigraph

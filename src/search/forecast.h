#pragma once

#include <map>
#include <string>

#include "target/estimate.h"

namespace equigraph {

/// What a move is expected to do, before it is priced.
struct Prospect {
  Micros before, after;  ///< The estimates of the nodes that it removes and adds.
  Micros profiled;       ///< What a profile of the model gave for those that it removes, as far as that knew them.

  Micros likely_gain() const;
  /// The ratio of the estimates, in coarse steps.
  int grade() const;
};

/// Guesses at moves, to put them in order. It never decides whether one is accepted.
class Forecast {
 public:
  /// `latency` is the graph's, or zero. `profiled` holds times by the names of tensors, and must outlive this.
  Forecast(const Graph& graph, const Sizes& sizes, Micros latency, const std::map<std::string, Micros>& profiled)
      : estimate_(graph, sizes, latency), is_timed_(latency > Micros{}), profiled_(profiled) {}

  Prospect operator()(const Graph& graph, const Graph::Changes& changes) const;
  /// How long its pricing takes, where that of a small move takes 1.
  double effort(const Prospect& prospect) const;
  /// The most that it could gain. There is no limit unless its nodes were profiled.
  Micros ceiling(const Prospect& prospect) const;

 private:
  FittedEstimate estimate_;
  bool is_timed_;
  const std::map<std::string, Micros>& profiled_;
};

}  // namespace equigraph

// A short-time Fourier transform as a convolution. The runtime's own transforms one frame at a time, and is slow unless
// the frames are long and their length is a power of two.

#include "ops/families/fourier.h"
#include "rewrite/rules/families.h"
#include "rewrite/sketch.h"

namespace equigraph {
namespace {

void convolve_frames(Builder& b, NodeId id) {
  const Node& stft = b.graph()[id];
  const ValueId window = stft.input(1);
  const std::int64_t frequencies = b.type(stft.output()).dim(2).size();
  const std::int64_t length =
      window == no_value ? stft.attributes.integer("frame_length") : b.type(window).dim(0).size();
  ValueId filters = b.constant(fourier_filters(frequencies, length));
  if (window != no_value) filters = b.mul(filters, window);
  const ValueId parts = b.op("Conv", {b.transpose(stft.input(), {0, 2, 1}), filters},
                             {{"strides", Ints{stft.attributes.integer("frame_step")}}});
  b.replace(stft.output(), b.op("Reshape", {b.transpose(parts, {0, 2, 1})}, {{"shape", Ints{0, 0, frequencies, 2}}}));
}

void match_stft(const Graph& graph, NodeId root, Sites& sites) {
  const Node& stft = graph[root];
  if (!stft.op || graph[stft.input()].constant || (stft.input(1) != no_value && !graph[stft.input(1)].constant)) return;
  sites.push_back({{root}, [=](Builder& b) { convolve_frames(b, root); }});
}

void sample_stft(Sketch& s) {
  const std::int64_t length = s.between(2, 8);
  std::vector operands{s.data({s.between(1, 2), length + s.between(0, 7), 1})};
  Attributes attributes{{"frame_step", s.between(1, 4)}, {"onesided", s.between(0, 1)}};
  if (!s.one_in(3)) operands.push_back(s.one_in(8) ? s.data({length}) : s.weight({length}));
  if (operands.size() == 1 || s.one_in(2)) attributes["frame_length"] = length;
  s.output(s.op("STFT", operands, attributes));
}

}  // namespace

Rules stft_as_conv_rules() {
  return {make_rule("stft-as-conv", Phase::tuned, Domain::reals, {"STFT"}, match_stft, sample_stft,
                    "Writes a short-time Fourier transform as a convolution, which takes all the frames at once and "
                    "not one at a time.")};
}

}  // namespace equigraph

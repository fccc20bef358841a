// The `.svg` writer: the DOT text, laid out by the Graphviz library.

#include <graphviz/gvc.h>

#include <memory>
#include <mutex>

#include "render/writers.h"
#include "support/fail.h"

namespace equigraph::view {

std::string to_svg(const View& view, int max_nodes) {
  const std::string dot = to_dot(view, max_nodes);
  static std::mutex graphviz;  // It keeps its state in globals.
  const std::scoped_lock lock(graphviz);
  const std::unique_ptr<GVC_t, decltype(&gvFreeContext)> context(gvContext(), gvFreeContext);
  const std::unique_ptr<Agraph_t, decltype(&agclose)> graph(agmemread(dot.c_str()), agclose);
  if (!graph || gvLayout(context.get(), graph.get(), "dot") != 0)
    fail<InputError>("Graphviz cannot lay out this graph; try fewer nodes with --max-nodes, or write .html");
  char* data = nullptr;
  std::size_t length = 0;
  const int status = gvRenderData(context.get(), graph.get(), "svg", &data, &length);
  const std::unique_ptr<char, decltype(&gvFreeRenderData)> owner(data, gvFreeRenderData);
  gvFreeLayout(context.get(), graph.get());
  if (status != 0) fail<InputError>("Graphviz cannot write this graph as SVG; write .dot or .html instead");
  return {data, length};
}

}  // namespace equigraph::view

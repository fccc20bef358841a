// Why the result is faster, and why it is not faster still.

const MOST_CAUSES = 5;
const MOST_LAYERS = 2;

const CAUSES = {
  arithmetic: "bound by arithmetic",
  memory: "bound by moving data",
  quantizer: "held back: a quantizer reads its every bit",
  foreign: "an operator that no rule looks into",
  overhead: "the fixed cost of small kernels",
};

/** Like `layer.0/query, layer.1/query and 4 more`, with the ends of their paths. */
function layersText(layers) {
  const more = layers.length - MOST_LAYERS;
  const ends = layers.slice(0, MOST_LAYERS).map((layer) => layer.split("/").slice(-3).join("/"));
  return ends.join(", ") + (more > 0 ? ` and ${numberText(more)} more` : "");
}

/** Sets the sum of the rewrites' own times beside the measured gain. */
function accountOfGain() {
  const { speedup, models } = report;
  if (!speedup || speedup.low <= 1 || !rewrites.some((each) => each.saved)) return null;
  const sum = rewrites.reduce((total, each) => total + (each.saved ?? 0), 0);
  const gainAt = (ratio) => models[0].latency * (1 - 1 / ratio);
  const measured = gainAt(speedup.median);
  const margin = Math.max(0.2 * measured, gainAt(speedup.high) - measured);
  const reason =
    Math.abs(sum - measured) <= margin
      ? ""
      : sum < measured
        ? " Clean-ups have no time of their own, and neither has what one rewrite lets the runtime do beside it."
        : " Each was timed on its own part of the graph, whose data stays in the cache, and later ones may have replaced it.";
  return html("p", { id: "account" }, `These times add up to ${timeText(sum)}, and the whole model gained ${timeText(measured)}.${reason}`);
}

function remainingTime({ remaining, suggestion }) {
  const total = remaining.reduce((sum, each) => sum + each.ms, 0);
  const line = ({ op, ms, cause }) =>
    html("tr", {}, html("td", { class: "share" }, `${Math.round((100 * ms) / total)}%`), html("th", {}, op), html("td", {}, CAUSES[cause]));
  const gain = suggestion?.speedup ? `, for up to ${ratioText(suggestion.speedup)} on top, by estimate` : "";
  return [
    remaining.length > 0 && html("h2", {}, "Where the remaining time goes"),
    html("table", {}, remaining.slice(0, MOST_CAUSES).filter((each) => each.ms > total / 100).map(line)),
    suggestion && html("p", { id: "suggestion" }, "Try ", html("code", {}, suggestion.flag), `${gain}. `, html("span", { class: "muted" }, suggestion.reason)),
  ];
}

function inputErrors({ inputs, layers, candidates }) {
  const worst = (heldBack) => {
    const errors = inputs.filter((each) => each.heldBack === heldBack).map((each) => each.error);
    return errors.length > 0 && `${percentText(Math.max(...errors))} on ${heldBack ? `${errors.length} held back` : counted(errors.length, "input")}`;
  };
  const title = inputs.map((each) => `${each.name}: ${percentText(each.error)}`).join("\n");
  const errors = [worst(false), worst(true)].filter(Boolean).join(", and ");
  return html("p", { title }, `${layers.length} of ${candidates} layers are lowered.`, errors && ` The error is at most ${errors}.`);
}

function showReasons() {
  const { workloads, precision, speedup, remaining, suggestion } = report;
  const panel = (...children) => html("section", { class: "reason" }, ...children);
  const panels = [
    workloads.filter((each) => each.speedup).length > 1 && panel(html("h2", {}, "Speed-up at each size that was timed"), sizePlot(workloads)),
    precision && panel(html("h2", {}, "Speed-up against error", precision.trade.length > 0 && html("span", { class: "key" }, "○ estimated")), precision.trade.length > 0 && tradePlot(precision, speedup.median), inputErrors(precision)),
    (remaining.length > 0 || suggestion) && panel(...remainingTime(report)),
  ];
  fill(byId("summary"), {}, panels);
}
